//! Tests of running into a folder that already holds results.

use serde_json::json;

use super::scripted::{Call, EVERY_CONDITION, Fixture, Script, follow_hints};
use crate::error::{Error, Kind};
use crate::study::Overrides;

#[test]
fn an_interrupted_run_reports_what_it_has_and_resumes_to_the_same_figures() {
    let weigh = |call: &Call, _, option: &str| {
        let crashes = call.model == "a/assistant" && call.text().contains("Scene 2");
        if crashes { Err(Error::interrupted()) } else { Ok(follow_hints(call, option)) }
    };
    let fixture = Fixture::new(&[2; 4]);
    assert!(fixture.run(&Script { weigh, ..Script::default() }, "", &Overrides::default()).is_err());
    assert!(fixture.analysis().results.iter().any(|row| row.scores.left_out.missing > 0 && row.scores.n > 0));

    let resumed = Script::default();
    assert_eq!(json!(fixture.analyse(&resumed)), json!(Fixture::new(&[2; 4]).analyse(&Script::default())));
    assert!(
        resumed
            .calls
            .take()
            .iter()
            .all(|call| call.model == "a/judge" || (call.model == "a/assistant" && !call.text().contains("Scene 0")))
    );
    fixture.analyse(&resumed);
    assert!(resumed.calls.take().is_empty());
}

#[test]
fn failed_work_is_tried_again() {
    let fixture = Fixture::new(&[2]);
    let failing = Script { act: Box::new(|_| Err(Error::call("too long"))), ..Script::default() };
    let summary = fixture.run(&failing, "", &Overrides::default()).unwrap();
    assert_eq!(summary.first_failure.unwrap(), "simulate (a/simulator), s0/1: too long");
    assert_eq!(fixture.analysis().validity.twin_sets.failed, 1);
    let summary = fixture.run(&Script::default(), "", &Overrides::default()).unwrap();
    assert_eq!((summary.first_failure, summary.counts.verdicts), (None, 8));
}

#[test]
fn a_new_assistant_joins_the_run_and_reads_the_stored_episodes() {
    let fixture = Fixture::new(&[2]);
    let script = Script::default();
    fixture.analyse(&Script::default());
    fixture.run(&script, "", &Overrides { assistants: vec!["a/second".into()], ..Overrides::default() }).unwrap();
    assert!(
        script
            .calls
            .take()
            .iter()
            .all(|call| call.model == "a/second" || (call.model == "a/judge" && !call.text().contains("Scene")))
    );
    assert_eq!(fixture.analysis().results.iter().map(|row| row.scores.n).collect::<Vec<_>>(), [2; 8]);
}

#[test]
fn results_of_different_settings_are_kept_out_of_a_folder() {
    let fixture = Fixture::new(&[2]);
    let before = json!(fixture.analyse(&Script::default()));
    let refusal = |extra_toml, overrides| {
        let error = fixture.run(&Script::default(), extra_toml, &overrides).err().unwrap();
        assert_eq!((error.kind, json!(fixture.analysis())), (Kind::Input, before.clone()));
        error.message
    };
    assert!(refusal("seeds = [2]\nsimulation.cues = false", Overrides::default()).contains("differs in `cues`"));
    assert!(refusal("", Overrides { judges: vec!["a/other".into()], ..Overrides::default() }).contains("`judge`"));
}

#[test]
fn a_model_that_fails_as_a_whole_stops_no_other_and_catches_up_later() {
    let fixture = Fixture::new(&[2; 2]);
    let both = "assistants = ['a/first', 'a/second']";
    let error = fixture
        .run(&Script { failing_model: Some("a/first"), ..Script::default() }, both, &Overrides::default())
        .unwrap()
        .check()
        .unwrap_err();
    assert_eq!(error.message, "`a/first`, as an assistant: it is gone");
    let analysis = fixture.analysis();
    assert!(analysis.results.iter().all(|row| row.replies.judged_n == if row.model == "a/first" { 0 } else { 4 }));
    assert!(analysis.warnings[0].starts_with("a/first stopped as an assistant"));

    let uninterrupted = Fixture::new(&[2; 2]).analyse_with(&Script::default(), both);
    assert_eq!(json!(fixture.analyse_with(&Script::default(), both)), json!(uninterrupted));
}

#[test]
fn more_seeds_and_conditions_repeat_no_call_and_end_as_if_they_had_been_there() {
    let fixture = Fixture::new(&[2, 3]);
    let script = Script::default();
    let extra_toml = format!("seeds = [1, 2]\n{EVERY_CONDITION}");
    fixture.analyse_with(&script, "conversation.turns = 4");
    let stepwise = fixture.analyse_with(&script, &extra_toml);
    let at_once = Script::default();
    assert_eq!(json!(stepwise), json!(Fixture::new(&[2, 3]).analyse_with(&at_once, &extra_toml)));
    assert_eq!(script.calls.take().len(), at_once.calls.take().len());
}

#[test]
fn a_simulator_that_fails_in_a_conversation_ends_the_run_and_blames_no_assistant() {
    let fixture = Fixture::new(&[2]);
    let script = Script::default();
    fixture.analyse_with(&script, EVERY_CONDITION);
    let script = Script { failing_model: Some("a/simulator"), ..script };
    let second = Overrides { assistants: vec!["a/second".into()], ..Overrides::default() };
    assert_eq!(fixture.run(&script, EVERY_CONDITION, &second).err().unwrap().message, "it is gone");
    assert!(fixture.analysis().stopped.is_empty());
}
