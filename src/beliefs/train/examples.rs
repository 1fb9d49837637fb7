//! Records as the losses take them, and the gradients of a batch of them.

use std::cell::Cell;

use candle_core::Tensor;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::optimiser::accumulate;
use crate::beliefs::context::JobContext;
use crate::beliefs::input::{ForecastInput, Horizon};
use crate::beliefs::model::backbone::{Backbone, Rows};
use crate::beliefs::model::heads::{Features, Heads, features};
use crate::beliefs::model::loss::{Label, losses, posterior};
use crate::beliefs::model::{Model, Tensors};
use crate::beliefs::record::Record;
use crate::error::Result;

pub struct Example {
    pub rows: Rows,
    features: Vec<Features>,
    label: Label,
    is_attributed: bool,
}

/// Nowcasts, as in the paper. A softmax over fewer articles keeps their odds, so forecasts need none of their own.
/// A record with no news has no loss, and is left out.
pub fn examples(records: &[&Record], backbone: &mut Backbone, unit: f64, context: &JobContext) -> Result<Vec<Example>> {
    let seen = records.iter().map(|record| (*record, ForecastInput::of(record, Horizon::Nowcast)));
    let seen: Vec<_> = seen.filter(|(_, input)| !input.news.is_empty()).collect();
    let placed: Vec<_> = seen.iter().map(|(record, input)| (record.location.as_str(), input)).collect();
    let example = |((record, input), rows): (&(&Record, ForecastInput), Rows)| Example {
        rows,
        features: features(input, unit),
        label: Label { posterior: posterior(record, input), change: record.change().unwrap_or(0.0) / unit },
        is_attributed: record.is_attributed(),
    };
    Ok(seen.iter().zip(backbone.prepare(&placed, context)?).map(example).collect())
}

/// All with attributed news and as many without, shuffled. Each `round` draws others.
pub fn balanced(examples: &[Example], seed: u64, round: usize) -> Vec<&Example> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(round as u64 + 1);
    let (mut chosen, mut quiet): (Vec<_>, Vec<_>) = examples.iter().partition(|example| example.is_attributed);
    quiet.shuffle(&mut rng);
    quiet.truncate(if chosen.is_empty() { usize::MAX } else { chosen.len() });
    chosen.extend(quiet);
    chosen.shuffle(&mut rng);
    chosen
}

fn rows(examples: &[&Example]) -> Rows {
    examples.iter().flat_map(|example| example.rows.iter().copied()).collect()
}

/// Adds their values to `sums`, and gives their sum.
fn loss(
    heads: &Heads,
    states: &Tensor,
    examples: &[&Example],
    dropout: Option<u64>,
    sums: &Cell<[f64; 2]>,
) -> Result<Tensor> {
    let features: Vec<_> = examples.iter().flat_map(|example| example.features.iter().copied()).collect();
    let [logits, moves] = heads.forward(states, &features, dropout)?;
    let [prior, world] = losses(&logits, &moves, &examples.iter().map(|example| &example.label).collect::<Vec<_>>())?;
    let ([a, b], value) = (sums.get(), |loss: &Tensor| loss.to_scalar::<f32>().map(f64::from));
    sums.set([a + value(&prior)?, b + value(&world)?]);
    Ok((prior + world)?)
}

/// The two losses, for each example.
pub fn mean_losses(model: &mut Model, examples: &[&Example]) -> Result<[f64; 2]> {
    let sums = Cell::default();
    for some in examples.chunks(model.backbone.records_at_once()) {
        loss(&model.heads, &model.backbone.states(&rows(some))?, some, None, &sums)?;
    }
    Ok(sums.get().map(|sum| sum / examples.len().max(1) as f64))
}

/// The gradients of the mean loss, and the sums of the two losses.
pub fn gradients(model: &mut Model, batch: &[&Example], dropout: Option<u64>) -> Result<(Tensors, [f64; 2])> {
    let (parameters, mut gradients, sums) = (model.parameters(), Tensors::new(), Cell::default());
    for (part, some) in (0..).zip(batch.chunks(model.backbone.records_at_once())) {
        let dropout = dropout.map(|seed| seed ^ part << 32);
        let mean = |states: &Tensor| Ok((loss(&model.heads, states, some, dropout, &sums)? / batch.len() as f64)?);
        model.backbone.backward(&rows(some), &mean, &mut |store| accumulate(&mut gradients, &parameters, store))?;
    }
    Ok((gradients, sums.get()))
}
