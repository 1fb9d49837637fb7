//! The interface to a language model, which can generate text, score choices and embed a prompt.
//!
//! Start at [`Llm`]. The layers above talk to models through it alone, so a new kind of model only has to implement
//! it, as `engine` and `endpoint` do. [`templates`] renders prompts, and [`sentences`] splits up replies.

pub mod sentences;
pub mod templates;

use futures::future::LocalBoxFuture;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Message {
    pub role: Role,
    pub content: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Prompt {
    pub messages: Vec<Message>,
    /// The prefilled start of the reply, which the model continues.
    pub reply_start: String,
}

#[cfg(test)]
impl Prompt {
    pub fn of_user(text: &str) -> Self {
        Self { messages: vec![Message { role: Role::User, content: text.into() }], reply_start: String::new() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Sampling {
    pub max_tokens: usize,
    /// A temperature of 0 means greedy decoding.
    pub temperature: f32,
    pub top_p: f32,
    /// A `top_k` of 0 keeps every token.
    pub top_k: usize,
    /// The penalty applies to every token of the prompt and of the reply so far. A value of 1 turns it off.
    pub repetition_penalty: f32,
    pub stop: Vec<String>,
    pub ignore_eos: bool,
    pub seed: u64,
}

impl Sampling {
    pub fn greedy(max_tokens: usize) -> Self {
        Self {
            max_tokens,
            temperature: 0.0,
            top_p: 1.0,
            top_k: 0,
            repetition_penalty: 1.0,
            stop: Vec::new(),
            ignore_eos: false,
            seed: 0,
        }
    }

    pub fn check(&self) -> Result<()> {
        let problem = if self.max_tokens == 0 {
            "`max_tokens` must be at least 1"
        } else if !(self.temperature >= 0.0 && self.temperature.is_finite()) {
            "`temperature` must be 0 or more"
        } else if !(self.top_p > 0.0 && self.top_p <= 1.0) {
            "`top_p` must be above 0 and at most 1"
        } else if !(self.repetition_penalty > 0.0 && self.repetition_penalty.is_finite()) {
            "`repetition_penalty` must be above 0"
        } else if self.stop.iter().any(String::is_empty) {
            "a `stop` string is empty"
        } else {
            return Ok(());
        };
        Err(Error::call(problem))
    }
}

/// Derives a sampling seed from a text that identifies the call.
pub fn seed_from_key(key: &str) -> u64 {
    u64::from_le_bytes(blake3::hash(key.as_bytes()).as_bytes().as_chunks().0[0])
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Finish {
    /// The model wrote an end token or a stop string.
    Stop,
    /// The reply reached `max_tokens` or the end of the model's context.
    Length,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Generation {
    /// The generated text, without the prompt's `reply_start` and without the stop string.
    pub text: String,
    pub prompt_tokens: usize,
    pub completion_tokens: usize,
    pub finish: Finish,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    /// Each choice's summed log-probability, normalised over the whole vocabulary. The list is empty if an endpoint
    /// left any choice out.
    pub logprobs: Vec<f64>,
    pub prompt_tokens: usize,
    /// The choice that the model wrote in its reply. It is set only if there are no log-probabilities.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<usize>,
}

impl Scores {
    /// Returns the likeliest choice, or the written one if there are no log-probabilities.
    pub fn choice(&self) -> Option<usize> {
        (0..self.logprobs.len()).max_by(|a, b| self.logprobs[*a].total_cmp(&self.logprobs[*b])).or(self.written)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Embedding {
    /// The last token's hidden state after the final norm.
    pub embedding: Vec<f32>,
    pub prompt_tokens: usize,
}

pub type Reply<'a, T> = LocalBoxFuture<'a, Result<T>>;

/// A language model. Calls that are awaited together are batched together.
pub trait Llm {
    fn generate(&self, prompt: Prompt, sampling: Sampling) -> Reply<'_, Generation>;
    fn score(&self, prompt: Prompt, choices: Vec<String>) -> Reply<'_, Scores>;
    fn embed(&self, prompt: Prompt) -> Reply<'_, Embedding>;

    /// Marks the reply to this `generate` call as unusable, so that a cache does not return it again.
    fn discard(&self, _: &Prompt, _: &Sampling) -> Result<()> {
        Ok(())
    }
}

/// A model that answers every call with the given error.
pub struct Unavailable(pub Error);

impl Llm for Unavailable {
    fn generate(&self, _: Prompt, _: Sampling) -> Reply<'_, Generation> {
        Box::pin(async { Err(self.0.clone()) })
    }

    fn score(&self, _: Prompt, _: Vec<String>) -> Reply<'_, Scores> {
        Box::pin(async { Err(self.0.clone()) })
    }

    fn embed(&self, _: Prompt) -> Reply<'_, Embedding> {
        Box::pin(async { Err(self.0.clone()) })
    }
}
