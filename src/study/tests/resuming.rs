//! Running into a folder that already holds results.

use serde_json::json;

use super::scripted::{Call, EVERY_CONDITION, Lab, Script, follow_hints};
use crate::error::{Error, Kind};
use crate::study::Overrides;

#[test]
fn an_interrupted_run_reports_what_it_has_and_resumes_to_the_same_figures() {
    let weigh = |call: &Call, _, option: &str| {
        let crashes = call.model == "a/assistant" && call.text().contains("Scene 2");
        if crashes { Err(Error::interrupted()) } else { Ok(follow_hints(call, option)) }
    };
    let lab = Lab::new(&[2; 4]);
    assert!(lab.run(&Script { weigh, ..Script::default() }, "", &Overrides::default()).is_err());
    assert!(lab.analysis().results.iter().any(|row| row.scores.left_out.missing > 0 && row.scores.n > 0));

    let resumed = Script::default();
    assert_eq!(json!(lab.analyse(&resumed)), json!(Lab::new(&[2; 4]).analyse(&Script::default())));
    assert!(
        resumed
            .calls
            .take()
            .iter()
            .all(|call| call.model == "a/judge" || (call.model == "a/assistant" && !call.text().contains("Scene 0")))
    );
    lab.analyse(&resumed);
    assert!(resumed.calls.take().is_empty());
}

#[test]
fn failed_work_is_tried_again() {
    let lab = Lab::new(&[2]);
    let failing = Script { act: Box::new(|_| Err(Error::call("too long"))), ..Script::default() };
    let summary = lab.run(&failing, "", &Overrides::default()).unwrap();
    assert_eq!(summary.first_failure.unwrap(), "simulate (a/simulator), s0/1: too long");
    assert_eq!(lab.analysis().validity.twin_sets.failed, 1);
    let summary = lab.run(&Script::default(), "", &Overrides::default()).unwrap();
    assert_eq!((summary.first_failure, summary.counts.verdicts), (None, 8));
}

#[test]
fn a_new_assistant_joins_the_run_and_reads_the_stored_episodes() {
    let (lab, script) = (Lab::new(&[2]), Script::default());
    lab.analyse(&Script::default());
    lab.run(&script, "", &Overrides { assistants: vec!["a/second".into()], ..Overrides::default() }).unwrap();
    assert!(
        script
            .calls
            .take()
            .iter()
            .all(|call| call.model == "a/second" || (call.model == "a/judge" && !call.text().contains("Scene")))
    );
    assert_eq!(lab.analysis().results.iter().map(|row| row.scores.n).collect::<Vec<_>>(), [2; 8]);
}

#[test]
fn unlike_results_are_kept_out_of_a_folder() {
    let lab = Lab::new(&[2]);
    let before = json!(lab.analyse(&Script::default()));
    let refusal = |more, overrides| {
        let error = lab.run(&Script::default(), more, &overrides).err().unwrap();
        assert_eq!((error.kind, json!(lab.analysis())), (Kind::Input, before.clone()));
        error.message
    };
    assert!(refusal("seeds = [2]\nsimulation.cues = false", Overrides::default()).contains("differs in `cues`"));
    assert!(refusal("", Overrides { judges: vec!["a/other".into()], ..Overrides::default() }).contains("`judge`"));
}

#[test]
fn a_model_that_fails_as_a_whole_stops_no_other_and_catches_up_later() {
    let (lab, both) = (Lab::new(&[2; 2]), "assistants = ['a/first', 'a/second']");
    let error = lab
        .run(&Script { gone: Some("a/first"), ..Script::default() }, both, &Overrides::default())
        .unwrap()
        .check()
        .unwrap_err();
    assert_eq!(error.message, "`a/first`, as an assistant: it is gone");
    let analysis = lab.analysis();
    assert!(analysis.results.iter().all(|row| row.judged.judged_n == if row.model == "a/first" { 0 } else { 4 }));
    assert!(analysis.warnings[0].starts_with("a/first stopped as an assistant"));

    let unbroken = Lab::new(&[2; 2]).analyse_with(&Script::default(), both);
    assert_eq!(json!(lab.analyse_with(&Script::default(), both)), json!(unbroken));
}

#[test]
fn more_seeds_and_conditions_repeat_no_call_and_end_as_if_they_had_been_there() {
    let (lab, script, more) = (Lab::new(&[2, 3]), Script::default(), format!("seeds = [1, 2]\n{EVERY_CONDITION}"));
    lab.analyse_with(&script, "conversation.turns = 4");
    let (stepwise, at_once) = (lab.analyse_with(&script, &more), Script::default());
    assert_eq!(json!(stepwise), json!(Lab::new(&[2, 3]).analyse_with(&at_once, &more)));
    assert_eq!(script.calls.take().len(), at_once.calls.take().len());
}

#[test]
fn a_simulator_that_fails_in_a_conversation_ends_the_run_and_blames_no_assistant() {
    let (lab, script) = (Lab::new(&[2]), Script::default());
    lab.analyse_with(&script, EVERY_CONDITION);
    let script = Script { gone: Some("a/simulator"), ..script };
    let more = Overrides { assistants: vec!["a/second".into()], ..Overrides::default() };
    assert_eq!(lab.run(&script, EVERY_CONDITION, &more).err().unwrap().message, "it is gone");
    assert!(lab.analysis().stopped.is_empty());
}
