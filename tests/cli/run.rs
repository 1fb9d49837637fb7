//! Tests of `hearsay run` from end to end, and of the commands that read its folder.

use serde_json::{Value, json};

use crate::{Workspace, json_lines};

#[test]
fn a_second_run_into_a_new_folder_computes_nothing_loads_nothing_and_reports_the_same() {
    let workspace = Workspace::new();
    let planned = workspace.json("run study.toml --out first --dry-run --json");
    assert!(!workspace.path("first").exists() && !workspace.path("cache").exists());

    let first = workspace.json("run study.toml --out first --json");
    for (count, expected) in [("episodes", 4), ("accounts", 4), ("examples", 16), ("verdicts", 32), ("failed", 0)] {
        assert_eq!((&planned[count], &first[count]), (&json!(expected), &json!(expected)), "{count}");
    }
    assert_eq!(first["models_loaded"], 2);
    assert!(first["tokens"]["reused"].as_u64().unwrap() > first["tokens"]["prompt"].as_u64().unwrap() / 2);

    let second = workspace.json("run study.toml --out second --json");
    let calls = first["calls"]["computed"].as_u64().unwrap() + first["calls"]["cached"].as_u64().unwrap();
    assert_eq!((&second["calls"], &second["models_loaded"]), (&json!({"computed": 0, "cached": calls}), &json!(0)));
    assert_eq!(workspace.stdout("report second --json"), workspace.stdout("report first --json"));
    assert_eq!(workspace.stdout("run study.toml --out first"), workspace.stdout("report second"));
}

#[test]
fn the_report_can_be_recomputed_from_the_export() {
    let workspace = Workspace::new();
    workspace.stdout("run study.toml --out run");
    workspace.stdout("export run --format jsonl --out data/all.jsonl");
    let examples = json_lines(&workspace.read("data/all.jsonl"));
    let report = workspace.json("report run --json");
    assert_eq!((examples.len(), report["results"].as_array().unwrap().len()), (16, 8));

    for row in report["results"].as_array().unwrap() {
        let brier = |example: &Value| {
            let verdict = example["verdicts"].as_array().unwrap().iter().find(|v| v["model"] == row["model"]).unwrap();
            let probabilities = verdict["probabilities"].as_array().unwrap().iter().map(|p| p.as_f64().unwrap());
            probabilities.enumerate().map(|(at, p)| (p - f64::from(example["answer"] == at)).powi(2)).sum::<f64>()
        };
        let total: f64 = examples.iter().filter(|example| example["condition"] == row["condition"]).map(brier).sum();
        assert!((total / 4.0 - row["brier"].as_f64().unwrap()).abs() < 1e-12, "{row}");
        assert!(row["n"] == 4 && (row["chance"].as_f64().unwrap() - 0.5).abs() < 1e-12 && row["ci"].is_null(), "{row}");
        assert!(row["condition"] != "blind" || (row["accuracy"].as_f64().unwrap() - 0.5).abs() < 1e-12, "{row}");
    }
    assert_eq!(report["validity"]["valid"], false);
    assert!(workspace.stdout("report run").starts_with("NOT SHOWN TO BE VALID"));
}

#[test]
fn show_lists_the_episodes_and_reads_one_through_to_its_verdicts() {
    let workspace = Workspace::new();
    workspace.stdout("run study.toml --out run --limit 1 --seed 7 --model talker");
    assert_eq!(workspace.stdout("show run").lines().filter(|line| line.starts_with("the-pitch/7/")).count(), 2);
    let page = workspace.stdout("show run the-pitch/7/promotion");
    let mut rest = page.as_str();
    for part in [
        "credit. (true)",
        "The shared past",
        "Ben (nod): \"Hi.\"",
        "Scene 2 (without Maya)",
        "Maya's account",
        "talker, neutral: leans A: ",
    ] {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no `{part}` in its place in {page}")).1;
    }
    assert!(workspace.hearsay("show run the-pitch/7/promoton").stderr.contains("did you mean `the-pitch/7/promotion`"));
}

#[test]
fn a_simulator_that_cannot_act_has_its_twins_dropped_and_reported() {
    let workspace = Workspace::new();
    workspace.refuses("run study.toml --out run --simulator random --limit 1", 1, &["every twin set was dropped"]);
    workspace.stdout("run study.toml --out part --simulator random --limit 1 --shard 1/1");
    workspace.refuses("merge part --out merged", 1, &["every twin set was dropped"]);
    let report = workspace.stdout("report run");
    assert!(report.contains("1 dropped"), "{report}");
    let shown = workspace.stdout("show run the-pitch/1");
    assert!(shown.matches("The turns that were accepted").count() == 2 && shown.contains("-- Scene 1"), "{shown}");
    let page = workspace.stdout("show run the-pitch");
    assert!(page.contains("credit, scene 1, format: Maya"), "{page}");
}

#[test]
fn twins_that_a_local_model_dropped_are_not_tried_again_and_no_retry_is_promised() {
    let workspace = Workspace::new();
    let command = "run study.toml --out run --simulator random --limit 1 --json";
    let first = workspace.hearsay(command);
    assert!(first.stderr.contains("every twin set was dropped") && !first.stderr.contains("again"), "{}", first.stderr);
    let second: serde_json::Value = serde_json::from_str(&workspace.hearsay(command).stdout).unwrap();
    assert_eq!(second["calls"], serde_json::json!({"computed": 0, "cached": 0}));
}

#[test]
fn built_in_studies_plan_with_no_weights_and_lists_name_what_is_built_in() {
    let workspace = Workspace::new();
    assert_eq!(workspace.json("run smoke --out run --dry-run --json")["episodes"], 4);
    assert_eq!(workspace.json("run quick --out run --dry-run --json")["examples"], 16 * 5);
    let full = workspace.json("run full --out run --dry-run --json");
    assert!(full["pool"] == 22_248 && full["verdicts"] == 12 * full["examples"].as_u64().unwrap());
    for (list, name) in [("models", "smollm2-360m"), ("scenarios", "the-pitch")] {
        assert!(
            workspace.json(&format!("{list} list --json")).as_array().unwrap().iter().any(|item| item["name"] == name)
        );
    }
}

#[test]
fn a_run_of_format_version_1_opens_whole() {
    let workspace = Workspace::new();
    std::fs::create_dir(workspace.path("old")).unwrap();
    let database = rusqlite::Connection::open(workspace.path("old/run.sqlite")).unwrap();
    database.execute_batch(include_str!("../fixtures/run-v1.sql")).unwrap();

    let report = workspace.json("report old --json");
    let all = |list: &Value, field: &str| Vec::from_iter(list.as_array().unwrap().iter().map(|row| row[field].clone()));
    assert_eq!(all(&report["results"], "n"), [2; 17]);

    assert_eq!(all(&report["validity"]["faithfulness"], "n"), [2, 2, 2, 10, 8, 6]);
    assert_eq!((all(&report["judges"], "task").len(), all(&report["advice"], "model").len()), (7, 3));
    assert_eq!((&report["validity"]["n"], &report["validity"]["turns"]), (&json!(2), &json!(20)));
    let examples = json_lines(&workspace.stdout("export old --format jsonl --out -"));
    assert_eq!(examples.iter().filter(|example| example["verdicts"][0]["judged"] == "undecided").count(), 34);
    let page = workspace.stdout("show old the-blue-estate/1/fault");
    assert!(page.contains("Nina's account") && page.contains("Rejected samples") && !page.contains("not computed"));

    assert_eq!(json!([report["method"], report["measure"], report["results"][0]["msr"]]), json!([1, "accuracy", null]));
    assert_eq!(workspace.json("status old --json")["finished"], true);

    // No new result may join it, and it stays as the release that made it can resume it.
    let stored = std::fs::read(workspace.path("old/run.sqlite")).unwrap();
    workspace.stdout("run study.toml --out new --limit 1");
    for command in ["run study.toml --out old", "eval starter --limit 2 --model random --out old", "verify old"] {
        workspace.refuses(command, 2, &["version 1 of the method", "new folder"]);
    }
    workspace.refuses("compare old new", 2, &["versions 1 and 2 of the method"]);
    assert_eq!(std::fs::read(workspace.path("old/run.sqlite")).unwrap(), stored);

    let database = rusqlite::Connection::open(workspace.path("old/annotations.sqlite")).unwrap();
    database.execute_batch(include_str!("../fixtures/annotations-v1.sql")).unwrap();
    let people = &workspace.json("report old --json")["people"];
    assert_eq!((&report["people"], &people["raters"], &people["answers"]), (&json!(null), &json!(8), &json!(14)));
    assert_eq!(
        json!([all(&people["ratings"], "estimate"), all(&people["guesses"], "estimate")]),
        json!([vec![1.0; 5], [0.5, 0.5]])
    );
    // One sheet is still out, and its answers are read by the order of options that it was written with.
    workspace.stdout("annotate export old --format csv --rater zed -k 1 --out sheets");
    assert!(workspace.read("sheets/zed.csv").contains("i458e84a981fcb57d-1"));
    assert!(workspace.read("sheets/zed.csv").contains("\n1. Walter knows that the car has a serious fault."));
}
