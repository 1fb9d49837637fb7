//! Asks a model a multiple-choice or a yes-or-no question, and reads its answer from the likelihoods of the labels.
//! If an endpoint gives no likelihoods, the label that the model wrote is used instead.

use futures::future::join_all;

use super::verdict::Verdict;
use crate::error::{Error, Result};
use crate::llm::{Llm, Prompt, Scores};

/// An option's letter and its text. It is a tuple because the templates unpack it as one.
pub type LabelledOption<'a> = (char, &'a str);

/// Asks once for each rotation of `options`, so that every option gets every label once and a bias toward a label
/// cancels out. The `fixed_options` always come last, in the prompt and in the verdict.
pub async fn ask(
    model: &dyn Llm,
    options: &[&str],
    fixed_options: &[&str],
    prompt: impl Fn(&[LabelledOption]) -> Result<Prompt>,
) -> Result<Verdict> {
    let all_options = [options, fixed_options].concat();
    let order = |shift| rotation(options, shift).into_iter().chain(options.len()..all_options.len()).collect();
    ask_in_orders(model, &all_options, &Vec::from_iter((0..options.len()).map(order)), prompt).await
}

/// Asks once for each of `orders`, which list the indices of all the options.
pub async fn ask_in_orders(
    model: &dyn Llm,
    options: &[&str],
    orders: &[Vec<usize>],
    prompt: impl Fn(&[LabelledOption]) -> Result<Prompt>,
) -> Result<Verdict> {
    let score = async |order: &Vec<usize>| {
        let labelled = label_options(options, order);
        let labels = labelled.iter().map(|(label, _)| format!(" {label}")).collect();
        model.score(prompt(&labelled)?, labels).await
    };
    let replies = join_all(orders.iter().map(score)).await.into_iter().collect::<Result<Vec<_>>>()?;
    if replies.iter().any(|scores| scores.logprobs.is_empty()) {
        Ok(count_written_labels(orders, &replies, options.len()))
    } else {
        Ok(average_probabilities(orders, &replies, options.len()))
    }
}

/// Fails if the model gave neither probabilities nor a label.
pub fn require_choice(verdict: Verdict) -> Result<Verdict> {
    if verdict.has_choice() { Ok(verdict) } else { Err(no_choice_error()) }
}

/// Returns the probability of "Yes" against "No". A model that gives no probabilities counts as 1 or 0.
pub async fn probability_of_yes(model: &dyn Llm, prompt: Prompt) -> Result<f64> {
    let Scores { logprobs, written, .. } = model.score(prompt, vec!["Yes".into(), "No".into()]).await?;
    match logprobs[..] {
        [yes, no] => Ok(1.0 / (1.0 + (no - yes).exp())),
        _ => written.map(|choice| f64::from(choice == 0)).ok_or_else(no_choice_error),
    }
}

/// The indices of `options` in the order in which the rotation `shift` lists them. Rotations start from the options
/// sorted by their text, so they do not depend on the order in which the options were written down.
pub fn rotation(options: &[impl Ord], shift: usize) -> Vec<usize> {
    let mut order: Vec<_> = (0..options.len()).collect();
    order.sort_by_key(|option| &options[*option]);
    order.rotate_left(shift % options.len());
    order
}

/// Lists the options in the given order, labelled from "A".
pub fn label_options<'a>(options: &'a [impl AsRef<str>], order: &[usize]) -> Vec<LabelledOption<'a>> {
    ('A'..).zip(order.iter().map(|option| options[*option].as_ref())).collect()
}

/// Takes the softmax over the labels in each rotation, and averages each option's probability over the rotations.
fn average_probabilities(orders: &[Vec<usize>], replies: &[Scores], option_count: usize) -> Verdict {
    let rotation_count = orders.len() as f64;
    let mut rotations = Vec::new();
    let mut label_mass = 0.0;
    for (order, Scores { logprobs, .. }) in orders.iter().zip(replies) {
        let max_logprob = logprobs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = logprobs.iter().map(|logprob| (logprob - max_logprob).exp()).sum();
        let mut probabilities = vec![0.0; option_count];
        for (option, logprob) in order.iter().zip(logprobs) {
            probabilities[*option] = (logprob - max_logprob).exp() / total;
        }
        rotations.push(probabilities);
        label_mass += max_logprob.exp() * total / rotation_count;
    }
    let mean = |option: usize| rotations.iter().map(|rotation| rotation[option]).sum::<f64>() / rotation_count;
    Verdict { probabilities: (0..option_count).map(mean).collect(), label_mass, rotations, ..Verdict::default() }
}

/// Gives each option the share of rotations in which the model chose it.
fn count_written_labels(orders: &[Vec<usize>], replies: &[Scores], option_count: usize) -> Verdict {
    let mut written = vec![0.0; option_count];
    for (order, scores) in orders.iter().zip(replies) {
        if let Some(position) = scores.choice() {
            written[order[position]] += 1.0 / orders.len() as f64;
        }
    }
    Verdict { written, ..Verdict::default() }
}

fn no_choice_error() -> Error {
    Error::call("the endpoint gave no log-probabilities for the labels, and its reply names none of them")
}
