//! Running totals of the engine's work, which any thread can read while it runs.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

#[derive(Debug, Clone, Copy, Default)]
pub struct Totals {
    pub models_loaded: usize,
    pub prompt_tokens: usize,
    /// The part of `prompt_tokens` that came from stored prefixes.
    pub reused_tokens: usize,
    pub generated_tokens: usize,
    /// Tokens that went through the decoder.
    pub computed_tokens: usize,
    pub preemptions: usize,
    /// The number of steps that ran out of memory and were retried with fewer tokens.
    pub shrunk_steps: usize,
    /// The time spent in steps. Loading is not included.
    pub seconds: f64,
    /// The tokens of the steps that held no prompt tokens. `decode_seconds` is the time of those steps.
    pub decode_tokens: usize,
    pub decode_seconds: f64,
    pub steps: usize,
    /// The time of the steps with so few tokens that reading the weights limits their speed.
    pub memory_bound_seconds: f64,
    /// The parts of `seconds`, by [`Phase`].
    pub phases: [f64; Phase::ALL.len()],
}

/// What a step spends its time on. Only the CPU backend times its matrix products and its attention. The wait for a
/// GPU's work counts as `Sampling`.
#[derive(Debug, Clone, Copy)]
pub enum Phase {
    Products,
    Attention,
    Sampling,
    Scheduling,
}

impl Phase {
    pub const ALL: [Self; 4] = [Self::Products, Self::Attention, Self::Sampling, Self::Scheduling];
}

thread_local! {
    /// The seconds that this thread has spent in each phase since it last called [`Totals::add_phases`].
    static SPENT: [Cell<f64>; Phase::ALL.len()] = Default::default();
}

/// Runs `work`, and adds its time to this thread's count for `phase`.
pub(super) fn timed<T>(phase: Phase, work: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = work();
    SPENT.with(|spent| spent[phase as usize].update(|seconds| seconds + started.elapsed().as_secs_f64()));
    result
}

impl Totals {
    /// Moves the calling thread's phase timings into these totals.
    pub(super) fn add_phases(&mut self) {
        SPENT.with(|spent| {
            for (total, spent) in self.phases.iter_mut().zip(spent) {
                *total += spent.take();
            }
        });
    }
}

/// With fewer tokens than this, a model's speed says more about warming up than about the model.
const MIN_TOKENS_FOR_SPEED: usize = 2000;

/// The tokens that one model has computed, and the time that they took.
#[derive(Debug, Clone, Copy, Default)]
struct ModelWork {
    tokens: usize,
    seconds: f64,
}

/// A shared handle to the totals. Workers add to it, and any thread can read it.
#[derive(Debug, Clone, Default)]
pub struct Metrics {
    totals: Arc<Mutex<Totals>>,
    by_model: Arc<Mutex<HashMap<String, ModelWork>>>,
}

impl Metrics {
    pub fn read(&self) -> Totals {
        *self.totals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut Totals)) {
        change(&mut self.totals.lock().unwrap_or_else(PoisonError::into_inner));
    }

    /// Counts a model once, however often it is loaded.
    pub(super) fn loaded(&self, model: &str) {
        self.record_work(model, 0, 0.0);
        let count = self.by_model.lock().unwrap_or_else(PoisonError::into_inner).len();
        self.update(|totals| totals.models_loaded = count);
    }

    pub(super) fn record_work(&self, model: &str, tokens: usize, seconds: f64) {
        let mut by_model = self.by_model.lock().unwrap_or_else(PoisonError::into_inner);
        let work = by_model.entry(model.into()).or_default();
        work.tokens += tokens;
        work.seconds += seconds;
    }

    /// A model's measured speed in tokens per second. Returns `None` until it has computed enough tokens.
    pub fn speed(&self, model: &str) -> Option<f64> {
        let ModelWork { tokens, seconds } = *self.by_model.lock().unwrap_or_else(PoisonError::into_inner).get(model)?;
        (tokens >= MIN_TOKENS_FOR_SPEED).then(|| tokens as f64 / seconds)
    }
}
