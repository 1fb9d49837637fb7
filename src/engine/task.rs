//! What a sequence does with each of its outputs: sample a token, read likelihoods, or keep the
//! state. Each task sends its result to the caller when the sequence ends.

use std::sync::Arc;

use futures::channel::oneshot::Sender;

use super::{math, sampler};
use crate::error::{Error, Result};
use crate::llm::{Finish, Generation, Sampling};
use crate::models::Chat;

/// The decoder's output at one position.
pub struct Output<'a> {
    pub state: &'a [f32],
    pub logits: &'a mut [f32],
}

pub trait Task: Send {
    /// Pushing onto `tokens` keeps the sequence going. Returns whether a token was generated.
    fn on_output(&mut self, output: Output<'_>, tokens: &mut Vec<u32>) -> bool;
    fn finish(self: Box<Self>, tokens: &[u32]);
}

/// The part of a task that differs between kinds of request.
pub trait Reader: Send {
    type Result: Send;
    const GENERATES: bool = false;

    fn read(&mut self, output: Output<'_>, tokens: &mut Vec<u32>) -> Result<()>;
    fn result(self, tokens: &[u32]) -> Result<Self::Result>;
}

pub fn task<R: Reader + 'static>(reader: R, reply: Sender<Result<R::Result>>) -> Box<dyn Task> {
    Box::new(Replying { reader: Ok(reader), reply })
}

struct Replying<R: Reader> {
    reader: Result<R>,
    reply: Sender<Result<R::Result>>,
}

impl<R: Reader> Task for Replying<R> {
    fn on_output(&mut self, output: Output<'_>, tokens: &mut Vec<u32>) -> bool {
        let Ok(reader) = &mut self.reader else { return false };
        let read = if math::all_finite(output.logits) {
            reader.read(output, tokens)
        } else {
            Err(Error::call("the model's logits are not finite: its weights may be damaged, or need --precision f32"))
        };
        if let Err(error) = read {
            self.reader = Err(error);
        }
        R::GENERATES
    }

    fn finish(self: Box<Self>, tokens: &[u32]) {
        // A caller that has gone away needs no reply.
        let _ = self.reply.send(self.reader.and_then(|reader| reader.result(tokens)));
    }
}

pub struct Generate {
    pub chat: Arc<Chat>,
    pub settings: Sampling,
    pub prompt_tokens: usize,
    /// The last token, which is sampled but never fed back, and why it was the last.
    pub last: Option<(u32, Finish)>,
}

impl Generate {
    /// Decodes only as many tokens as a stop string can span.
    fn has_stop_string(&self, tokens: &[u32]) -> Result<bool> {
        let Some(longest) = self.settings.stop.iter().map(String::len).max() else { return Ok(false) };
        let tail = self.chat.decode_from(tokens, tokens.len().saturating_sub(longest + 1).max(self.prompt_tokens))?;
        Ok(self.first_stop(&tail).is_some())
    }

    fn first_stop(&self, text: &str) -> Option<usize> {
        self.settings.stop.iter().filter_map(|stop| text.find(stop)).min()
    }

    fn is_end(&self, token: u32) -> bool {
        !self.settings.ignore_eos && self.chat.is_end(token)
    }
}

impl Reader for Generate {
    type Result = Generation;
    const GENERATES: bool = true;

    fn read(&mut self, output: Output<'_>, tokens: &mut Vec<u32>) -> Result<()> {
        let step = tokens.len() - self.prompt_tokens;
        let token = sampler::sample(output.logits, tokens, step, &self.settings);
        tokens.push(token);
        if self.is_end(token) || self.has_stop_string(tokens)? {
            self.last = tokens.pop().map(|token| (token, Finish::Stop));
        } else if step + 1 == self.settings.max_tokens {
            self.last = tokens.pop().map(|token| (token, Finish::Length));
        }
        Ok(())
    }

    fn result(self, tokens: &[u32]) -> Result<Generation> {
        let (last, finish) = self.last.expect("a generation ends on a sampled token");
        let shown: Vec<_> = tokens.iter().copied().chain((!self.is_end(last)).then_some(last)).collect();
        let mut text = self.chat.decode_from(&shown, self.prompt_tokens)?;
        text.truncate(self.first_stop(&text).unwrap_or(text.len()));
        let completion_tokens = tokens.len() + 1 - self.prompt_tokens;
        Ok(Generation { text, prompt_tokens: self.prompt_tokens, completion_tokens, finish })
    }
}

/// Reads the log-probabilities of given tokens at each output.
pub struct Likelihoods {
    targets: std::vec::IntoIter<Vec<u32>>,
    logprobs: Vec<f64>,
}

impl Likelihoods {
    /// One list of tokens for each output; the result has them all, in order.
    pub fn of(targets: Vec<Vec<u32>>) -> Self {
        Self { targets: targets.into_iter(), logprobs: Vec::new() }
    }
}

impl Reader for Likelihoods {
    type Result = Vec<f64>;

    fn read(&mut self, output: Output<'_>, _: &mut Vec<u32>) -> Result<()> {
        let normaliser = math::log_sum_exp(output.logits);
        let targets = self.targets.next().unwrap_or_default();
        self.logprobs.extend(targets.iter().map(|token| f64::from(output.logits[*token as usize]) - normaliser));
        Ok(())
    }

    fn result(self, _: &[u32]) -> Result<Vec<f64>> {
        Ok(self.logprobs)
    }
}

#[derive(Default)]
pub struct LastState(Vec<f32>);

impl Reader for LastState {
    type Result = Vec<f32>;

    fn read(&mut self, output: Output<'_>, _: &mut Vec<u32>) -> Result<()> {
        self.0 = output.state.to_vec();
        Ok(())
    }

    fn result(self, _: &[u32]) -> Result<Vec<f32>> {
        Ok(self.0)
    }
}
