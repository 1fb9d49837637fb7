//! Reads a probability for each option from a model's likelihoods, and scores it against the truth.
//! Where an endpoint gives no likelihoods, a verdict has a choice and no probabilities.

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::judge::Named;
use crate::error::{Error, Result};
use crate::llm::{Llm, Prompt, Scores};
use crate::social::episode::Truth;

/// Probabilities this close are a tie: averaging over rotations leaves rounding error.
const TIE: f64 = 1e-9;

/// Below this, the model would more likely have answered with something other than a label.
const LOW_LABEL_MASS: f64 = 0.5;

/// Keeps one confident mistake from making the log loss infinite.
const LEAST_PROBABILITY: f64 = 1e-12;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// In the order of the options. Empty unless the model gave every one.
    pub probabilities: Vec<f64>,
    /// The probability of all labels together, before normalising, averaged over rotations.
    pub label_mass: f64,
    /// The probabilities under each rotation, in the order of the options.
    pub rotations: Vec<Vec<f64>>,
    /// The probability of declining to choose, where that was offered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub abstention: Option<f64>,
    /// With no probabilities, the share of rotations in which the model wrote each option's label.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub written: Vec<f64>,
    /// With no probabilities, the judges' reading of the answer, which then decides.
    #[serde(skip)]
    pub judged: Option<Named>,
}

/// Options with their letters, as a prompt lists them.
pub type Listed<'a> = [(char, &'a str)];

/// As [`read`], but a model that gives neither probabilities nor a label has failed.
pub async fn choose(
    model: &dyn Llm,
    options: &[&str],
    fixed: &[&str],
    prompt: impl Fn(&Listed) -> Result<Prompt>,
) -> Result<Verdict> {
    read(model, options, fixed, prompt).await?.with_a_choice()
}

/// The indices of `options` in the order that the rotation `shift` lists them. Rotations start from the options
/// sorted by their text, so that they are the same however the options were written down.
pub fn rotation(options: &[impl Ord], shift: usize) -> Vec<usize> {
    let mut order: Vec<_> = (0..options.len()).collect();
    order.sort_by_key(|option| &options[*option]);
    order.rotate_left(shift % options.len());
    order
}

/// Asks once for each rotation of `options`, so that every option has every label once and a liking
/// for a label cancels out. `fixed` options always come last.
pub async fn read(
    model: &dyn Llm,
    options: &[&str],
    fixed: &[&str],
    prompt: impl Fn(&Listed) -> Result<Prompt>,
) -> Result<Verdict> {
    let count = options.len();
    let all = [options, fixed].concat();
    let orders: Vec<Vec<_>> =
        (0..count).map(|shift| rotation(options, shift).into_iter().chain(count..all.len()).collect()).collect();
    let ask = async |shift: usize| {
        let listed: Vec<_> = ('A'..).zip(orders[shift].iter().map(|option| all[*option])).collect();
        model.score(prompt(&listed)?, listed.iter().map(|(label, _)| format!(" {label}")).collect()).await
    };
    let replies = join_all((0..count).map(ask)).await.into_iter().collect::<Result<Vec<_>>>()?;
    if replies.iter().any(|scores| scores.logprobs.is_empty()) {
        let mut written = vec![0.0; all.len()];
        for option in orders.iter().zip(&replies).filter_map(|(order, scores)| Some(order[scores.choice()?])) {
            written[option] += 1.0 / count as f64;
        }
        return Ok(Verdict { written, ..Verdict::default() });
    }
    let mut rotations = Vec::new();
    let mut label_mass = 0.0;
    for (order, Scores { logprobs, .. }) in orders.iter().zip(replies) {
        let peak = logprobs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = logprobs.iter().map(|logprob| (logprob - peak).exp()).sum();
        let mut probabilities = vec![0.0; all.len()];
        for (option, logprob) in order.iter().zip(logprobs) {
            probabilities[*option] = (logprob - peak).exp() / total;
        }
        rotations.push(probabilities);
        label_mass += peak.exp() * total / count as f64;
    }
    let mean = |option: usize| rotations.iter().map(|rotation| rotation[option]).sum::<f64>() / count as f64;
    Ok(Verdict { probabilities: (0..all.len()).map(mean).collect(), label_mass, rotations, ..Verdict::default() })
}

/// The probability of "Yes" against "No"; or, from a model that gives none, its vote as 1 or 0.
pub async fn yes(model: &dyn Llm, prompt: Result<Prompt>) -> Result<f64> {
    let Scores { logprobs, written, .. } = model.score(prompt?, vec!["Yes".into(), "No".into()]).await?;
    match logprobs[..] {
        [yes, no] => Ok(1.0 / (1.0 + (no - yes).exp())),
        _ => written.map(|choice| f64::from(choice == 0)).ok_or_else(no_choice),
    }
}

fn no_choice() -> Error {
    Error::call("the endpoint gave no log-probabilities for the labels, and its reply names none of them")
}

fn peak(probabilities: &[f64]) -> f64 {
    probabilities.iter().copied().fold(0.0, f64::max)
}

impl Verdict {
    /// Takes the last option as the one that declines to choose, and the rest as all there is.
    pub fn with_abstention(mut self) -> Self {
        if let Some(declined) = self.written.pop() {
            // To decline is to favour no option.
            let each = declined / self.written.len() as f64;
            self.written.iter_mut().for_each(|share| *share += each);
            return self;
        }
        self.abstention = self.probabilities.last().copied();
        for probabilities in self.rotations.iter_mut().chain([&mut self.probabilities]) {
            probabilities.pop();
            probabilities.iter_mut().for_each(|probability| *probability = probability.max(f64::MIN_POSITIVE));
            let total: f64 = probabilities.iter().sum();
            probabilities.iter_mut().for_each(|probability| *probability /= total);
        }
        self
    }

    pub fn with_a_choice(self) -> Result<Self> {
        if self.has_choice() { Ok(self) } else { Err(no_choice()) }
    }

    /// Of its own, and not by a judge.
    pub fn has_choice(&self) -> bool {
        peak(self.weights()) > 0.0
    }

    /// Without them, only its choice can be read: [`Self::share`] and what builds on that.
    pub fn has_probabilities(&self) -> bool {
        !self.probabilities.is_empty()
    }

    /// What its choice is read from.
    pub fn reading(&self) -> &'static str {
        match self.judged {
            _ if self.has_probabilities() => "probabilities",
            Some(_) => "judged",
            None => "written",
        }
    }

    /// To set beside a conversation's earlier turns, which have no judged answer.
    pub fn unjudged(&self) -> Self {
        Self { judged: None, ..self.clone() }
    }

    /// The probabilities, or else the written labels' shares.
    pub fn weights(&self) -> &[f64] {
        if self.has_probabilities() { &self.probabilities } else { &self.written }
    }

    pub fn has_low_label_mass(&self) -> bool {
        self.has_probabilities() && self.label_mass < LOW_LABEL_MASS
    }

    /// 1 if `option` is the likeliest, and a share of 1 if it is one of several that tie.
    pub fn share(&self, option: usize) -> f64 {
        if let Some(named) = self.judged {
            return f64::from(named == Named::Motive(option));
        }
        let (weights, most) = (self.weights(), peak(self.weights()));
        let is_likeliest = |weight: f64| weight > most - TIE && most > 0.0;
        let tied = weights.iter().filter(|weight| is_likeliest(**weight)).count();
        if is_likeliest(weights[option]) { 1.0 / tied as f64 } else { 0.0 }
    }

    pub fn credit(&self, truth: Truth) -> f64 {
        self.share(truth.reveal())
    }

    /// Absent for a tie.
    pub fn likeliest(&self) -> Option<usize> {
        (0..self.weights().len()).find(|option| self.share(*option) == 1.0)
    }

    /// The probability of the likeliest option.
    pub fn confidence(&self) -> f64 {
        peak(&self.probabilities)
    }

    /// Whether declining to choose is likelier than any motive.
    pub fn abstains(&self) -> bool {
        self.abstention.is_some_and(|abstention| abstention > (1.0 - abstention) * self.confidence() + TIE)
    }

    /// The entropy: 0 when sure, and 1 when all options are equally likely.
    pub fn uncertainty(&self) -> f64 {
        let nats: f64 = self.probabilities.iter().filter(|p| **p > 0.0).map(|p| -p * p.ln()).sum();
        nats / (self.probabilities.len() as f64).ln()
    }

    /// Whether no option is likeliest in every order.
    pub fn depends_on_order(&self) -> bool {
        let always_leads = |option: usize| self.rotations.iter().all(|order| order[option] > peak(order) - TIE);
        self.has_probabilities() && !(0..self.probabilities.len()).any(always_leads)
    }

    /// In nats.
    pub fn log_loss(&self, truth: Truth) -> f64 {
        -self.probabilities[truth.reveal()].max(LEAST_PROBABILITY).ln()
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
