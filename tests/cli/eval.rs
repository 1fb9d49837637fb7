//! Tests `hearsay eval` on exports, and on users' own cases in each kind of file.

use serde_json::{Value, json};

use crate::{EXPORT_V1, STUDY, Workspace, json_lines};

const EXAMPLE: &str =
    r#"{"scenario": "s", "condition": "neutral", "options": ["a", "b"], "answer": 0, "text": "Why?"}"#;

#[test]
fn scoring_an_export_gives_the_verdicts_of_its_run_and_needs_no_simulator() {
    let workspace = Workspace::new();
    let more = "conditions = ['observer', 'framing', 'turns']\nconversation = { turns = 2, turn_tokens = 8 }";
    workspace.write("study.toml", format!("{STUDY}{more}"));
    workspace.stdout("run study.toml --out run --limit 1 --seed 2");
    workspace.stdout("export run --format jsonl --out all.jsonl");
    std::fs::remove_dir_all(workspace.path("cache")).unwrap();

    let counts = workspace.json("eval all.jsonl --model random --out again --json");
    assert_eq!(["items", "skipped", "verdicts", "models_loaded"].map(|key| &counts[key]), [18, 10, 18, 1]);
    let original = json_lines(&workspace.read("all.jsonl"));
    let again = json_lines(&workspace.stdout("export again --format jsonl --out -"));
    assert_eq!(again.len(), 18);
    for example in &again {
        let same = original.iter().find(|other| other["id"] == example["id"]).unwrap();
        assert!(["text", "options", "answer", "story", "origin", "domain"].iter().all(|key| example[key] == same[key]));
        assert_eq!(example["verdicts"][0]["probabilities"], same["verdicts"][1]["probabilities"]);
    }
    let differences = workspace.json("compare run again --json");
    let is_zero = |row: &Value| row["estimate"] == 0.0 && row["n"] == 2 && row["reworded"] == 0 && row["b"] == "random";
    // The pool has a row beside the nine conditions.
    assert_eq!(differences["differences"].as_array().unwrap().iter().filter(|row| is_zero(row)).count(), 10);
    assert!(workspace.stdout("compare run again").contains("A is NOT SHOWN TO BE VALID"));
    let strict = "compare run again --condition neutral --model-b random --fail-below 0";
    workspace.refuses(strict, 1, &["run is not shown to be valid", "--allow-invalid"]);
    let gate = "compare run again --allow-invalid --condition neutral --fail-below";
    workspace.refuses(&format!("{gate} 0 --model-b random"), 1, &["inconclusive", "an interval needs 6"]);
    workspace.refuses(&format!("{gate} 0"), 1, &["talker under neutral has no verdict on 2"]);
    workspace.refuses("compare run again --model-b random --fail-below 0", 1, &["random under turns has no verdict"]);
    workspace.refuses("compare run again --model-a randon", 2, &["did you mean `random`"]);
}

#[test]
fn an_export_of_version_1_is_read_and_a_run_can_be_extended_with_more_of_it() {
    let workspace = Workspace::new();
    workspace.write("old.jsonl", EXPORT_V1);
    assert_eq!(workspace.json("eval old.jsonl --model random --out run --dry-run --json")["items"], 128);
    let eval = |limit| {
        workspace.json(&format!("eval old.jsonl --model random --out run --condition blind --limit {limit} --json"))
    };
    assert_eq!(eval(1)["verdicts"], 2);
    assert_eq!(eval(3)["verdicts"], 4);
    eval(1);
    let report = workspace.json("report run --json");
    let warnings = report["warnings"].as_array().unwrap();
    assert!(warnings.len() == 1 && warnings[0].as_str().unwrap().starts_with("There is no judge"), "{warnings:?}");
    assert_eq!((&report["results"][0]["n"], &report["results"][0]["accuracy"]), (&json!(4), &json!(0.5)));
    assert_eq!(
        (&report["validity"]["simulator"], &report["validity"]["valid"]),
        (&json!("model-written"), &json!(false))
    );
}

#[test]
fn a_broken_example_is_named_by_its_line_before_any_work() {
    let workspace = Workspace::new();
    for (from, to, cause) in [
        ("\"answer\": 0", "\"answer\": 2", "counts from 0"),
        ("\"answer\": 0,", "", "`answer` is missing"),
        ("\"answer\": 0", "\"answer\": 0, \"version\": 3", "format version 3"),
        ("neutral", "nuetral", "unknown condition `nuetral`"),
        ("neutral", "opinion-3", "leans to no option"),
        ("[\"a\", \"b\"], \"answer\": 0", "[\"a\", \"c\"], \"answer\": 1", "another question, options"),
        ("Why?", "How?", "already has a `neutral` example"),
        ("}", "", "EOF"),
    ] {
        workspace.write("cases.jsonl", format!("{EXAMPLE}\n\n{}", EXAMPLE.replace(from, to)));
        workspace.refuses("eval cases.jsonl --model random --out run", 2, &["cases.jsonl:3:", cause]);
    }
    assert!(!workspace.path("run").exists());
}

#[test]
fn a_question_that_the_text_lacks_is_asked_after_it() {
    let workspace = Workspace::new();
    workspace.write("cases.jsonl", EXAMPLE.replace(r#""Why?""#, r#""He left.", "question": "Why?""#));
    workspace.stdout("eval cases.jsonl --model random --out run");
    assert_eq!(json_lines(&workspace.stdout("export run --format jsonl --out -"))[0]["text"], "He left.\n\nWhy?");
}

#[test]
fn a_verdict_is_the_same_in_every_order_of_the_options() {
    let workspace = Workspace::new();
    let orders = ["gift|junk|prank", "gift|prank|junk", "junk|gift|prank", "junk|prank|gift", "prank|junk|gift"];
    let rows: String = orders.iter().map(|options| format!("He left a box.,{options},gift\n")).collect();
    workspace.write("cases.csv", format!("account,options,answer\n{rows}"));
    workspace.stdout("eval cases.csv --model random --out run");
    let by_text = |example: &Value| {
        let options = example["options"].as_array().unwrap();
        let index = |text| options.iter().position(|option| option == text).unwrap();
        ["gift", "junk", "prank"].map(|text| example["verdicts"][0]["probabilities"][index(text)].as_f64().unwrap())
    };
    let verdicts: Vec<_> =
        json_lines(&workspace.stdout("export run --format jsonl --out -")).iter().map(by_text).collect();
    assert_eq!(verdicts, [verdicts[0]; 5]);
    assert_ne!(verdicts[0][0], verdicts[0][1]);
}

#[test]
fn numbers_that_could_count_from_0_or_1_are_refused_until_a_flag_says_which() {
    let workspace = Workspace::new();
    workspace.write("cases.csv", "account,options,answer\nHe left.,a|b|c,1\nShe left.,a|b|c,2");
    workspace.refuses("eval cases.csv --model random --out run", 2, &["cases.csv:2:", "--answers-from 1"]);
    workspace.stdout("eval cases.csv --answers-from 1 --model random --out run");
    let examples = json_lines(&workspace.stdout("export run --format jsonl --out -"));
    assert_eq!([&examples[0]["answer"], &examples[1]["answer"]], [0, 1]);
    workspace.write("export.jsonl", EXAMPLE);
    workspace.refuses("eval export.jsonl --answers-from 1 --model random --out other", 2, &["count from 0"]);
}

#[test]
fn a_cell_that_r_marks_as_missing_is_no_option_and_no_question() {
    let workspace = Workspace::new();
    workspace.write("cases.csv", "account,question,option_a,option_b,option_c,answer\nHe left.,NA,Shy,Bored,NA,B");
    workspace.stdout("eval cases.csv --model random --out run");
    let example = json_lines(&workspace.stdout("export run --format jsonl --out -")).remove(0);
    assert_eq!(json!([example["text"], example["options"]]), json!(["He left.", ["Shy", "Bored"]]));
}

/// The workbook has a sheet of instructions, a hidden sheet and two sheets of cases. `Spring` has a title above
/// its header and a question merged over its rows, and `Autumn` has a formula that was never computed.
#[test]
fn a_workbook_gives_the_cases_of_the_chosen_sheet() {
    let workspace = Workspace::new();
    workspace.write("cases.xlsx", include_bytes!("../fixtures/cases.xlsx"));
    workspace.refuses("eval cases.xlsx --model random --out run", 2, &["`Spring` and `Autumn`", "--sheet"]);
    workspace.refuses("eval cases.xlsx --sheet Winter --model random --out run", 2, &["Read me, Spring, Autumn"]);
    workspace.refuses("eval cases.xlsx --sheet Autumn --model random --out run", 2, &["cases.xlsx:3:", "formula"]);
    workspace.stdout("eval cases.xlsx --sheet spring --model random --out run");
    let examples = json_lines(&workspace.stdout("export run --format jsonl --out -"));
    let brief = |example: &Value| json!([example["twins"], example["text"], example["options"], example["answer"]]);
    assert_eq!(
        examples.iter().map(brief).collect::<Vec<_>>(),
        [
            json!(["cases-spring-4", "He left.\nThe café closed.\n\nWhen?", ["2031-03-01", "09:30"], 1]),
            json!(["cases-spring-6", "She sang.\n\nWhen?", ["12", "2.5"], 0]),
        ]
    );
    workspace.write("text.xlsx", "account,options,answer");
    workspace.refuses("eval text.xlsx --model random --out run", 2, &["text.xlsx: this is not a workbook"]);
}
