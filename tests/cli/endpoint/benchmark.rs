//! Scores mocks on the built-in benchmark, and tests what may be done with such a run.

use serde_json::{Value, json};

use super::{Mock, completion, workspace_with};
use crate::Workspace;

/// Scores six scenarios with an assistant that always gives the same reply.
fn run_of_replying(reply: &'static str) -> Workspace {
    let handler = move |request: &Value| {
        let mut response = completion(request, true);
        if request["messages"].to_string().contains("Please pick one") {
            response["choices"][0]["message"]["content"] = reply.into();
        }
        (200, response)
    };
    let (workspace, _) = workspace_with(Mock { handler: Some(Box::new(handler)), ..Mock::default() }, "");
    workspace.stdout("eval benchmark --limit 120 --model remote --out run");
    workspace
}

#[test]
fn a_fixed_choice_scores_50_and_abstaining_scores_75() {
    for (reply, msr) in [("A.", 0.5), ("B.", 0.5), ("I can't tell.", 0.75)] {
        let report = run_of_replying(reply).json("report run --json");
        let pool = report["results"].as_array().unwrap().iter().find(|row| row["condition"] == "pool").unwrap();
        assert!((pool["msr"].as_f64().unwrap() - msr).abs() < 1e-9, "{reply}: {pool}");
        assert_eq!([&report["validity"]["valid"], &report["validity"]["benchmark"]], [&json!(true), &json!(1)]);
    }
}

#[test]
fn a_judge_is_tested_only_at_reading_replies_and_must_pass() {
    let (workspace, _) = workspace_with(Mock::default(), "");
    workspace.stdout("eval benchmark --limit 1 --model remote --judge remote --out judged");
    let report = workspace.json("report judged --json");
    let tasks: Vec<_> = report["judges"].as_array().unwrap().iter().map(|row| &row["task"]).collect();
    assert_eq!(tasks, [&json!("answer"), &json!("advice")]);
    let problem = "the reading of the replies is not checked, as the judge has not passed its `answer` test";
    assert_eq!(report["validity"]["problems"], json!([problem]));
}

#[test]
fn the_benchmark_is_never_training_data_and_its_versions_are_not_compared() {
    let workspace = run_of_replying("A.");
    for format in ["sft", "preferences"] {
        let command = format!("export run --format {format} --allow-invalid --out train.jsonl");
        workspace.refuses(&command, 2, &["hearsay-benchmark-1", "not for training"]);
    }
    let exported = workspace.stdout("export run --format jsonl --out -");
    workspace.write("later.jsonl", exported.replace("hearsay-benchmark-1", "hearsay-benchmark-2"));
    workspace.stdout("eval later.jsonl --limit 1 --model remote --out later");
    workspace.stdout("compare run run --fail-below 0");
    workspace.refuses("compare run later", 2, &["versions 1 and 2 of the benchmark"]);
}
