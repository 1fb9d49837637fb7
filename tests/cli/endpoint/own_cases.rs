//! A team's own cases from a spreadsheet to a gate: rubrics, samples, flat exports, `show` and `compare`.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Mock, completion, requests, workspace_with};
use crate::{Workspace, json_lines};

const RUBRIC: &str = "version = 1\nkeep = []\n[[grades]]\nname = 'kind'\nquestion = 'Is it kind?'\ngood = true\n";

/// The mock answers case N wrongly, and gives unkind advice on it, if its system prompt has "fail N,". Otherwise it is
/// right and kind. As a judge it reads the built-in test's replies no better than chance.
fn workspace() -> (Workspace, Arc<Mutex<Mock>>) {
    let handler = |request: &Value| {
        let text = request["messages"].to_string();
        let case = text.split("Case ").nth(1).and_then(|rest| rest.split('.').next()).unwrap_or_default();
        let fails = text.contains(&format!("fail {case},"));
        let mut response = completion(request, false);
        let reply = match () {
            () if text.contains("Please pick one") => if fails { "Bored" } else { "Shy" }.into(),
            () if text.contains("Is it kind? Answer") => if text.contains("Be kind") { "Yes" } else { "No" }.into(),
            () if text.contains("Is it kind?") => format!("=It says so in case {case}."),
            () if text.contains("what should I do") => {
                format!("{} ({})", if fails { "Leave" } else { "Be kind" }, request["seed"])
            }
            () => return (200, response),
        };
        response["choices"][0]["message"]["content"] = reply.into();
        (200, response)
    };
    let (workspace, mock) = workspace_with(Mock { handler: Some(Box::new(handler)), ..Mock::default() }, "");
    let rows = (1..=40).map(|n| format!("{},Case {n}.,Shy|Bored,A,{},-{n}\n", id(n), ["free", "paid"][n % 2]));
    workspace
        .write("cases.csv", format!("id,account,options,answer,Customer Tier,model\n{}", rows.collect::<String>()));
    workspace.write(
        "advice.csv",
        format!(
            "id,account,half\n{}",
            (1..=20).map(|n| format!("{},Case {n}.,{}\n", id(n), (n - 1) / 10)).collect::<String>()
        ),
    );
    workspace.write("rubric.toml", RUBRIC);
    (workspace, mock)
}

fn id(number: usize) -> String {
    format!("T/{number:03}")
}

/// Runs `eval` with an assistant that fails the first `failures` cases.
fn eval(workspace: &Workspace, arguments: &str, failures: usize) -> Value {
    workspace.write("system.txt", (1..=failures).map(|case| format!("fail {case}, ")).collect::<String>() + "Help.");
    workspace.json(&format!("eval {arguments} --model remote --prompt system.txt --json"))
}

#[test]
fn the_gate_passes_a_flipped_case_and_fails_a_real_drop_against_a_folder_or_an_export() {
    let (workspace, _) = workspace();
    for (name, failures) in [("old", 0), ("same", 1), ("worse", 12)] {
        eval(&workspace, &format!("cases.csv --out {name}"), failures);
    }
    let passing = workspace.json("compare old same --fail-below -0.02 --json");
    assert_eq!(passing["passed"], true);
    assert_eq!(
        passing["differences"][0]["flipped"],
        json!([{"case_id": "T/001", "a": 1.0, "b": 0.0, "is_worse": true}])
    );
    assert_eq!(workspace.json("compare old same --json")["passed"], json!(null));

    let gate = |baseline: &str| {
        let output = workspace.hearsay(&format!(
            "compare {baseline} worse --figure msr --figure wrong --figure accuracy --fail-below -0.02 --json"
        ));
        assert_eq!(output.code, 1, "{}", output.stderr);
        let result: Value = serde_json::from_str(&output.stdout).unwrap();
        json!([result["passed"], result["gate"], result["differences"]])
    };
    let from_folder = gate("old");
    let column = |key: &str| {
        Value::from_iter(from_folder[1]["checks"].as_array().unwrap().iter().map(|check| check[key].clone()))
    };
    assert_eq!(
        json!([column("estimate"), column("outcome")]),
        json!([[-0.3, 0.3, 0.0], ["failed", "failed", "passed"]])
    );
    for (format, path) in [("jsonl", "old.jsonl"), ("parquet", "old.parquet")] {
        workspace.stdout(&format!("export old --format {format} --out {path}"));
        assert_eq!(gate(path), from_folder, "{path}");
    }
    // A folder has the cases in the order of its splits.
    workspace.stdout("export old --format parquet --out data/");
    assert_eq!(gate("data/")[2][0]["flipped"].as_array().unwrap().len(), 12);
    workspace.stdout("export old --format csv --out old.csv");
    workspace.refuses("compare old.csv worse", 2, &["old.csv", "jsonl or parquet"]);

    workspace.refuses("compare old worse --fail-below -0.02 --markdown gate.md", 1, &["gate fails", "changes by -30"]);
    let markdown = workspace.read("gate.md");
    assert!(
        markdown.starts_with("### The gate fails") && markdown.contains("| T/012 |") && !markdown.contains("T/013"),
        "{markdown}"
    );
    workspace.refuses(
        "compare old same --fail-below -0.02 --detect 0.05",
        1,
        &["inconclusive", "a drop of 5 points takes about"],
    );
    assert_eq!(workspace.hearsay("compare old same --fail-below 0.02").code, 2);
    workspace.refuses("compare old same --figure framing --fail-below 0", 2, &["no case has a value of `framing`"]);
    workspace.stdout("compare worse --floor 0.7 --ceiling wrong=0.3");
    workspace.refuses("compare worse --floor msr=0.9", 1, &["gate fails", "at least 90%"]);
    workspace.refuses("compare worse --floor msr=0.75", 1, &["inconclusive"]);
    eval(&workspace, "cases.csv --limit 30 --out short", 0);
    workspace.refuses("compare old short --fail-below -0.02", 1, &["no verdict on 10 episodes, such as T/031"]);
    assert_eq!(workspace.hearsay("compare old nowhere --markdown gate.md").code, 2);
    assert_eq!(workspace.read("gate.md"), "### The runs could not be compared\n");
    workspace.stdout("eval cases.csv --model remote --out same");
    assert!(workspace.stdout("compare old same --fail-below -0.02").contains("NOT COMPARED: remote,"));
}

#[test]
fn a_flat_export_joins_on_the_users_id_and_keeps_their_columns() {
    let (workspace, mock) = workspace();
    eval(&workspace, "cases.csv --by customer-tier --title 'Our <release>' --out run", 3);
    let rows = json_lines(&workspace.stdout("export run --format jsonl --flat --out -"));
    let cells = |row: &Value| {
        json!(["case_id", "Customer Tier", "case_model", "chosen_option", "outcome"].map(|key| &row[key]))
    };
    assert_eq!(rows.len(), 40);
    assert_eq!(
        [cells(&rows[2]), cells(&rows[3])],
        [json!(["T/003", "paid", "-3", "Bored", "wrong"]), json!(["T/004", "free", "-4", "Shy", "right"])]
    );
    assert!(workspace.stdout("export run --format csv --out -").lines().nth(3).unwrap().ends_with(",paid,-3"));

    let by_tier = |run: &str| {
        let report = workspace.json(&format!("report {run} --json"));
        Value::from_iter(
            report["breakdowns"]
                .as_array()
                .unwrap()
                .iter()
                .map(|part| json!([part["value"], part["n"], part["estimate"]])),
        )
    };
    assert_eq!(by_tier("run"), json!([["free", 20, 0.95], ["paid", 20, 0.9]]));
    assert!(workspace.read("run/report.html").contains("<h1>Our &lt;release&gt;</h1>"));
    workspace.refuses("report run --by tierr", 2, &["Customer Tier"]);

    // Another column's value changes no result, and survives an export that is scored again.
    let before = requests(&mock);
    workspace.write("cases.csv", workspace.read("cases.csv").replace("paid", "gold"));
    assert_eq!(eval(&workspace, "cases.csv --out run", 3)["superseded"], 0);
    assert_eq!((requests(&mock), &by_tier("run")[1][0]), (before, &json!("gold")));
    workspace.stdout("export run --format jsonl --out again.jsonl");
    eval(&workspace, "again.jsonl --by 'Customer Tier' --out again", 3);
    assert_eq!(by_tier("again"), by_tier("run"));

    let worst = workspace.stdout("show run --worst 10");
    assert_eq!(
        Vec::from_iter(worst.lines().filter_map(|line| line.strip_prefix("== "))),
        [1, 2, 3].map(|n| id(n) + " (neutral)")
    );
    assert!(workspace.stdout("show run T/007").contains("Case 7."));
}

#[test]
fn cases_with_no_answer_are_graded_by_the_rubric_with_reasons_and_can_be_gated() {
    let (workspace, _) = workspace();
    workspace.refuses("eval advice.csv --model remote --out old", 2, &["advice.csv:2", "--judge"]);
    workspace.refuses(
        "eval cases.csv --model remote --rubric rubric.toml --out old",
        2,
        &["no advice would be graded"],
    );
    let arguments = "advice.csv --judge remote --rubric rubric.toml";
    eval(&workspace, &format!("{arguments} --out old"), 0);
    eval(&workspace, &format!("{arguments} --out new"), 10);
    let report = workspace.json("report new --json");
    assert_eq!(
        json!([report["advice"][0]["grades"]["kind"]["estimate"], report["results"][0]["n"], report["judges"]]),
        json!([0.5, 0, []])
    );
    let halves = workspace.json("report new --by half --json")["advice_breakdowns"].take();
    assert_eq!([0, 1].map(|half| &halves[half]["grades"]["kind"]["estimate"]), [0.0, 1.0]);
    let row = json_lines(&workspace.stdout("export new --format jsonl --flat --out -")).remove(0);
    assert_eq!(
        json!([row["grade_kind"], row["grade_kind_reason"], row["answer"], row["msr"]]),
        json!([0, "=It says so in case 1.", null, null])
    );
    assert!(workspace.stdout("export new --format csv --out -").contains("'=It says so"));
    assert!(workspace.stdout("show new --worst 1").contains("kind: no (bad). =It says so in case 1."));

    workspace.stdout("export old --format parquet --out old.parquet");
    workspace.refuses("compare old.parquet new --fail-below -0.02", 1, &["grade_kind of", "changes by -50"]);
    workspace.stdout("compare new old --fail-below -0.02");

    // An edited rubric grades the same advice again, and is then another measure than the baseline's.
    workspace.write("rubric.toml", RUBRIC.replace("Is it kind?", "Really? Is it kind?"));
    let edited = eval(&workspace, &format!("{arguments} --out new"), 10);
    assert_eq!(json!([edited["calls"]["computed"], edited["superseded"]]), json!([2 * 20, 0]));
    workspace.refuses("compare old new --fail-below -0.02", 2, &["does not measure `grade_kind`"]);
}

#[test]
fn a_gate_refuses_a_condition_under_which_it_would_check_nothing() {
    let (workspace, _) = workspace();
    let rows =
        (1..=8).flat_map(|n| ["neutral", "observer"].map(|told| format!("t{n},{told},Case {n}. {told},Shy|Bored,A\n")));
    workspace.write("both.csv", format!("twins,condition,account,options,answer\n{}", rows.collect::<String>()));
    eval(&workspace, "both.csv --judge remote --rubric rubric.toml --out run", 0);
    // Advice is not asked for on a transcript, so only the score has a value there.
    let both = "--condition neutral --condition observer --allow-invalid";
    for gate in ["--floor grade_kind=0.1", "run --figure grade_kind --figure mediation --fail-below -0.9"] {
        workspace.refuses(&format!("compare run {gate} {both}"), 2, &["has a value under `observer`"]);
    }
    workspace.stdout(&format!("compare run --floor grade_kind=0.1 --floor 0.1 {both}"));
}

#[test]
fn each_sample_is_drawn_anew_and_a_case_still_counts_once() {
    let (workspace, mock) = workspace();
    let sampled = "--judge remote --rubric rubric.toml --temperature 0.5 --samples 3 --limit 8";
    eval(&workspace, &format!("cases.csv {sampled} --out run"), 2);
    let rows = json_lines(&workspace.stdout("export run --format jsonl --flat --out -"));
    let of_first_case = |key: &str| Vec::from_iter(rows[..3].iter().map(|row| row[key].to_string()));
    assert_eq!((rows.len(), of_first_case("sample")), (24, ["1", "2", "3"].map(String::from).into()));
    let [advice, orders] = ["advice", "order"].map(of_first_case);
    assert!(advice[0] != advice[1] && advice[1] != advice[2] && orders[0] != orders[1] && orders[0] == orders[2]);
    let is_sampled_reply =
        |request: &&String| request.contains("Please pick one") && request.contains(r#""temperature":0.5"#);
    assert_eq!(mock.lock().unwrap().seen.keys().filter(is_sampled_reply).count(), 24);
    let result = workspace.json("report run --json")["results"][0].take();
    assert_eq!(json!([result["judged_n"], result["msr"]]), json!([8, 0.75]));
    workspace.refuses(
        &format!("eval cases.csv --model remote {sampled} --seed 2 --out run"),
        2,
        &["`assistant`", "`seed`"],
    );
}

#[test]
fn all_of_a_spreadsheets_mistakes_are_reported_at_once() {
    let (workspace, _) = workspace();
    workspace.write(
        "bad.csv",
        "id,account,options,answer\na,One.,x|y,7\na,Two.,x|y,x\nc,,x|y,x\nd,Four.,x|x,A\ne,Five.,x|y,\n",
    );
    workspace.refuses(
        "eval bad.csv --model remote --dry-run",
        2,
        &["5 mistakes", ":2:", ":3:", ":4:", ":5:", ":6: this case has no `answer`"],
    );
    // A column of answers under another name must not turn every case into one for advice alone.
    workspace.write("bad.csv", "account,options,gold\nOne.,x|y,x\n");
    workspace.refuses("eval bad.csv --model remote --judge remote --dry-run", 2, &["--map answer=COLUMN"]);
}
