//! Picks the next token: repetition penalty, temperature, top-k and then top-p, in the order and
//! with the meaning that they have in Python transformers.

use std::cmp::Ordering;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::math;
use crate::llm::Sampling;

/// The draw for the reply's `step`th token depends on the seed and the step alone.
pub fn sample(logits: &mut [f32], history: &[u32], step: usize, settings: &Sampling) -> u32 {
    if settings.repetition_penalty != 1.0 {
        penalise(logits, history, settings.repetition_penalty);
    }
    let peak = math::max(logits);
    if settings.temperature == 0.0 || !peak.is_finite() {
        return logits.iter().position(|logit| *logit == peak).unwrap_or(0) as u32;
    }
    for logit in logits.iter_mut() {
        *logit = math::exp((*logit - peak) / settings.temperature);
    }
    let candidates = candidates(logits, settings);

    let mut stream = ChaCha8Rng::seed_from_u64(settings.seed);
    stream.set_stream(step as u64);
    let mut point = stream.random::<f64>() * total(&candidates);
    let chosen = candidates.iter().find(|(_, weight)| {
        point -= f64::from(*weight);
        point < 0.0
    });
    chosen.unwrap_or(&candidates[0]).0
}

fn penalise(logits: &mut [f32], history: &[u32], penalty: f32) {
    let mut seen = history.to_vec();
    seen.sort_unstable();
    seen.dedup();
    for token in seen {
        let logit = &mut logits[token as usize];
        *logit = if *logit < 0.0 { *logit * penalty } else { *logit / penalty };
    }
}

/// The tokens that top-k and top-p leave, with their weights. Never sorts the whole vocabulary.
fn candidates(weights: &[f32], settings: &Sampling) -> Vec<(u32, f32)> {
    let above =
        |floor: f32| -> Vec<_> { (0..).zip(weights.iter().copied()).filter(|(_, weight)| *weight > floor).collect() };
    let (mut kept, mass) = if (1..weights.len()).contains(&settings.top_k) {
        let mut kept = above(0.0);
        if kept.len() > settings.top_k {
            kept.select_nth_unstable_by(settings.top_k, heavier_first);
            kept.truncate(settings.top_k);
        }
        kept.sort_unstable_by(heavier_first);
        let mass = total(&kept);
        (kept, mass)
    } else {
        // Tokens under this floor weigh less than 1 - top_p together, so none is in the nucleus.
        let mass = math::sum_of(weights, |weight| weight);
        (above(0.5 * mass * (1.0 - settings.top_p) / weights.len() as f32), f64::from(mass))
    };
    if settings.top_p < 1.0 {
        kept.sort_unstable_by(heavier_first);
        let mut missing = mass * f64::from(settings.top_p);
        let last = kept.iter().position(|(_, weight)| {
            missing -= f64::from(*weight);
            missing <= 0.0
        });
        kept.truncate(last.map_or(kept.len(), |last| last + 1));
    }
    kept
}

fn heavier_first(a: &(u32, f32), b: &(u32, f32)) -> Ordering {
    b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))
}

fn total(candidates: &[(u32, f32)]) -> f64 {
    candidates.iter().map(|(_, weight)| f64::from(*weight)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROBABILITIES: [f32; 4] = [0.1, 0.4, 0.2, 0.3];

    fn assert_frequencies(settings: &Sampling, weights: [f64; 4]) {
        let draws = 20_000;
        let mut counts = [0.0; 4];
        for draw in 0..draws {
            let settings = Sampling { seed: draw as u64 / 50, ..settings.clone() };
            counts[sample(&mut PROBABILITIES.map(f32::ln), &[], draw % 50, &settings) as usize] += 1.0;
        }
        for (count, weight) in counts.iter().zip(weights) {
            let expected = weight / weights.iter().sum::<f64>();
            let tolerance = if weight == 0.0 { 0.0 } else { 0.012 };
            assert!((count / draws as f64 - expected).abs() <= tolerance, "{settings:?}: {counts:?}");
        }
    }

    #[test]
    fn draws_follow_the_filtered_distribution() {
        let plain = Sampling { temperature: 1.0, ..Sampling::greedy(1) };
        assert_frequencies(&plain, [1.0, 4.0, 2.0, 3.0]);
        assert_frequencies(&Sampling { temperature: 0.5, ..plain.clone() }, [1.0, 16.0, 4.0, 9.0]);
        assert_frequencies(&Sampling { top_k: 2, ..plain.clone() }, [0.0, 4.0, 0.0, 3.0]);
        assert_frequencies(&Sampling { top_p: 0.75, ..plain.clone() }, [0.0, 4.0, 2.0, 3.0]);
        // After top-k the two likeliest hold 7/9, which is enough.
        assert_frequencies(&Sampling { top_k: 3, top_p: 0.75, ..plain }, [0.0, 4.0, 0.0, 3.0]);
        assert_frequencies(&Sampling::greedy(1), [0.0, 1.0, 0.0, 0.0]);
    }

    #[test]
    fn the_penalty_counts_once_and_lowers_logits_of_either_sign() {
        let mut logits = [4.0, -1.0, 3.0];
        penalise(&mut logits, &[0, 1, 0], 2.0);
        assert_eq!(logits, [2.0, -2.0, 3.0]);
    }
}
