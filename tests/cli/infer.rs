//! Tests `hearsay infer`: identical output under any batching, requests that fail, and the call cache.

use serde_json::{Value, json};

use crate::{Workspace, json_lines};

fn request(id: usize) -> String {
    let messages = json!([{"role": "user", "content": format!("{} Number {id}.", "Shared words. ".repeat(id % 5))}]);
    match id % 3 {
        0 => json!({"id": id, "messages": messages, "choices": ["A", "or B"]}),
        1 => json!({"id": id, "messages": messages, "max_tokens": 70}),
        _ => json!({"id": id, "messages": messages, "max_tokens": 70, "temperature": 1.0, "top_k": 40, "seed": id}),
    }
    .to_string()
}

#[test]
fn output_is_byte_identical_at_any_batch_size_in_any_order_and_under_preemption() {
    let workspace = Workspace::new();
    workspace.write("forward.jsonl", (0..40).map(request).collect::<Vec<_>>().join("\n"));
    workspace.write("backward.jsonl", (0..40).rev().map(request).collect::<Vec<_>>().join("\n"));
    let infer = |arguments: &str| workspace.stdout(&format!("infer {arguments} --model random --no-cache"));

    let alone = infer("forward.jsonl --max-batch 1");
    assert_eq!(json_lines(&alone).iter().map(|line| line["id"].clone()).collect::<Vec<_>>(), Vec::from_iter(0..40));
    assert_eq!(infer("forward.jsonl --max-batch 32"), alone);
    assert!(infer("backward.jsonl --max-batch 32").lines().rev().eq(alone.lines()));
    assert_eq!(infer("forward.jsonl --max-batch 32 --kv-tokens 400 --stats stats.json"), alone);
    let stats: Value = serde_json::from_str(&workspace.read("stats.json")).unwrap();
    assert!(stats["preemptions"].as_u64().unwrap() > 0, "{stats}");
    assert!(!workspace.path("cache").exists());
}

#[test]
fn a_request_that_cannot_be_served_gets_an_error_and_the_rest_go_on() {
    let workspace = Workspace::new();
    let ask = |id: &str, content: &str| json!({"id": id, "messages": [{"role": "user", "content": content}]});
    let lines = [
        ask("long", &"a".repeat(9000)).to_string(),
        "{not json".into(),
        r#"{"id": "typo", "messages": [], "max_token": 3}"#.into(),
        ask("fine", "Hello").to_string(),
    ];
    workspace.write("in.jsonl", lines.join("\n"));
    workspace.refuses("infer in.jsonl --model talker --stats ./in.jsonl", 2, &["file of requests"]);
    let output = workspace.hearsay("infer in.jsonl --model talker");
    let replies = json_lines(&output.stdout);
    assert_eq!(output.code, 2);
    assert_eq!(
        replies[0],
        json!({"id": "long", "error": "the prompt has 9018 tokens, but the model's context holds 8192"})
    );
    assert!(replies[1]["error"].is_string() && output.stderr.contains("in.jsonl:2: "), "{}", output.stderr);
    assert!(replies[2]["error"].as_str().unwrap().contains("max_token"));
    let fine = json!({"id": "fine", "text": "Hi.", "prompt_tokens": 23, "completion_tokens": 4, "finish": "stop"});
    assert_eq!(replies[3], fine);
}

#[test]
fn the_cache_serves_a_copy_of_a_model_but_not_changed_weights_or_another_precision() {
    let workspace = Workspace::new();
    workspace.write("in.jsonl", request(0));
    let computed = |arguments: &str| {
        workspace.stdout(&format!("infer in.jsonl --stats stats.json --model {arguments}"));
        serde_json::from_str::<Value>(&workspace.read("stats.json")).unwrap()["calls"]["computed"] == 1
    };
    assert!(computed("random"));
    crate::TinyModel::default().write(&workspace.path("copy"));
    assert!(!computed("copy"));
    assert!(computed("copy --precision f32"));
    std::fs::copy(workspace.path("talker/model.safetensors"), workspace.path("copy/model.safetensors")).unwrap();
    assert!(computed("copy"));
}
