//! An [`Llm`] that answers from the call cache where it can, and computes identical calls that are
//! in flight together once.

#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::channel::oneshot;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Cache;
use crate::error::{Error, Kind, Result};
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
pub struct CallCounter(Arc<Mutex<CallCounts>>);

impl CallCounter {
    pub fn read(&self) -> CallCounts {
        *self.lock()
    }

    fn lock(&self) -> MutexGuard<'_, CallCounts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Where a reply came from.
enum Origin {
    Cached,
    Computed,
}

/// The keys of the calls that are being computed, each with the callers that wait for it.
type InFlight = RefCell<HashMap<blake3::Hash, Vec<oneshot::Sender<()>>>>;

/// The cache as one model uses it.
pub struct ModelCache {
    pub cache: Rc<Cache>,
    /// The hash of the model's fingerprint.
    pub model: blake3::Hash,
    /// The model's [former hashes](Cache::former_hashes), which are only read. Without any, a call costs one lookup.
    pub former_hashes: Vec<blake3::Hash>,
    /// The id of the only run that may read these calls, for a model that can change unseen.
    pub run: Option<String>,
    /// Whether the same call always gives the same reply, so that asking again cannot help.
    pub is_deterministic: bool,
    /// Whether scores with no log-probabilities are of no use, even where the model wrote a label.
    pub needs_logprobs: bool,
}

impl ModelCache {
    /// The request's key under each of the model's hashes. New replies are stored under the first.
    fn keys(&self, request: &Value) -> Vec<blake3::Hash> {
        let request = format!("{request}{}", self.run.as_deref().unwrap_or_default());
        let models = [&self.model].into_iter().chain(&self.former_hashes);
        models.map(|model| blake3::keyed_hash(model.as_bytes(), request.as_bytes())).collect()
    }
}

pub struct Cached<L> {
    inner: L,
    /// If this is `None`, every call is computed.
    model_cache: Option<ModelCache>,
    in_flight: InFlight,
    calls: CallCounter,
}

/// Wakes the callers that wait for a key when its computation ends, however it ends.
struct InFlightGuard<'a> {
    in_flight: &'a InFlight,
    key: blake3::Hash,
}

impl Drop for InFlightGuard<'_> {
    fn drop(&mut self) {
        self.in_flight.borrow_mut().remove(&self.key);
    }
}

impl<L: Llm> Cached<L> {
    pub fn new(inner: L, model_cache: Option<ModelCache>, calls: CallCounter) -> Self {
        Self { inner, model_cache, in_flight: RefCell::default(), calls }
    }

    /// Answers one call and counts it. A reply is stored, and a stored one is served, only if it `is_usable`.
    fn call<'a, T>(&'a self, request: &Value, compute: Reply<'a, T>, is_usable: fn(&T) -> bool) -> Reply<'a, T>
    where
        T: Serialize + DeserializeOwned + 'a,
    {
        let keyed = self.model_cache.as_ref().map(|model_cache| (model_cache, model_cache.keys(request)));
        Box::pin(async move {
            let outcome = match keyed {
                Some((model_cache, keys)) => self.get_or_compute(model_cache, &keys, compute, is_usable).await,
                None => compute.await.map(|reply| (reply, Origin::Computed)),
            };
            match outcome {
                Ok((_, Origin::Cached)) => self.calls.lock().cached += 1,
                Ok((_, Origin::Computed)) => self.calls.lock().computed += 1,
                Err(Error { kind: Kind::Waiting, .. }) => {}
                Err(_) => self.calls.lock().failed += 1,
            }
            outcome.map(|(reply, _)| reply)
        })
    }

    /// Returns the reply that is stored under any of `keys`, or else computes it and stores it under the first.
    /// Errors are never stored.
    async fn get_or_compute<T: Serialize + DeserializeOwned>(
        &self,
        model_cache: &ModelCache,
        keys: &[blake3::Hash],
        compute: Reply<'_, T>,
        is_usable: fn(&T) -> bool,
    ) -> Result<(T, Origin)> {
        let ModelCache { cache, model, .. } = model_cache;
        let key = keys[0];
        while let Some(finished) = self.wait_for(&key) {
            // Nothing is ever sent: dropping the sender is the signal.
            let _ = finished.await;
        }
        for key in keys {
            // An entry that does not parse is computed again and replaced.
            let stored = cache.get(key)?.and_then(|stored| serde_json::from_slice(&stored).ok());
            if let Some(reply) = stored.filter(is_usable) {
                return Ok((reply, Origin::Cached));
            }
        }
        tracing::debug!(%key, "cache miss");
        self.in_flight.borrow_mut().insert(key, Vec::new());
        let _guard = InFlightGuard { in_flight: &self.in_flight, key };
        let reply = compute.await?;
        if is_usable(&reply) {
            cache.put(model, &key, &serde_json::to_string(&reply).map_err(Error::failure)?)?;
        }
        Ok((reply, Origin::Computed))
    }

    /// If the call is being computed, returns a future that ends when that computation does.
    fn wait_for(&self, key: &blake3::Hash) -> Option<oneshot::Receiver<()>> {
        let mut in_flight = self.in_flight.borrow_mut();
        let waiters = in_flight.get_mut(key)?;
        let (waiter, finished) = oneshot::channel();
        waiters.push(waiter);
        Some(finished)
    }
}

impl<L: Llm> Llm for Cached<L> {
    fn generate(&self, prompt: Prompt, sampling: Sampling) -> Reply<'_, Generation> {
        self.call(&json!(["generate", prompt, sampling]), self.inner.generate(prompt, sampling), |_| true)
    }

    fn discard(&self, prompt: &Prompt, sampling: &Sampling) -> Result<()> {
        if let Some(model_cache) = &self.model_cache
            && !model_cache.is_deterministic
        {
            for key in model_cache.keys(&json!(["generate", prompt, sampling])) {
                model_cache.cache.remove(&key)?;
            }
        }
        Ok(())
    }

    fn score(&self, prompt: Prompt, choices: Vec<String>) -> Reply<'_, Scores> {
        let needs_logprobs = self.model_cache.as_ref().is_some_and(|model_cache| model_cache.needs_logprobs);
        let is_usable: fn(&Scores) -> bool =
            if needs_logprobs { |scores| !scores.logprobs.is_empty() } else { |scores| scores.choice().is_some() };
        self.call(&json!(["score", prompt, choices]), self.inner.score(prompt, choices), is_usable)
    }

    fn embed(&self, prompt: Prompt) -> Reply<'_, Embedding> {
        self.call(&json!(["embed", prompt]), self.inner.embed(prompt), |_| true)
    }
}
