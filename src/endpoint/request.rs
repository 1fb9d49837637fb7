//! Builds the JSON body of a request, with the fields that each kind of server takes.

use serde_json::{Map, Value, json};

use super::adjustments::Adjustments;
use crate::error::{Error, Result};
use crate::llm::{Message, Prompt, Role, Sampling};
use crate::models::{Dialect, EndpointSettings};

/// vLLM takes no more stop strings than this. The others are applied when the reply is read.
const MAX_STOPS: usize = 4;

/// The names under which chat templates take their switch for thinking.
const THINKING_VARIABLES: [&str; 2] = ["enable_thinking", "thinking"];

pub struct Request<'a> {
    pub prompt: &'a Prompt,
    pub sampling: Sampling,
    pub wants_logprobs: bool,
    /// Whether the user gave the model a thinking budget.
    pub wants_thinking: bool,
    /// Whether the server continues the reply's start and applies the stop strings. Otherwise the model is asked to
    /// write the start, and the stop strings are applied when the reply is read, so that neither falls inside its
    /// thoughts.
    pub is_continued: bool,
    /// Whether Ollama is asked for the rendered prompt instead of a reply.
    pub is_render_only: bool,
}

/// What the user's `extra` fields say about thinking.
#[derive(Clone, Copy, PartialEq)]
pub enum ThinkingSwitch {
    On,
    Off,
    Unset,
}

impl ThinkingSwitch {
    pub fn read(extra: &Map<String, Value>) -> Self {
        let in_template =
            THINKING_VARIABLES.iter().find_map(|name| extra.get("chat_template_kwargs")?[*name].as_bool());
        match in_template.or_else(|| extra.get("reasoning_effort").map(|effort| effort != "none")) {
            Some(true) => Self::On,
            Some(false) => Self::Off,
            None => Self::Unset,
        }
    }
}

impl<'a> Request<'a> {
    pub fn to_render(prompt: &'a Prompt, is_continued: bool, wants_thinking: bool) -> Self {
        let sampling = Sampling::greedy(1);
        Self { prompt, sampling, wants_logprobs: false, wants_thinking, is_continued, is_render_only: true }
    }

    pub fn is_prefilled(&self) -> bool {
        self.is_continued && !self.prompt.reply_start.is_empty()
    }

    pub fn body(&self, settings: &EndpointSettings, adjustments: &Adjustments) -> Result<Value> {
        let sampling = &self.sampling;
        let mut body = json!({
            "model": settings.model,
            "messages": self.messages(),
            "max_tokens": sampling.max_tokens,
            "temperature": shortest_decimal(sampling.temperature),
            // Every server accepts a seed that fits in an i32.
            "seed": sampling.seed % i32::MAX as u64,
        });
        if sampling.top_p < 1.0 || settings.server != Dialect::Openai {
            body["top_p"] = json!(shortest_decimal(sampling.top_p));
        }
        if settings.server != Dialect::Openai {
            // If a request leaves these out, the server takes them from the model's settings.
            body["presence_penalty"] = json!(0);
            body["frequency_penalty"] = json!(0);
        }
        if self.is_render_only {
            body["_debug_render_only"] = json!(true);
        }
        if self.is_continued && !sampling.stop.is_empty() {
            body["stop"] = json!(sampling.stop[..sampling.stop.len().min(MAX_STOPS)]);
        }
        if self.wants_logprobs {
            body["logprobs"] = json!(true);
            body["top_logprobs"] = json!(settings.top_logprobs);
        }
        let sets_thinking = ThinkingSwitch::read(&settings.extra) == ThinkingSwitch::Unset;
        match settings.server {
            Dialect::Openai | Dialect::Ollama
                if sampling.top_k > 0 || sampling.repetition_penalty != 1.0 || sampling.ignore_eos =>
            {
                return Err(Error::call("this server has no `top_k`, `repetition_penalty` or `ignore_eos`"));
            }
            // Ollama thinks unless it is told not to.
            Dialect::Ollama if sets_thinking && !self.wants_thinking => body["reasoning_effort"] = json!("none"),
            Dialect::Openai | Dialect::Ollama => {}
            server => self.add_engine_fields(&mut body, server, sets_thinking),
        }
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|name, _| !settings.omit.contains(name));
            adjustments.apply(fields);
            for (name, value) in &settings.extra {
                match (fields.get_mut(name), value) {
                    (Some(Value::Object(ours)), Value::Object(theirs)) => ours.extend(theirs.clone()),
                    _ => {
                        fields.insert(name.clone(), value.clone());
                    }
                }
            }
        }
        Ok(body)
    }

    /// Adds the fields of vLLM, SGLang and llama-server. Every sampling setting is sent, because these servers fill in
    /// a missing one from their defaults or the model's.
    fn add_engine_fields(&self, body: &mut Value, server: Dialect, sets_thinking: bool) {
        let sampling = &self.sampling;
        let is_llama = server == Dialect::LlamaServer;
        let no_top_k = if is_llama { 0 } else { -1 };
        body[if is_llama { "repeat_penalty" } else { "repetition_penalty" }] =
            json!(shortest_decimal(sampling.repetition_penalty));
        body["top_k"] = if sampling.top_k == 0 { json!(no_top_k) } else { json!(sampling.top_k) };
        body["min_p"] = json!(0);
        body["ignore_eos"] = json!(sampling.ignore_eos);
        if sets_thinking {
            body["chat_template_kwargs"] =
                THINKING_VARIABLES.map(|name| (name, self.wants_thinking)).into_iter().collect();
        }
        if self.is_prefilled() {
            body["continue_final_message"] = json!(true);
            body["add_generation_prompt"] = json!(false);
        }
        if !self.is_continued && !is_llama {
            // Some families mark their thoughts with special tokens.
            body["skip_special_tokens"] = json!(false);
        }
        if !self.is_continued && server == Dialect::Vllm {
            // vLLM would put spaces inside a marker of several tokens.
            body["spaces_between_special_tokens"] = json!(false);
        }
    }

    fn messages(&self) -> Vec<Message> {
        let start = &self.prompt.reply_start;
        let mut messages = self.prompt.messages.clone();
        match messages.last_mut() {
            _ if start.is_empty() => {}
            Some(last) if !self.is_continued => {
                last.content += &format!("\nBegin your reply with exactly this: {start}")
            }
            _ => messages.push(Message { role: Role::Assistant, content: start.clone() }),
        }
        messages
    }
}

/// Widens an f32 by way of its shortest decimal form. Otherwise 0.9 would be sent as 0.8999999761581421.
fn shortest_decimal(number: f32) -> f64 {
    number.to_string().parse().unwrap_or(number.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(settings: &EndpointSettings) -> Value {
        let request = Request {
            prompt: &Prompt { reply_start: "Answer:".into(), ..Prompt::of_user("Why?") },
            sampling: Sampling { top_p: 0.9, stop: vec!["\n".into()], ..Sampling::greedy(2) },
            wants_logprobs: true,
            wants_thinking: false,
            is_continued: settings.server != Dialect::Openai,
            is_render_only: false,
        };
        request.body(settings, &Adjustments::default()).unwrap()
    }

    #[test]
    fn each_server_is_told_how_to_start_the_reply_in_its_own_way() {
        let to = |server| sent(&EndpointSettings { server, ..EndpointSettings::default() });
        let vllm = to(Dialect::Vllm);
        let ollama = to(Dialect::Ollama);
        assert_eq!(vllm["messages"][1], json!({"role": "assistant", "content": "Answer:"}));
        assert_eq!(
            json!([vllm["continue_final_message"], vllm["add_generation_prompt"], vllm["top_k"], vllm["stop"]]),
            json!([true, false, -1, ["\n"]])
        );
        assert!(ollama["messages"] == vllm["messages"] && ollama.get("top_k").is_none());

        let extra = json!({"max_completion_tokens": 9}).as_object().cloned().unwrap();
        let omit = vec!["max_tokens".into(), "seed".into()];
        let expected = json!({
            "model": "m", "messages": [{"role": "user", "content": "Why?\nBegin your reply with exactly this: Answer:"}],
            "temperature": 0.0, "top_p": 0.9, "logprobs": true, "top_logprobs": 20, "max_completion_tokens": 9,
        });
        assert_eq!(sent(&EndpointSettings { model: "m".into(), extra, omit, ..EndpointSettings::default() }), expected);
    }

    #[test]
    fn the_users_template_arguments_join_the_switch_for_thinking_or_replace_it() {
        let arguments = |theirs: Value| {
            let extra = Map::from_iter([("chat_template_kwargs".into(), theirs)]);
            sent(&EndpointSettings { server: Dialect::Sglang, extra, ..Default::default() })["chat_template_kwargs"]
                .take()
        };
        assert_eq!(arguments(json!({"x": 1})), json!({"enable_thinking": false, "thinking": false, "x": 1}));
        assert_eq!(arguments(json!({"thinking": true})), json!({"thinking": true}));
    }
}
