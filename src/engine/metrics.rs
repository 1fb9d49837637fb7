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
    /// Steps that ran out of memory, after which steps were smaller for a while.
    pub shrunk_steps: usize,
    /// Time spent in steps, which leaves out loading.
    pub seconds: f64,
    /// Tokens and time of the steps that held no prompt tokens.
    pub decode_tokens: usize,
    pub decode_seconds: f64,
    pub steps: usize,
    /// Time of the steps with so few tokens that reading the weights bounds them.
    pub memory_bound_seconds: f64,
    /// The parts of `seconds`, by [`Phase`].
    pub phases: [f64; Phase::ALL.len()],
}

/// What a step spends its time on. Only the CPU backend times its products and its attention; a GPU's
/// work is waited for under `Sampling`.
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
    /// The engine's thread's time since it last reported.
    static SPENT: [Cell<f64>; Phase::ALL.len()] = Default::default();
}

pub(super) fn timed<T>(phase: Phase, work: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = work();
    SPENT.with(|spent| spent[phase as usize].update(|seconds| seconds + started.elapsed().as_secs_f64()));
    result
}

impl Totals {
    /// Takes over what this thread has timed.
    pub(super) fn add_phases(&mut self) {
        SPENT.with(|spent| self.phases.iter_mut().zip(spent).for_each(|(total, spent)| *total += spent.take()));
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

#[derive(Debug, Clone, Default)]
pub struct Meter {
    totals: Arc<Mutex<Totals>>,
    by_model: Arc<Mutex<HashMap<String, ModelWork>>>,
}

impl Meter {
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

    /// In tokens per second.
    pub fn speed(&self, model: &str) -> Option<f64> {
        let ModelWork { tokens, seconds } = *self.by_model.lock().unwrap_or_else(PoisonError::into_inner).get(model)?;
        (tokens >= MIN_TOKENS_FOR_SPEED).then(|| tokens as f64 / seconds)
    }
}
