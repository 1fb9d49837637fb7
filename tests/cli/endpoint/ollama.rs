//! A mock of what Ollama does to a prompt before its model reads it.

use serde_json::{Value, json};

use super::servers::{Thoughts, generate, is_prefilled};
use super::{accuracy, text_reply, workspace_serving};

const EVAL: &str = "eval cases.csv --model remote --out run";

#[derive(Clone, Copy, Debug, Default)]
pub struct Ollama {
    /// Whether the template ends an assistant's last message and opens a new turn, as those of Gemma 4 and GLM-4.7 do.
    closes_prefill: bool,
    /// Whether this is an older version, which answers a request to render like any other.
    ignores_render_only: bool,
    /// The context length, in words.
    context: Option<usize>,
}

pub fn is_render_only(request: &Value) -> bool {
    request["_debug_render_only"] == true
}

impl Ollama {
    pub fn serve(self, request: &Value) -> (u16, Value) {
        let mut request = request.clone();
        let is_too_long = |request: &Value| {
            self.context.is_some_and(|context| self.render(request).split_whitespace().count() > context)
        };
        while is_too_long(&request) && request["messages"].get(1).is_some() {
            request["messages"].as_array_mut().unwrap().remove(0);
        }
        if is_render_only(&request) && !self.ignores_render_only {
            let choice = json!({"message": {"role": "", "content": ""}, "finish_reason": null});
            (200, json!({"choices": [choice], "_debug_info": {"rendered_template": self.render(&request)}}))
        } else if self.closes_prefill && is_prefilled(&request) {
            // The model starts a sentence, whose first word is no label.
            let listed = json!([{"token": " A", "logprob": -0.1}, {"token": " B", "logprob": -3.0}]);
            let (status, mut body) = text_reply(" A friend");
            body["choices"][0]["logprobs"] = json!({"content": [{"token": " A", "top_logprobs": listed}]});
            (status, body)
        } else {
            generate(&request, Thoughts::Absent)
        }
    }

    fn render(self, request: &Value) -> String {
        let turn = |message: &Value| format!("<turn>{}", message["content"].as_str().unwrap());
        let turns: String = request["messages"].as_array().unwrap().iter().map(turn).collect();
        if is_prefilled(request) && !self.closes_prefill { turns } else { format!("{turns}<turn>") }
    }
}

#[test]
fn a_reply_is_started_only_where_the_template_is_seen_to_continue_it() {
    let closing = Ollama { closes_prefill: true, ..Ollama::default() };
    for (ollama, prefilled_requests) in
        [(Ollama::default(), 4), (closing, 0), (Ollama { ignores_render_only: true, ..closing }, 0)]
    {
        let (workspace, mock) = workspace_serving("ollama", "", move |request| ollama.serve(request));
        workspace.stdout(EVAL);
        let seen = mock.lock().unwrap().seen.clone();
        let sent = seen.keys().map(|request| serde_json::from_str::<Value>(request).unwrap());
        assert_eq!(
            sent.filter(|request| is_prefilled(request) && !is_render_only(request)).count(),
            prefilled_requests
        );
        assert_eq!(accuracy(&workspace, "run"), 1.0, "{ollama:?}");
    }
}

#[test]
fn a_prompt_that_would_be_cut_fails_and_is_not_a_wrong_answer() {
    let ollama = Ollama { context: Some(600), ..Ollama::default() };
    let (workspace, _) = workspace_serving("ollama", "", move |request| ollama.serve(request));
    workspace.write(
        "cases.csv",
        format!("account,options,answer\nShort.,RIGHT|other,A\n{},RIGHT|other,A", "So on. ".repeat(100)),
    );
    workspace.refuses(EVAL, 1, &["does not fit", "OLLAMA_CONTEXT_LENGTH"]);
    let result = workspace.json("report run --json")["results"][0].take();
    assert_eq!(json!([result["n"], result["accuracy"], result["failed"]]), json!([1, 1.0, 1]));
}
