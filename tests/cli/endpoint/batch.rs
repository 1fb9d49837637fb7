//! Serves every role through batch files, which the mock's `completion` answers.

use serde_json::{Value, json};

use super::{Mock, completion, workspace_with};
use crate::{Workspace, json_lines};

const BATCH: &str = "version = 1\n[[models]]\nname = 'remote'\nendpoint = { batch = 'jobs', server = 'vllm' }";

/// A workspace whose model `remote` is served through the folder `jobs`.
fn workspace() -> Workspace {
    let (workspace, _) = workspace_with(Mock::default(), "");
    workspace.write("models.toml", BATCH);
    workspace
}

/// Writes a file of results, in the reverse order of the requests. Returns the number of requests.
fn answer(workspace: &Workspace, name: &str, result: impl Fn(&Value) -> Value) -> usize {
    let requests = json_lines(&workspace.read("jobs/requests-1.jsonl"));
    let line = |request: &Value| {
        assert_eq!((&request["method"], &request["url"]), (&json!("POST"), &json!("/v1/chat/completions")));
        let mut line = result(&request["body"]);
        line["custom_id"] = request["custom_id"].clone();
        format!("{line}\n")
    };
    workspace.write(&format!("jobs/results/{name}.jsonl"), requests.iter().rev().map(line).collect::<String>());
    requests.len()
}

fn served(body: &Value) -> Value {
    json!({"response": {"status_code": 200, "body": completion(body, true)}, "error": null})
}

#[test]
fn a_study_through_batch_files_equals_the_same_study_through_a_server() {
    let (live, _) = workspace_with(Mock::default(), "");
    let batched = workspace();
    for workspace in [&live, &batched] {
        let more = "conditions = ['witnessed', 'framing', 'turns']\nconversation.turns = 2\nsimulation = { cues = false, scene_turns = 2 }";
        workspace.write("study.toml", workspace.read("study.toml") + more);
    }
    let command = "run study.toml --out run --limit 1 --json";
    live.stdout(command);
    let mut rounds = 0;
    loop {
        let output = batched.hearsay(command);
        if output.code == 0 {
            break;
        }
        assert!(output.code == 1 && output.stderr.contains("waiting for their batch results"), "{}", output.stderr);
        let counts: Value = serde_json::from_str(&output.stdout).unwrap();
        rounds += 1;
        assert_eq!(
            (&counts["failed"], &counts["waiting"]),
            (&json!(0), &json!(answer(&batched, &rounds.to_string(), served)))
        );
        assert!(rounds < 40);
    }
    assert!(!batched.path("jobs/requests-1.jsonl").exists());
    let export = "export run --format jsonl --out -";
    assert_eq!(batched.stdout(export), live.stdout(export));
}

#[test]
fn an_expired_request_is_asked_again_and_a_refused_one_fails() {
    let workspace = workspace();
    let command = "eval cases.csv --model remote --out run";
    workspace.refuses(command, 1, &["13 in", "jobs"]);
    answer(
        &workspace,
        "expired",
        |_| json!({"response": null, "error": {"code": "batch_expired", "message": "Too late."}}),
    );
    workspace.refuses(command, 1, &["13 in"]);
    answer(&workspace, "second", |body| {
        let refusal = json!({"response": {"status_code": 400, "body": {"error": {"message": "Too long."}}}});
        if body.to_string().contains("*z*") { refusal } else { served(body) }
    });
    workspace.refuses(command, 1, &["some work failed", "Too long."]);
    let row = &workspace.json("report run --json")["results"][0];
    assert_eq!((&row["n"], &row["failed"]), (&json!(3), &json!(1)));
}

#[test]
fn an_empty_turn_is_sampled_again_an_aborted_one_is_asked_again_and_an_unknown_model_is_named() {
    let reply = |finish| json!({"choices": [{"message": {"content": ""}, "finish_reason": finish}]});
    let unknown = json!({"error": {"message": "No such model."}});
    for (status, body, message, is_same) in [
        (200, reply("stop"), "waiting", Some(false)),
        (200, reply("abort"), "waiting", Some(true)),
        (404, unknown, "No such model.", None),
    ] {
        let workspace = workspace();
        let command = "run study.toml --out run --limit 1";
        let requests = || std::fs::read(workspace.path("jobs/requests-1.jsonl")).ok();
        workspace.hearsay(command);
        let first = json_lines(&workspace.read("jobs/requests-1.jsonl"));
        let is_turn = |request: &Value| request.to_string().contains("Your turn");
        let id = first.iter().find(|request| is_turn(request)).unwrap()["custom_id"].clone();
        let result = json!({"custom_id": id, "response": {"status_code": status, "body": body}});
        workspace.write("jobs/results/out.jsonl", result.to_string());
        let output = workspace.hearsay(command);
        let said = output.stderr + &workspace.stdout("show run the-pitch");
        assert!(said.contains(message), "{said}");
        let again = json_lines(&String::from_utf8(requests().unwrap_or_default()).unwrap());
        assert_eq!(again.iter().find(|request| is_turn(request)).map(|request| request["custom_id"] == id), is_same);
    }
}

#[test]
fn a_file_that_holds_no_results_is_refused_at_its_line_before_any_work() {
    let workspace = workspace();
    let command = "eval cases.csv --model remote --out run";
    workspace.hearsay(command);
    let requests = workspace.read("jobs/requests-1.jsonl");
    for (text, cause) in [(requests.as_str(), "so it is not a result"), ("{\"custom_id\": \"a\", \"resp", "cut short")]
    {
        workspace.write("jobs/results/out.jsonl", text);
        workspace.refuses(command, 2, &["out.jsonl:1", cause]);
        assert_eq!(workspace.read("jobs/requests-1.jsonl"), requests);
    }
}
