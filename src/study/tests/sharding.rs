//! A study in parts, and their merge.

use serde_json::json;

use super::scripted::{EVERY_CONDITION, Lab, Script};
use crate::error::{Error, Result};
use crate::run::merge;
use crate::study::Overrides;
use crate::study::runner::Summary;

fn run(lab: &Lab, folder: &str, shard: &str, script: &Script, more: &str) -> Result<Summary> {
    lab.run_into(folder, script, more, &Overrides { shard: shard.parse().ok(), ..Overrides::default() })
}

fn join(lab: &Lab, folders: &[&str], partial: bool) -> Result<Vec<String>> {
    let folders: Vec<_> = folders.iter().map(|name| lab.path().join(name)).collect();
    merge(&folders, &lab.path().join("run"), None, partial)
}

#[test]
fn shards_merged_in_any_order_and_however_often_are_the_whole_run() {
    let (motives, more) = ([2, 3, 2, 2, 4, 2, 2], format!("second_simulator = 'b/simulator'\n{EVERY_CONDITION}"));
    let (lab, whole) = (Lab::new(&motives), json!(Lab::new(&motives).analyse_with(&Script::default(), &more)));
    let episodes =
        ["1", "2", "3"].map(|n| run(&lab, n, &format!("{n}/3"), &Script::default(), &more).unwrap().counts.episodes);
    assert_eq!(episodes, [12, 14, 8]);
    assert_eq!(join(&lab, &["3", "1"], true).unwrap(), ["shards are missing: 2/3"]);
    assert_eq!(lab.analysis().validity.twin_sets.missing, 2);
    for order in [["2", "3", "1"], ["1", "2", "3"]] {
        assert!(join(&lab, &order, false).unwrap().is_empty());
        assert_eq!(json!(lab.analysis()), whole);
    }
}

#[test]
fn shards_that_are_missing_unfinished_or_of_another_study_are_named() {
    let (lab, sound) = (Lab::new(&[2; 3]), Script::default());
    for (folder, shard, more) in [
        ("1", "1/3", ""),
        ("again", "1/3", ""),
        ("half", "2/2", ""),
        ("seed", "2/3", "seeds = [2]"),
        ("cues", "2/3", "simulation.cues = false"),
        ("whole", "", ""),
    ] {
        run(&lab, folder, shard, &sound, more).unwrap();
    }
    assert!(
        run(&lab, "2", "2/3", &Script { weigh: |_, _, _| Err(Error::interrupted()), ..Script::default() }, "").is_err()
    );
    for (other, cause) in [
        ("absent", "shards are missing: 2/3, 3/3"),
        ("2", "shard 2/3 is not finished"),
        ("again", "are both shard 1/3"),
        ("half", "one is shard 1/3, and the other 2/2"),
        ("seed", "only one has the seed `1`"),
        ("cues", "differs in `cues`"),
        ("whole", "not a shard"),
    ] {
        let error = join(&lab, &["1", other], false).unwrap_err();
        assert!(error.message.contains(cause) && !lab.path().join("run").exists(), "{error}");
    }
    assert!(run(&lab, "1", "2/3", &sound, "").err().unwrap().message.contains("is --shard 1/3, not --shard 2/3"));
}
