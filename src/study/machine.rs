//! A GPU machine that `--dry-run` plans for, and the assumptions behind its range of hours.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::str::FromStr;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::cost::Cost;

/// The shares of a card's peak throughput, and of its peak bandwidth, that give the fewest and the most hours.
pub const THROUGHPUT_SHARES: [f64; 2] = [0.4, 0.1];
pub const BANDWIDTH_SHARES: [f64; 2] = [0.7, 0.25];

/// The bytes of weights that are loaded in a second, at best and at worst.
pub const LOAD_SPEEDS: [f64; 2] = [3e9, 0.5e9];

#[derive(Debug, Clone, Serialize)]
pub struct Machine {
    /// The kind of card.
    pub gpu: String,
    /// Each card holds a copy of a model, and serves a share of its calls.
    pub count: u16,
    /// The free memory of one card.
    pub free_bytes: u64,
    pub teraflops: f64,
    pub gigabytes_per_second: f64,
}

#[derive(Deserialize)]
struct Card {
    title: String,
    free_gib: u64,
    teraflops: f64,
    gigabytes_per_second: f64,
}

/// Parses a card's name, such as `h100`, or a count and a name, such as `4xh100`.
impl FromStr for Machine {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut cards: BTreeMap<String, Card> =
            toml::from_str(include_str!("machines.toml")).expect("the built-in file is valid");
        let text = text.to_lowercase().replace([' ', '-'], "");
        let counted =
            text.split_once('x').and_then(|(count, name)| Some((count.parse::<NonZeroU16>().ok()?.get(), name)));
        let (count, name) = counted.unwrap_or((1, &text));
        let Some(Card { title, free_gib, teraflops, gigabytes_per_second }) = cards.remove(name) else {
            return Err(format!("expected one of {}, or several cards, such as 4xh100", cards.keys().join(", ")));
        };
        Ok(Self { gpu: title, count, free_bytes: free_gib << 30, teraflops, gigabytes_per_second })
    }
}

/// What decides a model's speed on a card.
pub struct ModelSize {
    /// The parameters that one token passes through.
    pub active_parameters: f64,
    pub weight_bytes: f64,
    /// The sequences that are decoded in one step.
    pub batch: usize,
}

impl Machine {
    /// The fewest and the most hours. Every token costs two operations for each active parameter, every decoding step
    /// reads all the weights, and so does each of the `loads`.
    pub(super) fn hours(&self, cost: &Cost, model: &ModelSize, loads: usize) -> [f64; 2] {
        let operations = 2.0 * model.active_parameters * cost.tokens as f64;
        let bytes_read = model.weight_bytes * cost.generated as f64 / model.batch as f64;
        [0, 1].map(|end| {
            let computing = operations / (self.teraflops * 1e12 * THROUGHPUT_SHARES[end]);
            let reading = bytes_read / (self.gigabytes_per_second * 1e9 * BANDWIDTH_SHARES[end]);
            let loading = model.weight_bytes * loads as f64 / LOAD_SPEEDS[end];
            ((computing + reading) / f64::from(self.count) + loading) / 3600.0
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hours_are_those_of_a_worked_example() {
        let machine = Machine { teraflops: 100.0, gigabytes_per_second: 1000.0, .."2 x RTX-4090".parse().unwrap() };
        let model = ModelSize { active_parameters: 5e9, weight_bytes: 10e9, batch: 100 };
        let cost = Cost { calls: 0, tokens: 36_000_000, generated: 9_000_000 };
        // At worst, computing takes 10 hours and reading 1, which two cards halve. 180 loads of 20 seconds add 1.
        assert!((machine.hours(&cost, &model, 180)[1] - 6.5).abs() < 1e-9);
        assert!("0xh100".parse::<Machine>().is_err());
    }
}
