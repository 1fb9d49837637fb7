//! How an assistant's free text is sampled, and how often. The probe reads probabilities, and so is never sampled.

use std::num::NonZeroU8;

use serde::{Deserialize, Deserializer, Serialize};

use crate::llm::{Sampling, seed_from_key};
use crate::social::simulate::deserialize_temperature;

/// The `[assistant]` table of a study.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AssistantSettings {
    #[serde(deserialize_with = "deserialize_temperature")]
    pub temperature: f32,
    #[serde(deserialize_with = "deserialize_top_p")]
    pub top_p: f32,
    /// How often each assistant is consulted on each example.
    pub samples: NonZeroU8,
    pub seed: u64,
}

impl Default for AssistantSettings {
    fn default() -> Self {
        Self { temperature: 0.0, top_p: 1.0, samples: NonZeroU8::MIN, seed: 1 }
    }
}

impl AssistantSettings {
    pub fn sample_count(&self) -> usize {
        self.samples.get().into()
    }

    /// The sampling of a reply to `message`. A greedy call has no seed, so that all runs share it in the cache.
    pub(super) fn sampling(&self, message: &str, sample: usize, max_tokens: usize) -> Sampling {
        let greedy = Sampling::greedy(max_tokens);
        if self.temperature == 0.0 {
            return greedy;
        }
        let seed = seed_from_key(&format!("{}/{sample}/{message}", self.seed));
        Sampling { temperature: self.temperature, top_p: self.top_p, seed, ..greedy }
    }
}

fn deserialize_top_p<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f32, D::Error> {
    Some(f32::deserialize(deserializer)?)
        .filter(|top_p| *top_p > 0.0 && *top_p <= 1.0)
        .ok_or_else(|| serde::de::Error::custom("`top_p` must be above 0 and at most 1"))
}
