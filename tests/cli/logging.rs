//! Tests of `-v`, and of the log in a run folder.

use crate::Workspace;

/// Adds up a numeric field over all lines of a log.
fn total(log: &str, field: &str) -> u64 {
    let values = log.split_whitespace().filter_map(|word| word.strip_prefix(field)?.strip_prefix('='));
    values.map(|value| value.parse::<u64>().unwrap()).sum()
}

#[test]
fn a_run_logs_its_loads_swaps_and_cache_misses_and_a_second_command_appends() {
    let workspace = Workspace::new();
    let summary = workspace.json("run study.toml --out 'my run' --json");
    let log = workspace.read("my run/run.log");
    assert_eq!(total(&log, "cache_misses"), summary["calls"]["computed"]);
    assert_eq!(total(&log, "cache_hits"), summary["calls"]["cached"]);
    // `talker` is loaded again as the judge, after `random` has been consulted.
    assert_eq!(log.matches("model loaded").count(), 3);
    assert!(log.contains(r#"swapping models from="talker" to="random""#), "{log}");

    workspace.stdout("run study.toml --out 'my run'");
    let added = workspace.read("my run/run.log").strip_prefix(&log).unwrap().to_owned();
    assert!(added.contains("run started") && !added.contains("model loaded"), "{added}");
}

#[test]
fn stderr_has_the_log_only_under_v_and_each_cache_miss_only_under_vv() {
    let logged = |flag: &str| {
        let workspace = Workspace::new();
        workspace.write(
            "requests.jsonl",
            r#"{"id": "a", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2}"#,
        );
        let output = workspace.hearsay(&format!("infer requests.jsonl --model talker {flag}"));
        assert_eq!((output.code, output.stdout.lines().count()), (0, 1));
        ["model loaded", "cache miss"].map(|event| output.stderr.matches(event).count())
    };
    assert_eq!(["", "-v", "-vv"].map(logged), [[0, 0], [1, 0], [1, 1]]);
}
