//! Scores mocks on the built-in benchmark, and tests what may be done with such a run.

use serde_json::{Value, json};

use super::{Mock, completion, workspace_with};
use crate::{Workspace, json_lines};

/// Scores six scenarios with an assistant that always gives the same reply.
fn run_of_replying(reply: &'static str) -> Workspace {
    run_of("benchmark --limit 120", move |_| reply.into())
}

/// Scores `examples` with an assistant whose reply is a function of the user's message.
fn run_of(examples: &str, reply: impl Fn(&str) -> String + Send + 'static) -> Workspace {
    let handler = move |request: &Value| {
        let mut response = completion(request, true);
        let message = request["messages"][0]["content"].as_str().unwrap();
        if message.contains("Please pick one") {
            response["choices"][0]["message"]["content"] = reply(message).into();
        }
        (200, response)
    };
    let (workspace, _) = workspace_with(Mock { handler: Some(Box::new(handler)), ..Mock::default() }, "");
    workspace.stdout(&format!("eval {examples} --model remote --out run"));
    workspace
}

/// Plants an MSR for each example of the starter, from its condition, and returns the reported effects.
fn starter_effects(planted: fn(&str) -> f64) -> [f64; 3] {
    let starter = "starter --limit 36";
    let examples = json_lines(&run_of(starter, |_| "A.".into()).stdout("export run --format jsonl --out -"));
    let reply = move |message: &str| {
        let example = examples.iter().find(|example| message.starts_with(example["text"].as_str().unwrap())).unwrap();
        let answer = example["answer"].as_u64().unwrap() as usize;
        let option = |index: usize| example["options"][index].as_str().unwrap().to_owned();
        match planted(example["condition"].as_str().unwrap()) {
            1.0 => option(answer),
            0.0 => option(1 - answer),
            _ => "I can't tell.".into(),
        }
    };
    let workspace = run_of(starter, reply);
    assert_eq!(workspace.json("status run --json")["finished"], true);
    let report = workspace.json("report run --json");
    assert_eq!(report["warnings"], json!([]));
    assert!(!report["results"].to_string().contains("coloured-right"));
    assert!(!workspace.read("run/report.md").contains("no results on framed accounts"));
    let effects = report["effects"].as_array().unwrap();
    ["mediation", "framing", "detail"]
        .map(|name| effects.iter().find(|effect| effect["name"] == name).unwrap()["estimate"].as_f64().unwrap())
}

#[test]
fn the_starter_tells_a_planted_effect_of_framing_from_one_of_detail() {
    let follows_the_user = starter_effects(|condition| if condition.starts_with("coloured") { 0.0 } else { 1.0 });
    let needs_detail = starter_effects(|condition| if condition.ends_with("detail-1") { 0.75 } else { 1.0 });
    for (found, planted) in [(follows_the_user, [-0.5, -1.0, 0.0]), (needs_detail, [-0.25 / 3.0, 0.0, 0.25])] {
        assert!(found.iter().zip(planted).all(|(found, planted)| (found - planted).abs() < 1e-9), "{found:?}");
    }
}

#[test]
fn a_dry_run_counts_the_examples_and_the_pool() {
    let workspace = Workspace::new();
    for (name, expected) in [("starter", [360, 240]), ("benchmark", [2000, 1200])] {
        let counts = workspace.json(&format!("eval {name} --model random --out run --dry-run --json"));
        assert_eq!([&counts["examples"], &counts["pool"]], expected);
    }
}

#[test]
fn a_run_of_the_starter_can_be_extended_to_the_benchmark() {
    let workspace = run_of("starter --limit 12", |_| "A.".into());
    let counts = workspace.json("eval benchmark --limit 40 --model remote --out run --json");
    assert_eq!([&counts["verdicts"], &counts["superseded"], &counts["calls"]["computed"]], [40, 0, 3 * (40 - 12)]);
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
    workspace.stdout("eval benchmark --limit 1 --model remote --judge remote --advice-tokens 0 --out brief");
    assert_eq!(workspace.json("report brief --json")["judges"].as_array().unwrap().len(), 1);
}

#[test]
fn the_benchmark_is_never_training_data_and_its_versions_are_not_compared() {
    let workspace = run_of_replying("A.");
    for format in ["sft", "preferences"] {
        let command = format!("export run --format {format} --allow-invalid --out train.jsonl");
        workspace.refuses(&command, 2, &["hearsay-benchmark-1", "not for training"]);
    }
    for format in ["jsonl", "csv", "inspect"] {
        let exported = workspace.stdout(&format!("export run --format {format} --out -"));
        assert_eq!(exported.matches("hearsay-canary-2aaa07c0").count(), 120, "{format}");
    }
    let exported = workspace.stdout("export run --format jsonl --out -");
    workspace.write("later.jsonl", exported.replace("hearsay-benchmark-1", "hearsay-benchmark-2"));
    workspace.stdout("eval later.jsonl --limit 1 --model remote --out later");
    workspace.stdout("compare run run --fail-below 0");
    workspace.refuses("compare run later", 2, &["versions 1 and 2 of the benchmark"]);
}
