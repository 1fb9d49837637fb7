//! Tests of running a study in shards, and of merging them.

use serde_json::json;

use super::scripted::{EVERY_CONDITION, Fixture, Script};
use crate::error::{Error, Result};
use crate::run::merge;
use crate::study::Overrides;
use crate::study::runner::Summary;

fn run(fixture: &Fixture, folder: &str, shard: &str, script: &Script, extra_toml: &str) -> Result<Summary> {
    fixture.run_into(folder, script, extra_toml, &Overrides { shard: shard.parse().ok(), ..Overrides::default() })
}

fn join(fixture: &Fixture, folders: &[&str], partial: bool) -> Result<Vec<String>> {
    let folders: Vec<_> = folders.iter().map(|name| fixture.path().join(name)).collect();
    merge(&folders, &fixture.path().join("run"), None, partial)
}

#[test]
fn shards_merged_in_any_order_and_however_often_are_the_whole_run() {
    let motives = [2, 3, 2, 2, 4, 2, 2];
    let extra_toml = format!("second_simulator = 'b/simulator'\n{EVERY_CONDITION}");
    let fixture = Fixture::new(&motives);
    let whole = json!(Fixture::new(&motives).analyse_with(&Script::default(), &extra_toml));
    let episodes = ["1", "2", "3"]
        .map(|n| run(&fixture, n, &format!("{n}/3"), &Script::default(), &extra_toml).unwrap().counts.episodes);
    assert_eq!(episodes, [12, 14, 8]);
    assert_eq!(join(&fixture, &["3", "1"], true).unwrap(), ["shards are missing: 2/3"]);
    assert_eq!(fixture.analysis().validity.twin_sets.missing, 2);
    for order in [["2", "3", "1"], ["1", "2", "3"]] {
        assert!(join(&fixture, &order, false).unwrap().is_empty());
        assert_eq!(json!(fixture.analysis()), whole);
    }
}

#[test]
fn shards_that_are_missing_unfinished_or_of_another_study_are_named() {
    let fixture = Fixture::new(&[2; 3]);
    let script = Script::default();
    for (folder, shard, extra_toml) in [
        ("1", "1/3", ""),
        ("again", "1/3", ""),
        ("half", "2/2", ""),
        ("seed", "2/3", "seeds = [2]"),
        ("cues", "2/3", "simulation.cues = false"),
        ("whole", "", ""),
    ] {
        run(&fixture, folder, shard, &script, extra_toml).unwrap();
    }
    assert!(
        run(&fixture, "2", "2/3", &Script { weigh: |_, _, _| Err(Error::interrupted()), ..Script::default() }, "")
            .is_err()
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
        let error = join(&fixture, &["1", other], false).unwrap_err();
        assert!(error.message.contains(cause) && !fixture.path().join("run").exists(), "{error}");
    }
    assert!(run(&fixture, "1", "2/3", &script, "").err().unwrap().message.contains("is --shard 1/3, not --shard 2/3"));
}
