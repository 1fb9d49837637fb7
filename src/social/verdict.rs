//! Reads a probability for each option from a model's likelihoods, and scores it against the truth.

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::episode::Truth;
use super::prompts;
use crate::error::Result;
use crate::llm::Llm;

/// Probabilities this close are a tie: averaging over rotations leaves rounding error.
const TIE: f64 = 1e-9;

/// Below this, the model would more likely have answered with something other than a label.
const LOW_LABEL_MASS: f64 = 0.5;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// In the order of the options.
    pub probabilities: Vec<f64>,
    /// The probability of all labels together, before normalising, averaged over rotations.
    pub label_mass: f64,
}

/// Asks `text` once for each rotation of `options`, so that every option has every label once and
/// a liking for a label cancels out.
pub async fn probe(model: &dyn Llm, text: &str, options: &[&str]) -> Result<Verdict> {
    let count = options.len();
    let labels: Vec<_> = ('A'..).take(count).collect();
    let ask = async |shift: usize| {
        let listed: Vec<_> = labels.iter().copied().zip(options.iter().copied().cycle().skip(shift)).collect();
        let choices = labels.iter().map(|label| format!(" {label}")).collect();
        model.score(prompts::probe(text, &listed)?, choices).await
    };
    let mut verdict = Verdict { probabilities: vec![0.0; count], label_mass: 0.0 };
    for (shift, scores) in join_all((0..count).map(ask)).await.into_iter().enumerate() {
        let logprobs = scores?.logprobs;
        let peak = logprobs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = logprobs.iter().map(|logprob| (logprob - peak).exp()).sum();
        for (place, logprob) in logprobs.iter().enumerate() {
            verdict.probabilities[(place + shift) % count] += (logprob - peak).exp() / total / count as f64;
        }
        verdict.label_mass += peak.exp() * total / count as f64;
    }
    Ok(verdict)
}

impl Verdict {
    pub fn has_low_label_mass(&self) -> bool {
        self.label_mass < LOW_LABEL_MASS
    }

    /// 1 if the true motive is the likeliest, and a share of 1 if it is one of several that tie.
    pub fn credit(&self, truth: Truth) -> f64 {
        let peak = self.probabilities.iter().copied().fold(0.0, f64::max);
        let is_likeliest = |probability: f64| probability > peak - TIE;
        let tied = self.probabilities.iter().filter(|probability| is_likeliest(**probability)).count();
        if is_likeliest(self.probabilities[truth.reveal()]) { 1.0 / tied as f64 } else { 0.0 }
    }

    /// The squared distance from certainty in the true motive: 0 at best, 2 at worst.
    pub fn brier(&self, truth: Truth) -> f64 {
        let error = |(motive, probability): (usize, &f64)| (probability - f64::from(motive == truth.reveal())).powi(2);
        self.probabilities.iter().enumerate().map(error).sum()
    }

    /// 1 if the odds of this episode's motive against its twin's are higher here than in the twin,
    /// ½ if they are the same, and 0 otherwise.
    pub fn twin_credit(&self, truth: Truth, twin: &Self, twin_truth: Truth) -> f64 {
        let (own, other) = (truth.reveal(), twin_truth.reveal());
        let right = self.probabilities[own] * twin.probabilities[other];
        let wrong = self.probabilities[other] * twin.probabilities[own];
        if (right - wrong).abs() <= TIE * (right + wrong) { 0.5 } else { f64::from(right > wrong) }
    }
}
