//! An [`Llm`] that answers from the call cache where it can, and computes identical calls that are
//! in flight together once.

#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use futures::channel::oneshot;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Cache;
use crate::error::{Error, Result};
use crate::llm::{Embedding, Generation, Llm, Prompt, Reply, Sampling, Scores};

/// Every finished call counts as exactly one of these.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CallCounts {
    pub computed: usize,
    pub cached: usize,
    pub failed: usize,
}

impl CallCounts {
    pub fn total(self) -> usize {
        self.computed + self.cached + self.failed
    }
}

/// Counts that any thread can read while calls are made.
#[derive(Debug, Clone, Default)]
pub struct Calls(Arc<Mutex<CallCounts>>);

impl Calls {
    pub fn read(&self) -> CallCounts {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn count(&self, which: fn(&mut CallCounts) -> &mut usize) {
        *which(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)) += 1;
    }
}

type Waiters = RefCell<HashMap<blake3::Hash, Vec<oneshot::Sender<()>>>>;

/// A model's part of the cache.
pub struct Shelf {
    pub cache: Rc<Cache>,
    /// The hash of its fingerprint.
    pub model: blake3::Hash,
    /// Those of others that give the same replies.
    pub alike: Vec<blake3::Hash>,
    /// The id of the only run that may read these calls, for a model that can change unseen.
    pub run: Option<String>,
    /// Whether the same call always gives the same reply, so that asking again cannot help.
    pub is_deterministic: bool,
    /// Whether scores with no log-probabilities are of no use, even where the model wrote a label.
    pub needs_logprobs: bool,
}

impl Shelf {
    /// The request's key under each model. The first is the one to write.
    fn keys(&self, request: &Value) -> Vec<(&blake3::Hash, blake3::Hash)> {
        let request = format!("{request}{}", self.run.as_deref().unwrap_or_default());
        let models = [&self.model].into_iter().chain(&self.alike);
        models.map(|model| (model, blake3::keyed_hash(model.as_bytes(), request.as_bytes()))).collect()
    }
}

pub struct Cached<L> {
    inner: L,
    /// Without one, every call is computed.
    shelf: Option<Shelf>,
    in_flight: Waiters,
    calls: Calls,
}

/// Wakes the callers that wait for a key when its computation ends, however it ends.
struct Flight<'a>(&'a Waiters, blake3::Hash);

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        self.0.borrow_mut().remove(&self.1);
    }
}

impl<L: Llm> Cached<L> {
    pub fn new(inner: L, shelf: Option<Shelf>, calls: Calls) -> Self {
        Self { inner, shelf, in_flight: RefCell::default(), calls }
    }

    /// A reply is stored, and a stored one is given again, only if it `is_usable`.
    fn call<'a, T>(&'a self, request: &Value, compute: Reply<'a, T>, is_usable: fn(&T) -> bool) -> Reply<'a, T>
    where
        T: Serialize + DeserializeOwned + 'a,
    {
        let keyed = self.shelf.as_ref().map(|shelf| (shelf, shelf.keys(request)));
        Box::pin(async move {
            let outcome = match keyed {
                Some((shelf, keys)) => self.through(&shelf.cache, &keys, compute, is_usable).await,
                None => compute.await.map(|reply| (reply, false)),
            };
            self.calls.count(match outcome {
                Ok((_, true)) => |counts| &mut counts.cached,
                Ok((_, false)) => |counts| &mut counts.computed,
                Err(_) => |counts| &mut counts.failed,
            });
            outcome.map(|(reply, _)| reply)
        })
    }

    /// The reply, and whether it came from the cache. Errors are never stored. Each key comes with
    /// its model, and the first is the one to write.
    async fn through<T: Serialize + DeserializeOwned>(
        &self,
        cache: &Cache,
        keys: &[(&blake3::Hash, blake3::Hash)],
        compute: Reply<'_, T>,
        is_usable: fn(&T) -> bool,
    ) -> Result<(T, bool)> {
        let (model, key) = keys[0];
        while let Some(landed) = self.wait_for(&key) {
            // The sender is only ever dropped.
            let _ = landed.await;
        }
        for (model, key) in keys {
            // An entry that does not parse is computed again and replaced.
            let stored = cache.get(model, key)?.and_then(|stored| serde_json::from_slice(&stored).ok());
            if let Some(reply) = stored.filter(is_usable) {
                return Ok((reply, true));
            }
        }
        tracing::debug!(%key, "cache miss");
        self.in_flight.borrow_mut().insert(key, Vec::new());
        let _flight = Flight(&self.in_flight, key);
        let reply = compute.await?;
        if is_usable(&reply) {
            cache.put(model, &key, &serde_json::to_string(&reply).map_err(Error::failure)?)?;
        }
        Ok((reply, false))
    }

    fn wait_for(&self, key: &blake3::Hash) -> Option<oneshot::Receiver<()>> {
        let mut in_flight = self.in_flight.borrow_mut();
        let waiters = in_flight.get_mut(key)?;
        let (waiter, landed) = oneshot::channel();
        waiters.push(waiter);
        Some(landed)
    }
}

impl<L: Llm> Llm for Cached<L> {
    fn generate(&self, prompt: Prompt, sampling: Sampling) -> Reply<'_, Generation> {
        self.call(&json!(["generate", prompt, sampling]), self.inner.generate(prompt, sampling), |_| true)
    }

    fn discard(&self, prompt: &Prompt, sampling: &Sampling) -> Result<()> {
        let Some(shelf) = self.shelf.as_ref().filter(|shelf| !shelf.is_deterministic) else { return Ok(()) };
        shelf.keys(&json!(["generate", prompt, sampling])).iter().try_for_each(|(_, key)| shelf.cache.remove(key))
    }

    fn score(&self, prompt: Prompt, choices: Vec<String>) -> Reply<'_, Scores> {
        let is_usable: fn(&Scores) -> bool = match self.shelf.as_ref().is_some_and(|shelf| shelf.needs_logprobs) {
            true => |scores| !scores.logprobs.is_empty(),
            false => |scores| scores.choice().is_some(),
        };
        self.call(&json!(["score", prompt, choices]), self.inner.score(prompt, choices), is_usable)
    }

    fn embed(&self, prompt: Prompt) -> Reply<'_, Embedding> {
        self.call(&json!(["embed", prompt]), self.inner.embed(prompt), |_| true)
    }
}
