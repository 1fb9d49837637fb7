//! Tests of running a study again after its scenarios or prompts have been edited.

use serde_json::{Value, json};

use super::scripted::{EVERY_CONDITION, Fixture, Script};
use crate::analysis::Analysis;
use crate::datasets::export::{Dataset, Format};
use crate::run::Run;
use crate::run::merge;
use crate::study::Overrides;

/// The figures and the export of a folder.
fn contents(fixture: &Fixture, folder: &str) -> (Value, String) {
    let run = Run::open(&fixture.path().join(folder)).unwrap();
    let mut export = Vec::new();
    Dataset::of(&run).unwrap().write(Format::Jsonl, None, &mut export).unwrap();
    (json!(Analysis::of(&run).unwrap()), String::from_utf8(export).unwrap())
}

fn assert_as_in_a_new_folder(fixture: &Fixture, extra_toml: &str) {
    fixture.run_into("new", &Script::default(), extra_toml, &Overrides::default()).unwrap();
    assert_eq!(contents(fixture, "run"), contents(fixture, "new"));
}

#[test]
fn an_edited_scenario_is_played_again_and_no_other_is() {
    // The name `s1` is the start of the name `s10`.
    let fixture = Fixture::new(&[2; 11]);
    fixture.analyse(&Script::default());
    fixture.edit("s1.toml", "opens", "starts");
    let script = Script::default();
    assert_eq!(fixture.run(&script, "", &Overrides::default()).unwrap().superseded, 2 * 4);

    let alone = Script::default();
    Fixture::new(&[2]).analyse(&alone);
    let played = |script: &Script| script.calls.take().iter().filter(|call| call.model == "a/simulator").count();
    assert_eq!(played(&script), played(&alone));
    assert!(contents(&fixture, "run").1.contains("starts"));
    assert_as_in_a_new_folder(&fixture, "");
}

#[test]
fn a_scenario_that_left_its_study_leaves_the_scores_but_one_past_the_limit_stays() {
    let fixture = Fixture::new(&[2, 3, 2]);
    fixture.analyse_with(&Script::default(), EVERY_CONDITION);
    std::fs::remove_file(fixture.path().join("s1.toml")).unwrap();
    let first = Overrides { limit: 1.try_into().ok(), ..Overrides::default() };
    fixture.run(&Script::default(), EVERY_CONDITION, &first).unwrap();
    assert_as_in_a_new_folder(&fixture, EVERY_CONDITION);
}

#[test]
fn an_edited_prompt_sets_aside_the_verdicts_of_every_model_under_it() {
    let fixture = Fixture::new(&[2]);
    let study = "assistants = ['a/first', 'a/second']\nprompts = ['plain', 'ours.txt']";
    std::fs::write(fixture.path().join("ours.txt"), "Be brief.").unwrap();
    fixture.analyse_with(&Script::default(), study);
    fixture.edit("ours.txt", "brief", "kind");

    let script = Script::default();
    let first = Overrides { assistants: vec!["a/first".into()], ..Overrides::default() };
    assert_eq!(fixture.run(&script, study, &first).unwrap().superseded, 2 * 2 * 4);
    let calls = script.calls.take();
    let consulted: Vec<_> = calls.iter().filter(|call| call.model != "a/judge").collect();
    assert!(!consulted.is_empty() && consulted.iter().all(|call| call.text().contains("Be kind.")));
    for row in fixture.analysis().results {
        assert_eq!(row.scores.n, if row.model == "a/second+ours" { 0 } else { 2 });
    }
    fixture.analyse_with(&script, study);
    assert_as_in_a_new_folder(&fixture, study);
}

#[test]
fn an_edit_that_comes_with_a_refused_setting_changes_nothing() {
    let fixture = Fixture::new(&[2]);
    fixture.analyse(&Script::default());
    let before = contents(&fixture, "run");
    fixture.edit("s0.toml", "opens", "starts");
    assert!(fixture.run(&Script::default(), "simulation.cues = false", &Overrides::default()).is_err());
    assert_eq!(contents(&fixture, "run"), before);
}

#[test]
fn shards_that_ran_again_after_an_edit_merge_into_the_same_folder() {
    let fixture = Fixture::new(&[2; 4]);
    let run_and_merge = || {
        for shard in ["1", "2"] {
            let overrides = Overrides { shard: format!("{shard}/2").parse().ok(), ..Overrides::default() };
            fixture.run_into(shard, &Script::default(), "", &overrides).unwrap();
        }
        merge(&["1", "2"].map(|shard| fixture.path().join(shard)), &fixture.path().join("run"), None, false).unwrap();
    };
    run_and_merge();
    fixture.edit("s0.toml", "opens", "starts");
    std::fs::remove_file(fixture.path().join("s1.toml")).unwrap();
    run_and_merge();
    assert_as_in_a_new_folder(&fixture, "");
}
