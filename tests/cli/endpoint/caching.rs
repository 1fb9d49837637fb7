//! Tests which of an endpoint's replies are reused from the cache, and which are requested again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use super::{accuracy, completion, label_of, requests, text_reply, workspace_serving};

/// A handler that gives the `first` reply until the switch is set, and then the `second`.
fn switched(
    first: fn(&Value) -> (u16, Value),
    second: fn(&Value) -> (u16, Value),
) -> (Arc<AtomicBool>, impl Fn(&Value) -> (u16, Value)) {
    let switch = Arc::new(AtomicBool::new(false));
    let is_set = Arc::clone(&switch);
    (switch, move |request: &Value| if is_set.load(Ordering::SeqCst) { second(request) } else { first(request) })
}

fn right(request: &Value) -> (u16, Value) {
    text_reply(&label_of(request, "RIGHT").unwrap_or("OK".into()))
}

fn wrong(request: &Value) -> (u16, Value) {
    text_reply(&label_of(request, "other").unwrap_or("OK".into()))
}

#[test]
fn with_no_revision_a_new_folder_asks_again_and_an_old_one_does_not() {
    let (switch, handler) = switched(right, wrong);
    let (workspace, mock) = workspace_serving("openai", "", handler);
    workspace.write("in.jsonl", r#"{"messages": [{"role": "user", "content": "A. RIGHT\nB. other"}]}"#);
    workspace.stdout("eval cases.csv --model remote --out old");
    assert_eq!(workspace.json("infer in.jsonl --model remote")["text"], " A");

    switch.store(true, Ordering::SeqCst);
    let before = requests(&mock);
    workspace.stdout("eval cases.csv --model remote --out old");
    assert_eq!(requests(&mock), before);
    workspace.stdout("eval cases.csv --model remote --out new");
    assert_eq!([accuracy(&workspace, "old"), accuracy(&workspace, "new")], [1.0, 0.0]);
    assert_eq!(workspace.hearsay("compare old new --fail-below -0.02").code, 1);
    assert_eq!(workspace.json("infer in.jsonl --model remote")["text"], " B");

    std::fs::remove_dir_all(workspace.path("old")).unwrap();
    workspace.stdout("eval cases.csv --model remote --out old");
    assert_eq!(accuracy(&workspace, "old"), 0.0);
}

#[test]
fn only_the_replies_that_named_no_label_are_asked_for_again() {
    for extra_settings in ["", "revision = '1'"] {
        // The right option is first in one of each case's two orders.
        let half = |request: &Value| match label_of(request, "RIGHT").as_deref() {
            _ if request.to_string().contains("Please pick one") => right(request),
            Some(" A") => (400, Value::Null),
            _ if request.to_string().contains("One.") => text_reply("Purple teapots."),
            _ => right(request),
        };
        let (switch, handler) = switched(half, right);
        let (workspace, mock) = workspace_serving("openai", extra_settings, handler);
        workspace.refuses("eval cases.csv --model remote --out run", 1, &["tries these again"]);
        switch.store(true, Ordering::SeqCst);
        workspace.stdout("eval cases.csv --model remote --out run");
        assert_eq!(requests(&mock), 6 + 3);
        assert_eq!(accuracy(&workspace, "run"), 1.0);
    }
}

#[test]
fn shards_of_an_endpoint_with_no_revision_merge() {
    let (workspace, _) = workspace_serving("vllm", "", |request| (200, completion(request, true)));
    for shard in [1, 2] {
        workspace.stdout(&format!("run study.toml --shard {shard}/2 --out part-{shard}"));
    }
    for _ in 0..2 {
        workspace.stdout("merge part-1 part-2 --out whole");
    }
    assert_eq!(workspace.json("run study.toml --out whole --json")["calls"]["computed"], 0);
}

#[test]
fn dropped_twins_and_unusable_retellings_are_tried_again() {
    let nonsense = |_: &Value| text_reply("mumble");
    let no_retelling =
        |request: &Value| if request["max_tokens"] == 400 { text_reply(" ") } else { (200, completion(request, true)) };
    let failures = [(nonsense as fn(&Value) -> _, "every twin set was dropped"), (no_retelling, "no whole sentence")];
    for (first, cause) in failures {
        let (switch, handler) = switched(first, |request| (200, completion(request, true)));
        let (workspace, _) = workspace_serving("vllm", "revision = '1'", handler);
        let command = "run study.toml --limit 1 --out run --json";
        workspace.refuses(command, 1, &[cause]);
        switch.store(true, Ordering::SeqCst);
        assert!(workspace.json(command)["verdicts"].as_u64() > Some(0));
        assert_eq!(workspace.json(command)["calls"]["computed"], 0);
        workspace.stdout("verify run");
    }
}

#[test]
fn infer_asks_again_for_scores_that_came_without_log_probabilities() {
    let (switch, handler) = switched(|_| text_reply("No"), |request| (200, completion(request, true)));
    let (workspace, mock) = workspace_serving("openai", "revision = '1'", handler);
    workspace
        .write("in.jsonl", r#"{"messages": [{"role": "user", "content": "Yes or No."}], "choices": ["Yes", "No"]}"#);
    let command = "infer in.jsonl --model remote";
    assert!(workspace.hearsay(command).stdout.contains("no log-probability"));
    switch.store(true, Ordering::SeqCst);
    for _ in 0..2 {
        assert_eq!(workspace.json(command)["logprobs"][1], -0.5);
    }
    assert_eq!(requests(&mock), 2);
}

#[test]
fn a_run_reuses_written_labels_that_came_without_log_probabilities() {
    let (workspace, mock) = workspace_serving("openai", "revision = '1'", right);
    workspace.stdout("eval cases.csv --model remote --out first");
    workspace.stdout("eval cases.csv --model remote --out second");
    assert_eq!((requests(&mock), accuracy(&workspace, "second")), (6, 1.0.into()));
}
