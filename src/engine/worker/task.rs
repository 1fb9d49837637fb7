//! What a sequence does with each of its outputs: sample a token, read likelihoods, or keep the
//! state. Each task sends its result to the caller when the sequence ends.

use std::sync::Arc;

use futures::channel::oneshot::Sender;

use crate::engine::backend::output::{Output, OutputRequest};
use crate::error::{Error, Result};
use crate::llm::{Finish, Generation, Sampling};
use crate::models::Chat;

/// What the worker keeps with each sequence. It hides the result type of an [`OutputHandler`].
pub trait Task: Send {
    /// What the task wants from the output at `position` of `tokens`.
    fn request<'a>(&'a self, tokens: &'a [u32], position: usize) -> OutputRequest<'a>;
    /// Receives one output. Pushing onto `tokens` keeps the sequence going.
    fn on_output(&mut self, output: Output, tokens: &mut Vec<u32>);
    /// Sends the result to the caller.
    fn finish(self: Box<Self>, tokens: &[u32]);
}

/// The part of a task that differs between kinds of call.
pub trait OutputHandler: Send {
    type Result: Send;

    fn request<'a>(&'a self, tokens: &'a [u32], position: usize) -> OutputRequest<'a>;
    /// Receives one output, which is of the kind that `request` asked for.
    fn on_output(&mut self, output: Output, tokens: &mut Vec<u32>) -> Result<()>;
    fn result(self, tokens: &[u32]) -> Result<Self::Result>;
}

/// Makes a task that sends the handler's result, or its first error, to `reply`.
pub fn task<R: OutputHandler + 'static>(handler: R, reply: Sender<Result<R::Result>>) -> Box<dyn Task> {
    Box::new(TaskWithReply { handler: Ok(handler), reply })
}

struct TaskWithReply<R: OutputHandler> {
    handler: Result<R>,
    reply: Sender<Result<R::Result>>,
}

impl<R: OutputHandler> Task for TaskWithReply<R> {
    fn request<'a>(&'a self, tokens: &'a [u32], position: usize) -> OutputRequest<'a> {
        self.handler.as_ref().map_or(OutputRequest::Logprobs(&[]), |handler| handler.request(tokens, position))
    }

    fn on_output(&mut self, output: Output, tokens: &mut Vec<u32>) {
        let Ok(handler) = &mut self.handler else { return };
        let read = if output == Output::NotFinite {
            Err(Error::call("the model's logits are not finite: its weights may be damaged, or need --precision f32"))
        } else {
            handler.on_output(output, tokens)
        };
        if let Err(error) = read {
            self.handler = Err(error);
        }
    }

    fn finish(self: Box<Self>, tokens: &[u32]) {
        // A caller that has gone away needs no reply.
        let _ = self.reply.send(self.handler.and_then(|handler| handler.result(tokens)));
    }
}

/// Samples tokens until an end token, a stop string or the token limit.
pub struct Generate {
    pub chat: Arc<Chat>,
    pub settings: Sampling,
    /// A token that ends the reply, besides the model's end tokens.
    pub end: Option<u32>,
    pub prompt_tokens: usize,
    /// The last token, which is sampled but never fed back, and why it was the last.
    pub last: Option<(u32, Finish)>,
}

impl Generate {
    /// Whether the reply now holds a stop string. It decodes only as many tokens as a stop string can span.
    fn has_stop_string(&self, tokens: &[u32]) -> Result<bool> {
        let Some(max_stop_len) = self.settings.stop.iter().map(String::len).max() else { return Ok(false) };
        let tail =
            self.chat.decode_from(tokens, tokens.len().saturating_sub(max_stop_len + 1).max(self.prompt_tokens))?;
        Ok(self.first_stop(&tail).is_some())
    }

    fn first_stop(&self, text: &str) -> Option<usize> {
        self.settings.stop.iter().filter_map(|stop| text.find(stop)).min()
    }

    fn is_end(&self, token: u32) -> bool {
        self.end == Some(token) || !self.settings.ignore_eos && self.chat.is_end(token)
    }
}

impl OutputHandler for Generate {
    type Result = Generation;

    fn request<'a>(&'a self, tokens: &'a [u32], _: usize) -> OutputRequest<'a> {
        OutputRequest::Token { settings: &self.settings, history: tokens, step: tokens.len() - self.prompt_tokens }
    }

    fn on_output(&mut self, output: Output, tokens: &mut Vec<u32>) -> Result<()> {
        let Output::Token(token) = output else { unreachable!("a token was requested") };
        tokens.push(token);
        if self.is_end(token) || self.has_stop_string(tokens)? {
            self.last = tokens.pop().map(|token| (token, Finish::Stop));
        } else if tokens.len() - self.prompt_tokens == self.settings.max_tokens {
            self.last = tokens.pop().map(|token| (token, Finish::Length));
        }
        Ok(())
    }

    fn result(self, tokens: &[u32]) -> Result<Generation> {
        let (last, finish) = self.last.expect("a generation ends on a sampled token");
        let mut shown = tokens.to_vec();
        if !self.is_end(last) {
            shown.push(last);
        }
        let mut text = self.chat.decode_from(&shown, self.prompt_tokens)?;
        text.truncate(self.first_stop(&text).unwrap_or(text.len()));
        let completion_tokens = tokens.len() + 1 - self.prompt_tokens;
        Ok(Generation { text, prompt_tokens: self.prompt_tokens, completion_tokens, finish })
    }
}

/// Reads the log-probabilities of given tokens at each output.
pub struct GatherLogprobs {
    targets: Vec<Vec<u32>>,
    logprobs: Vec<f64>,
}

impl GatherLogprobs {
    /// `targets` has one list of tokens for each of the sequence's last positions. The result has the log-probabilities
    /// of them all, in order.
    pub fn new(targets: Vec<Vec<u32>>) -> Self {
        Self { targets, logprobs: Vec::new() }
    }
}

impl OutputHandler for GatherLogprobs {
    type Result = Vec<f64>;

    fn request<'a>(&'a self, tokens: &'a [u32], position: usize) -> OutputRequest<'a> {
        OutputRequest::Logprobs(&self.targets[position + self.targets.len() - tokens.len()])
    }

    fn on_output(&mut self, output: Output, _: &mut Vec<u32>) -> Result<()> {
        let Output::Logprobs(logprobs) = output else { unreachable!("log-probabilities were requested") };
        self.logprobs.extend(logprobs);
        Ok(())
    }

    fn result(self, _: &[u32]) -> Result<Vec<f64>> {
        Ok(self.logprobs)
    }
}

/// Keeps the final hidden state of the sequence's last token.
#[derive(Default)]
pub struct KeepHiddenState(Vec<f32>);

impl OutputHandler for KeepHiddenState {
    type Result = Vec<f32>;

    fn request(&self, _: &[u32], _: usize) -> OutputRequest<'_> {
        OutputRequest::HiddenState
    }

    fn on_output(&mut self, output: Output, _: &mut Vec<u32>) -> Result<()> {
        let Output::HiddenState(state) = output else { unreachable!("a state was requested") };
        self.0 = state;
        Ok(())
    }

    fn result(self, _: &[u32]) -> Result<Vec<f32>> {
        Ok(self.0)
    }
}
