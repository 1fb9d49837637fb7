//! The memory budget of one model on one device: whether the model fits, and how many KV pages fit beside its weights.

use indicatif::HumanBytes;

use crate::engine::batch::PAGE;
use crate::engine::options::Options;
use crate::error::{Error, Result};

/// With fewer tokens of KV cache than this, a model is not worth loading.
const MIN_KV_TOKENS: usize = 256;

/// The KV cache is capped at this many tokens for each sequence of a batch, as older prefixes are rarely used again.
const TOKENS_PER_SEQUENCE: usize = 2048;

pub struct MemoryPlan {
    /// The bytes of the loaded weights.
    pub weights: u64,
    /// The bytes of one step's activations and logits.
    pub working: u64,
    /// The bytes of one KV page, summed over all layers.
    pub page: u64,
    /// The model's context length, in tokens.
    pub context: usize,
    /// The maximum number of sequences in a step.
    pub sequences: usize,
}

impl MemoryPlan {
    fn min_pages(&self) -> usize {
        MIN_KV_TOKENS.min(self.context).div_ceil(PAGE)
    }

    /// The minimum memory in which the model loads.
    pub fn min_bytes(&self) -> u64 {
        self.weights + self.working + self.min_pages() as u64 * self.page
    }

    /// The number of KV pages that fit within the options' budget or, with no budget, within most of what is free.
    pub fn pages(&self, model: &str, options: &Options) -> Result<usize> {
        let free = options.kernels.free_bytes()?;
        let budget = options.memory;
        let limit = budget.map_or(free, |budget| budget.min(free));
        let fixed = self.weights + self.working;
        let min_bytes = self.min_bytes();
        if limit < min_bytes {
            let needs = format!(
                "`{model}` needs at least {} of memory ({} of weights)",
                HumanBytes(min_bytes),
                HumanBytes(self.weights)
            );
            return Err(if free < min_bytes {
                Error::failure(format!("{needs}, but only {} is free", HumanBytes(free)))
                    .help("free some memory, use --precision q8, or choose a smaller model")
            } else {
                Error::input(format!("{needs}, but --memory allows {}", HumanBytes(limit)))
                    .help("raise --memory, or choose a smaller model")
            });
        }
        // Without a budget, a quarter of the room is left to the rest of the machine, or a tenth on a GPU.
        let spare_divisor = if options.kernels.is_gpu() { 10 } else { 4 };
        let room = limit - fixed - if budget.is_some() { 0 } else { (limit - fixed) / spare_divisor };
        let useful = self.sequences.saturating_mul(TOKENS_PER_SEQUENCE).max(self.context).div_ceil(PAGE);
        Ok(((room / self.page) as usize).min(useful).max(self.min_pages()))
    }
}
