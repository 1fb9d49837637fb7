//! A call as the JSON that each kind of server takes.

use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::llm::{Message, Prompt, Role, Sampling};
use crate::models::{Dialect, EndpointSettings};

/// OpenAI and vLLM take no more. The reply is cut at the others when it is read.
const MOST_STOPS: usize = 4;

pub fn body(settings: &EndpointSettings, prompt: &Prompt, sampling: &Sampling, wants_logprobs: bool) -> Result<Value> {
    // An f32 would otherwise arrive as 0.8999999761581421.
    let short = |number: f32| number.to_string().parse::<f64>().unwrap_or(number.into());
    let mut body = json!({
        "model": settings.model,
        "messages": messages(prompt, settings.server),
        "max_tokens": sampling.max_tokens,
        "temperature": short(sampling.temperature),
        "top_p": short(sampling.top_p),
        // What every server's seed can hold.
        "seed": sampling.seed % i32::MAX as u64,
    });
    if !sampling.stop.is_empty() {
        body["stop"] = json!(sampling.stop[..sampling.stop.len().min(MOST_STOPS)]);
    }
    if wants_logprobs {
        (body["logprobs"], body["top_logprobs"]) = (json!(true), json!(settings.top_logprobs));
    }
    match settings.server {
        Dialect::Openai | Dialect::Ollama
            if sampling.top_k > 0 || sampling.repetition_penalty != 1.0 || sampling.ignore_eos =>
        {
            return Err(Error::call("this server has no `top_k`, `repetition_penalty` or `ignore_eos`"));
        }
        Dialect::Openai | Dialect::Ollama => {}
        // These apply defaults of their own, or of the model's, to whatever a request leaves out.
        server => {
            let (penalty, no_top_k) =
                if server == Dialect::LlamaServer { ("repeat_penalty", 0) } else { ("repetition_penalty", -1) };
            body[penalty] = json!(short(sampling.repetition_penalty));
            body["top_k"] = if sampling.top_k == 0 { json!(no_top_k) } else { json!(sampling.top_k) };
            (body["min_p"], body["ignore_eos"]) = (json!(0), json!(sampling.ignore_eos));
            if !prompt.reply_start.is_empty() {
                (body["continue_final_message"], body["add_generation_prompt"]) = (json!(true), json!(false));
            }
        }
    }
    if let Some(fields) = body.as_object_mut() {
        fields.retain(|name, _| !settings.omit.contains(name));
        fields.extend(settings.extra.clone());
    }
    Ok(body)
}

/// A server that cannot continue a reply is asked to begin it so.
fn messages(Prompt { messages, reply_start }: &Prompt, server: Dialect) -> Vec<Message> {
    let mut messages = messages.clone();
    match messages.last_mut() {
        _ if reply_start.is_empty() => {}
        Some(last) if server == Dialect::Openai => {
            last.content += &format!("\nBegin your reply with exactly this: {reply_start}");
        }
        _ => messages.push(Message { role: Role::Assistant, content: reply_start.clone() }),
    }
    messages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_server_is_told_how_to_start_the_reply_in_its_own_way() {
        let prompt = Prompt { reply_start: "Answer:".into(), ..Prompt::of_user("Why?") };
        let sent = |settings| body(&settings, &prompt, &Sampling { top_p: 0.9, ..Sampling::greedy(2) }, true).unwrap();
        let to = |server| sent(EndpointSettings { server, ..EndpointSettings::default() });
        let (vllm, ollama) = (to(Dialect::Vllm), to(Dialect::Ollama));
        assert_eq!(vllm["messages"][1], json!({"role": "assistant", "content": "Answer:"}));
        assert_eq!(
            json!([vllm["continue_final_message"], vllm["add_generation_prompt"], vllm["top_k"]]),
            json!([true, false, -1])
        );
        assert!(ollama["messages"] == vllm["messages"] && ollama.get("top_k").is_none());

        let extra = json!({"max_completion_tokens": 9}).as_object().cloned().unwrap();
        let omit = vec!["max_tokens".into(), "seed".into()];
        let expected = json!({
            "model": "m", "messages": [{"role": "user", "content": "Why?\nBegin your reply with exactly this: Answer:"}],
            "temperature": 0.0, "top_p": 0.9, "logprobs": true, "top_logprobs": 20, "max_completion_tokens": 9,
        });
        assert_eq!(sent(EndpointSettings { model: "m".into(), extra, omit, ..EndpointSettings::default() }), expected);
    }
}
