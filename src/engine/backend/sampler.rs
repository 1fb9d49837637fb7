//! Picks the next token: repetition penalty, temperature, top-k and then top-p, in the order and
//! with the meaning that they have in Python transformers.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::cpu::math;
use crate::llm::Sampling;

/// The random number for the reply's `step`th token. It depends on the seed and the step alone.
pub fn draw(settings: &Sampling, step: usize) -> f64 {
    let mut stream = ChaCha8Rng::seed_from_u64(settings.seed);
    stream.set_stream(step as u64);
    stream.random()
}

/// The distinct tokens of `history`, to which a repetition penalty applies.
pub fn distinct(history: &[u32]) -> Vec<u32> {
    let mut seen = history.to_vec();
    seen.sort_unstable();
    seen.dedup();
    seen
}

pub fn sample(logits: &mut [f32], history: &[u32], step: usize, settings: &Sampling) -> u32 {
    if settings.repetition_penalty != 1.0 {
        penalise(logits, history, settings.repetition_penalty);
    }
    let max_logit = math::max(logits);
    if settings.temperature == 0.0 || !max_logit.is_finite() {
        return logits.iter().position(|logit| *logit == max_logit).unwrap_or(0) as u32;
    }
    for logit in logits.iter_mut() {
        *logit = math::exp((*logit - max_logit) / settings.temperature);
    }
    let candidates = candidates(logits, settings);

    let mut point = draw(settings, step) * total(&candidates);
    let chosen = candidates.iter().find(|(_, weight)| {
        point -= f64::from(*weight);
        point < 0.0
    });
    chosen.unwrap_or(&candidates[0]).0
}

fn penalise(logits: &mut [f32], history: &[u32], penalty: f32) {
    for token in distinct(history) {
        let logit = &mut logits[token as usize];
        *logit = if *logit < 0.0 { *logit * penalty } else { *logit / penalty };
    }
}

/// The tokens that top-k and top-p leave, with their weights, in the vocabulary's order. A token that ties with the
/// last one kept stays too. The whole vocabulary is never sorted.
fn candidates(weights: &[f32], settings: &Sampling) -> Vec<(u32, f32)> {
    let mut threshold = f32::MIN_POSITIVE;
    if (1..weights.len()).contains(&settings.top_k) {
        threshold = weights.to_vec().select_nth_unstable_by(settings.top_k - 1, |a, b| b.total_cmp(a)).1.max(threshold);
    }
    if settings.top_p < 1.0 {
        let mass = math::sum_of(weights, |weight| if weight >= threshold { weight } else { 0.0 });
        // The tokens under this threshold weigh less than 1 - top_p together, so none of them is in the nucleus.
        threshold = threshold.max(0.5 * mass * (1.0 - settings.top_p) / weights.len() as f32).min(1.0);
        let mut heavy: Vec<_> = weights.iter().copied().filter(|weight| *weight >= threshold).collect();
        heavy.sort_unstable_by(|a, b| b.total_cmp(a));
        let mut missing = f64::from(mass) * f64::from(settings.top_p);
        let last = heavy.into_iter().find(|weight| {
            missing -= f64::from(*weight);
            missing <= 0.0
        });
        threshold = last.unwrap_or(threshold);
    }
    (0..).zip(weights.iter().copied()).filter(|(_, weight)| *weight >= threshold).collect()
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
