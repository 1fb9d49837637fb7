//! Turns records into training examples, samples each epoch's examples, and computes the losses and the gradients
//! of a batch.

use std::cell::Cell;

use candle_core::Tensor;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::optimiser::accumulate;
use crate::beliefs::context::JobContext;
use crate::beliefs::input::{ForecastInput, Horizon};
use crate::beliefs::model::backbone::{Backbone, PromptId};
use crate::beliefs::model::heads::{Features, Heads, features};
use crate::beliefs::model::loss::{Label, Losses, posterior, summed_loss};
use crate::beliefs::model::{Model, Tensors};
use crate::beliefs::record::Record;
use crate::error::Result;

pub struct Example {
    pub prompt_ids: Vec<PromptId>,
    features: Vec<Features>,
    label: Label,
    is_attributed: bool,
}

/// Makes an example of each record that has news. A record with no news has no loss.
///
/// The examples are nowcasts, as in the paper. A softmax over fewer articles keeps their odds, so forecasts need no
/// separate examples.
pub fn make_examples(
    records: &[&Record],
    backbone: &mut Backbone,
    move_scale: f64,
    context: &JobContext,
) -> Result<Vec<Example>> {
    let inputs = records.iter().map(|record| (*record, ForecastInput::of(record, Horizon::Nowcast)));
    let inputs: Vec<_> = inputs.filter(|(_, input)| !input.news.is_empty()).collect();
    let located: Vec<_> = inputs.iter().map(|(record, input)| (record.location.as_str(), input)).collect();
    let prompt_ids = backbone.prepare(&located, context)?;
    let examples = inputs.iter().zip(prompt_ids).map(|((record, input), prompt_ids)| Example {
        prompt_ids,
        features: features(input, move_scale),
        label: Label { posterior: posterior(record, input), change: record.change().unwrap_or(0.0) / move_scale },
        is_attributed: record.is_attributed(),
    });
    Ok(examples.collect())
}

/// Returns, shuffled, every example with attributed news and as many without. Each `epoch` draws a new sample of the
/// latter. If no example is attributed, all are returned.
pub fn balanced_sample(examples: &[Example], seed: u64, epoch: usize) -> Vec<&Example> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(epoch as u64 + 1);
    let (mut sample, mut unattributed): (Vec<_>, Vec<_>) = examples.iter().partition(|example| example.is_attributed);
    unattributed.shuffle(&mut rng);
    if !sample.is_empty() {
        unattributed.truncate(sample.len());
    }
    sample.extend(unattributed);
    sample.shuffle(&mut rng);
    sample
}

fn prompt_ids(examples: &[&Example]) -> Vec<PromptId> {
    examples.iter().flat_map(|example| example.prompt_ids.iter().copied()).collect()
}

/// Runs the heads on the examples' `states`, and returns their [`summed_loss`].
fn forward(
    heads: &Heads,
    states: &Tensor,
    examples: &[&Example],
    dropout_seed: Option<u64>,
) -> Result<(Tensor, Losses)> {
    let features: Vec<_> = examples.iter().flat_map(|example| example.features.iter().copied()).collect();
    let labels: Vec<_> = examples.iter().map(|example| &example.label).collect();
    summed_loss(&heads.forward(states, &features, dropout_seed)?, &labels)
}

/// The losses averaged over the examples, with no dropout.
pub fn mean_losses(model: &mut Model, examples: &[&Example]) -> Result<Losses> {
    let mut sums = Losses::default();
    for micro_batch in examples.chunks(model.backbone.micro_batch_size()) {
        let states = model.backbone.states(&prompt_ids(micro_batch))?;
        let (_, losses) = forward(&model.heads, &states, micro_batch, None)?;
        sums = sums.plus(losses);
    }
    Ok(sums.divided_by(examples.len().max(1)))
}

/// Returns the gradients of the batch's mean loss, and the losses summed over the batch.
pub fn batch_gradients(model: &mut Model, batch: &[&Example], dropout_seed: Option<u64>) -> Result<(Tensors, Losses)> {
    let parameters = model.parameters();
    let mut gradients = Tensors::new();
    let sums = Cell::new(Losses::default());
    for (index, micro_batch) in (0..).zip(batch.chunks(model.backbone.micro_batch_size())) {
        let dropout_seed = dropout_seed.map(|seed| seed ^ (index << 32));
        let mean_loss = |states: &Tensor| {
            let (total, losses) = forward(&model.heads, states, micro_batch, dropout_seed)?;
            sums.set(sums.get().plus(losses));
            Ok((total / batch.len() as f64)?)
        };
        let mut collect = |store| accumulate(&mut gradients, &parameters, store);
        model.backbone.backward(&prompt_ids(micro_batch), &mean_loss, &mut collect)?;
    }
    Ok((gradients, sums.get()))
}
