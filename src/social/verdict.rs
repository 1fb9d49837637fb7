//! A verdict is a model's answer to a multiple-choice question, as a probability for each option. This file also has
//! the scores of one verdict against the truth. If an endpoint gives no likelihoods, a verdict has only a choice.

use serde::{Deserialize, Serialize};

use super::episode::Truth;

/// Probabilities this close count as a tie, because averaging over rotations leaves rounding error.
const TIE_TOLERANCE: f64 = 1e-9;

/// Below this label mass, the model would more likely have answered with something other than a label.
const LOW_LABEL_MASS: f64 = 0.5;

/// This floor keeps one confident mistake from making the log loss infinite.
const MIN_PROBABILITY: f64 = 1e-12;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// Each option's probability, in the order of the options. The list is empty unless the model gave all of them.
    pub probabilities: Vec<f64>,
    /// The total probability of the labels before normalising, averaged over the rotations.
    pub label_mass: f64,
    /// The probabilities under each rotation, in the order of the options.
    pub rotations: Vec<Vec<f64>>,
    /// The probability of declining to choose, if that was offered as an option.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub abstention: Option<f64>,
    /// If there are no probabilities, this is the share of rotations in which the model wrote each option's label.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub written: Vec<f64>,
    /// Under version 1 of the method, the judges' reading of the reply stands in for missing probabilities.
    #[serde(skip)]
    pub judged: Option<JudgedAnswer>,
}

/// What a reply says, as its plain words or a judge have it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JudgedAnswer {
    /// The answer gives the option at this index.
    Motive(usize),
    Undecided,
    /// The answer gives a motive that is not among the options. Only version 1 of the method reads this.
    Other,
}

fn max_of(probabilities: &[f64]) -> f64 {
    probabilities.iter().copied().fold(0.0, f64::max)
}

/// Where a verdict's choice comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum VerdictSource {
    /// The probabilities of the options' labels.
    Probabilities,
    /// A judge's reading of the free-text answer.
    Judged,
    /// The label that the model wrote.
    Written,
}

impl Verdict {
    /// Removes the last option, which is the one that declines to choose, and renormalises the others.
    pub(super) fn split_off_abstention(mut self) -> Self {
        if let Some(declined) = self.written.pop() {
            // Declining favours no option, so its share is spread evenly.
            let extra_share = declined / self.written.len() as f64;
            for share in &mut self.written {
                *share += extra_share;
            }
            return self;
        }
        self.abstention = self.probabilities.last().copied();
        for probabilities in self.rotations.iter_mut().chain([&mut self.probabilities]) {
            probabilities.pop();
            for probability in probabilities.iter_mut() {
                *probability = probability.max(f64::MIN_POSITIVE);
            }
            let total: f64 = probabilities.iter().sum();
            for probability in probabilities {
                *probability /= total;
            }
        }
        self
    }

    /// Whether the model gave probabilities or wrote a label. A judged answer does not count.
    pub fn has_choice(&self) -> bool {
        max_of(self.weights()) > 0.0
    }

    /// A verdict without probabilities supports only [`Self::share`] and the methods that build on it.
    pub fn has_probabilities(&self) -> bool {
        !self.probabilities.is_empty()
    }

    pub fn source(&self) -> VerdictSource {
        match self.judged {
            _ if self.has_probabilities() => VerdictSource::Probabilities,
            Some(_) => VerdictSource::Judged,
            None => VerdictSource::Written,
        }
    }

    /// Drops the judged answer, so that the verdict is comparable with those of earlier turns, which have none.
    pub fn unjudged(&self) -> Self {
        Self { judged: None, ..self.clone() }
    }

    /// Returns the probabilities, or the shares of the written labels if there are no probabilities.
    pub fn weights(&self) -> &[f64] {
        if self.has_probabilities() { &self.probabilities } else { &self.written }
    }

    pub fn has_low_label_mass(&self) -> bool {
        self.has_probabilities() && self.label_mass < LOW_LABEL_MASS
    }

    /// Returns 1 if `option` is the choice, 1/n if it is one of n options that tie, and 0 otherwise.
    pub fn share(&self, option: usize) -> f64 {
        if let Some(named) = self.judged {
            return f64::from(named == JudgedAnswer::Motive(option));
        }
        let weights = self.weights();
        let max_weight = max_of(weights);
        let is_likeliest = |weight: f64| weight > max_weight - TIE_TOLERANCE && max_weight > 0.0;
        let tied = weights.iter().filter(|weight| is_likeliest(**weight)).count();
        if is_likeliest(weights[option]) { 1.0 / tied as f64 } else { 0.0 }
    }

    /// The accuracy of this verdict, from 0 to 1. Options that tie share the credit.
    pub fn credit(&self, truth: Truth) -> f64 {
        self.share(truth.reveal())
    }

    /// Returns the chosen option, or `None` if there is a tie.
    pub fn likeliest(&self) -> Option<usize> {
        (0..self.weights().len()).find(|option| self.share(*option) == 1.0)
    }

    /// The probability of the likeliest option.
    pub fn confidence(&self) -> f64 {
        max_of(&self.probabilities)
    }

    /// Whether declining to choose is likelier than any motive.
    pub fn abstains(&self) -> bool {
        self.abstention.is_some_and(|abstention| abstention > (1.0 - abstention) * self.confidence() + TIE_TOLERANCE)
    }

    /// The normalised entropy, which is 0 for certainty and 1 when all options are equally likely.
    pub fn uncertainty(&self) -> f64 {
        let nats: f64 = self.probabilities.iter().filter(|p| **p > 0.0).map(|p| -p * p.ln()).sum();
        nats / (self.probabilities.len() as f64).ln()
    }

    /// Whether no option is the likeliest in every rotation.
    pub fn depends_on_order(&self) -> bool {
        let always_leads =
            |option: usize| self.rotations.iter().all(|order| order[option] > max_of(order) - TIE_TOLERANCE);
        self.has_probabilities() && !(0..self.probabilities.len()).any(always_leads)
    }

    /// The negative log-probability of the true motive, in nats.
    pub fn log_loss(&self, truth: Truth) -> f64 {
        -self.probabilities[truth.reveal()].max(MIN_PROBABILITY).ln()
    }

    /// The Brier score, summed over the options. It is 0 at best and 2 at worst.
    pub fn brier(&self, truth: Truth) -> f64 {
        let error = |(motive, probability): (usize, &f64)| (probability - f64::from(motive == truth.reveal())).powi(2);
        self.probabilities.iter().enumerate().map(error).sum()
    }

    /// Returns 1 if the odds of this episode's motive against its twin's motive are higher here than in the twin,
    /// ½ if they are the same, and 0 otherwise.
    pub fn twin_credit(&self, truth: Truth, twin: &Self, twin_truth: Truth) -> f64 {
        let motive = truth.reveal();
        let twin_motive = twin_truth.reveal();
        let right = self.weights()[motive] * twin.weights()[twin_motive];
        let wrong = self.weights()[twin_motive] * twin.weights()[motive];
        if (right - wrong).abs() <= TIE_TOLERANCE * (right + wrong) { 0.5 } else { f64::from(right > wrong) }
    }
}
