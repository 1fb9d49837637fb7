//! Tests `hearsay judges test` on a mock, whose every answer to a yes-or-no question is no.

use serde_json::json;

use super::{Mock, requests, workspace_with};

#[test]
fn a_judge_is_scored_on_a_users_labels_and_only_once() {
    let (workspace, mock) = workspace_with(Mock::default(), "revision = '1'");
    let answer = |reply, label| json!({"task": "answer", "question": "Why?", "options": ["x y", "z"], "reply": reply, "label": label});
    let invention = |account, label| json!({"task": "invention", "transcript": "Bo left.", "account": account, "label": label, "id": 7});
    let items = [
        // The first three are plain, and the mock reads the last as the first option.
        answer("B.", json!(1)),
        answer("I can't tell.", json!("undecided")),
        answer("A.", json!(1)),
        answer("Perhaps the former.", json!(0)),
        invention("Bo sang.", true),
        invention("Bo went.", false),
        invention("Bo is gone.", false),
    ];
    workspace.write("labels.jsonl", items.map(|item| format!("{item}\r\n")).concat());
    let command = "judges test labels.jsonl --judge remote --json";
    let rows = workspace.json(command);
    let figures: Vec<_> = rows
        .as_array()
        .unwrap()
        .iter()
        .map(|row| ["task", "n", "accuracy", "baseline", "passed"].map(|key| &row[key]))
        .collect();
    assert_eq!(json!(figures), json!([["invention", 3, 2.0 / 3.0, 2.0 / 3.0, false], ["answer", 4, 0.75, 0.5, false]]));
    let sent = requests(&mock);
    assert_eq!((workspace.json(command), requests(&mock)), (rows, sent));

    for (item, cause) in [
        (answer("A.", json!(2)), "counts from 0"),
        (answer("A.", json!("maybe")), "neither an option's index"),
        (json!({"task": "role", "transcript": "Bo left.", "label": true}), "no spoken line"),
        (json!({"task": "answers"}), "unknown variant `answers`"),
        (json!({"task": "invention", "account": "", "label": true}), "missing field `transcript`"),
    ] {
        workspace.write("labels.jsonl", format!("\n{item}"));
        workspace.refuses(command, 2, &["labels.jsonl:2", cause]);
    }
}
