//! What a sequence does with each of its outputs: sample a token, read likelihoods, or keep the
//! state. Each task sends its result to the caller when the sequence ends.

use std::sync::Arc;

use futures::channel::oneshot::Sender;

use crate::engine::backend::output::{Reading, Wish};
use crate::error::{Error, Result};
use crate::llm::{Finish, Generation, Sampling};
use crate::models::Chat;

pub trait Task: Send {
    /// What it wants from the output at `position` of `tokens`.
    fn wish<'a>(&'a self, tokens: &'a [u32], position: usize) -> Wish<'a>;
    /// Pushing onto `tokens` keeps the sequence going.
    fn on_reading(&mut self, reading: Reading, tokens: &mut Vec<u32>);
    fn finish(self: Box<Self>, tokens: &[u32]);
}

/// The part of a task that differs between kinds of request.
pub trait Reader: Send {
    type Result: Send;

    fn wish<'a>(&'a self, tokens: &'a [u32], position: usize) -> Wish<'a>;
    /// `reading` is of the kind that was wished for.
    fn read(&mut self, reading: Reading, tokens: &mut Vec<u32>) -> Result<()>;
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
    fn wish<'a>(&'a self, tokens: &'a [u32], position: usize) -> Wish<'a> {
        self.reader.as_ref().map_or(Wish::Likelihoods(&[]), |reader| reader.wish(tokens, position))
    }

    fn on_reading(&mut self, reading: Reading, tokens: &mut Vec<u32>) {
        let Ok(reader) = &mut self.reader else { return };
        let read = if reading == Reading::NotFinite {
            Err(Error::call("the model's logits are not finite: its weights may be damaged, or need --precision f32"))
        } else {
            reader.read(reading, tokens)
        };
        if let Err(error) = read {
            self.reader = Err(error);
        }
    }

    fn finish(self: Box<Self>, tokens: &[u32]) {
        // A caller that has gone away needs no reply.
        let _ = self.reply.send(self.reader.and_then(|reader| reader.result(tokens)));
    }
}

pub struct Generate {
    pub chat: Arc<Chat>,
    pub settings: Sampling,
    /// One more end token.
    pub end: Option<u32>,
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
        self.end == Some(token) || !self.settings.ignore_eos && self.chat.is_end(token)
    }
}

impl Reader for Generate {
    type Result = Generation;

    fn wish<'a>(&'a self, tokens: &'a [u32], _: usize) -> Wish<'a> {
        Wish::Token { settings: &self.settings, history: tokens, step: tokens.len() - self.prompt_tokens }
    }

    fn read(&mut self, reading: Reading, tokens: &mut Vec<u32>) -> Result<()> {
        let Reading::Token(token) = reading else { unreachable!("a token was wished for") };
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
        let shown: Vec<_> = tokens.iter().copied().chain((!self.is_end(last)).then_some(last)).collect();
        let mut text = self.chat.decode_from(&shown, self.prompt_tokens)?;
        text.truncate(self.first_stop(&text).unwrap_or(text.len()));
        let completion_tokens = tokens.len() + 1 - self.prompt_tokens;
        Ok(Generation { text, prompt_tokens: self.prompt_tokens, completion_tokens, finish })
    }
}

/// Reads the log-probabilities of given tokens at each output.
pub struct Likelihoods {
    targets: Vec<Vec<u32>>,
    logprobs: Vec<f64>,
}

impl Likelihoods {
    /// One list of tokens for each of the sequence's last positions; the result has them all, in order.
    pub fn of(targets: Vec<Vec<u32>>) -> Self {
        Self { targets, logprobs: Vec::new() }
    }
}

impl Reader for Likelihoods {
    type Result = Vec<f64>;

    fn wish<'a>(&'a self, tokens: &'a [u32], position: usize) -> Wish<'a> {
        Wish::Likelihoods(&self.targets[position + self.targets.len() - tokens.len()])
    }

    fn read(&mut self, reading: Reading, _: &mut Vec<u32>) -> Result<()> {
        let Reading::Likelihoods(logprobs) = reading else { unreachable!("likelihoods were wished for") };
        self.logprobs.extend(logprobs);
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

    fn wish(&self, _: &[u32], _: usize) -> Wish<'_> {
        Wish::State
    }

    fn read(&mut self, reading: Reading, _: &mut Vec<u32>) -> Result<()> {
        let Reading::State(state) = reading else { unreachable!("a state was wished for") };
        self.0 = state;
        Ok(())
    }

    fn result(self, _: &[u32]) -> Result<Vec<f32>> {
        Ok(self.0)
    }
}
