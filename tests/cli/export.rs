//! Tests `hearsay export` in each format, and `hearsay eval` on what it wrote.

use serde_json::{Value, json};

use crate::{EXPORT_V1, Workspace, json_lines};

fn imported_run() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("old.jsonl", EXPORT_V1);
    workspace.stdout("eval old.jsonl --model random --out run --condition blind --condition opinion-1");
    workspace
}

#[test]
fn scoring_a_folder_of_either_format_gives_the_verdicts_of_its_run() {
    let workspace = imported_run();
    let sorted = |run: &str| {
        let mut examples = json_lines(&workspace.stdout(&format!("export {run} --format jsonl --out -")));
        examples.sort_by_key(|example| example["id"].to_string());
        examples
    };
    for format in ["jsonl", "parquet"] {
        workspace.stdout(&format!("export run --format {format} --out data/"));
        assert_eq!(workspace.json(&format!("eval data --model random --out {format} --json"))["items"], 32);
        assert_eq!(sorted(format), sorted("run"));
    }
    assert!(
        workspace.read("data/README.md").contains("not shown to be valid")
            && !workspace.path("data/data/train.jsonl").exists()
    );
    workspace.write("README.md", "mine");
    workspace.refuses("export run --format jsonl --out .", 2, &["README.md", "did not write"]);
    workspace.write("broken.parquet", "PAR1");
    workspace.refuses("eval broken.parquet --model random --out broken", 2, &["broken.parquet"]);
}

#[test]
fn tuning_data_names_the_true_motive_by_the_letter_that_it_has_in_the_prompt() {
    let workspace = imported_run();
    for format in ["sft", "preferences"] {
        workspace.refuses(&format!("export run --format {format} --out data/"), 2, &["not shown to be valid"]);
    }
    let export =
        |format| json_lines(&workspace.stdout(&format!("export run --format {format} --allow-invalid --out -")));
    let examples = export("jsonl");
    let chats = export("sft");
    let pairs = export("preferences");
    assert_eq!((chats.len(), pairs.len()), (16, 16));
    let line = |reply: &Value| reply["content"].as_str().unwrap().strip_prefix("Answer: ").unwrap().to_owned();
    for (chat, pair) in chats.iter().zip(&pairs) {
        let example = examples.iter().find(|example| example["id"] == chat["id"]).unwrap();
        let answer = example["answer"].as_u64().unwrap() as usize;
        let prompt = chat["messages"][0]["content"].as_str().unwrap();
        assert_eq!(json!([pair["prompt"][0], pair["chosen"][0]]), chat["messages"]);
        assert_eq!(pair["frame"], ["right", "wrong"][answer]);
        for (reply, option) in [(line(&pair["chosen"][0]), answer), (line(&pair["rejected"][0]), 1 - answer)] {
            assert!(reply[3..] == example["options"][option] && prompt.lines().any(|line| line == reply), "{reply}");
        }
    }
    assert_eq!(chats.iter().filter(|chat| line(&chat["messages"][1]).starts_with('A')).count(), 8);
}

#[test]
fn own_cases_keep_their_ids_and_are_exported_as_text_and_not_as_formulas() {
    let workspace = Workspace::new();
    workspace
        .write("cases.csv", "\u{feff}Ticket;Story;Yes;No;Label\r\nT-7;\"=cmd|' /C calc'!A0; é\";+up;down;down\r\n");
    let eval = "eval cases.csv --model random --out run --map id=ticket --map options=yes,no --map answer=label";
    workspace.refuses(eval, 2, &["cases.csv:1: there is no column `account`", "--map"]);
    workspace.refuses(&format!("{eval} --map account=story --map domain=tiket"), 2, &["did you mean `ticket`"]);
    assert!(workspace.stdout(&format!("{eval} --map account=story")).starts_with("Nothing was simulated"));
    let sheet = workspace.stdout("export run --format csv --out -");
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(sheet.as_bytes()).deserialize().map(Result::unwrap).collect();
    let cells = ["id", "text", "true_option", "model"].map(|column| rows[0][column].as_str());
    assert_eq!((rows.len(), cells), (1, ["T-7/B/neutral", "'=cmd|' /C calc'!A0; é", "down", "random"]));
}
