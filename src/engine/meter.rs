//! Running totals of the engine's work, which any thread can read while it runs.

use std::sync::{Arc, Mutex, PoisonError};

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
    /// Time spent in steps, which leaves out loading.
    pub seconds: f64,
    /// Tokens and time of the steps that held no prompt tokens.
    pub decode_tokens: usize,
    pub decode_seconds: f64,
}

#[derive(Debug, Clone, Default)]
pub struct Meter(Arc<Mutex<Totals>>);

impl Meter {
    pub fn read(&self) -> Totals {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut Totals)) {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
    }
}
