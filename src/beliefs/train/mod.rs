//! Fits the prior attributor and the world model, and then asks held-out days how far to trust them.

mod checkpoint;
mod examples;
mod optimiser;
mod split;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use self::checkpoint::Checkpoint;
use self::examples::{Example, balanced, examples, gradients, mean_losses};
use super::baselines::PriceBaselines;
use super::context::JobContext;
use super::forecast::read;
use super::input::{ForecastInput, Horizon};
use super::model::Model;
use super::model::backbone::Backbone;
use super::model::card::{self, BackboneId, Calibration, Epoch, ModelCard, Tune};
use super::model::conformal::ConformalScores;
use super::model::heads::{HEADS, Heads};
use super::model::shrinkage::{Shrinkage, ValidationMove};
use super::record::Record;
use super::time::day_of;
use crate::error::{Error, Result};
use crate::stats::{MIN_CLUSTERS, mean};

/// Whatever is tuned under them.
const HEADS_RATE: f64 = 1e-3;

/// States that set the heads' scaling. A tuned backbone must compute them for that alone.
const SAMPLED_STATES: [usize; 2] = [4096, 128];

const SAVE_EVERY: Duration = Duration::from_secs(120);

pub struct Settings {
    pub backbone: BackboneId,
    pub tune: Tune,
    pub rank: usize,
    /// Only targets before this time are used.
    pub until: Option<f64>,
    pub epochs: Option<usize>,
    /// Epochs with no gain in validation after which it stops.
    pub patience: Option<usize>,
    pub batch: Option<usize>,
    /// Of the heads when they alone are tuned, and otherwise of the backbone.
    pub learning_rate: Option<f64>,
    pub seed: u64,
}

struct Schedule {
    epochs: usize,
    patience: usize,
    batch: usize,
    rate: f64,
}

impl Settings {
    fn schedule(&self) -> Schedule {
        let (epochs, patience, batch, rate) = match self.tune {
            Tune::Heads => (200, 20, 32, HEADS_RATE),
            Tune::Lora => (6, 2, 8, 1e-4),
            Tune::Full => (6, 2, 8, 1e-5),
        };
        Schedule {
            epochs: self.epochs.unwrap_or(epochs),
            patience: self.patience.unwrap_or(patience),
            batch: self.batch.unwrap_or(batch),
            rate: self.learning_rate.unwrap_or(rate),
        }
    }

    /// Not the epochs or the patience: a training may be taken further.
    fn recipe(&self, parts: &[Vec<&Record>; 3]) -> Result<Value> {
        let mut records = blake3::Hasher::new();
        serde_json::to_writer(&mut records, parts).map_err(Error::failure)?;
        let Schedule { batch, rate, .. } = self.schedule();
        Ok(json!({
            "--model": self.backbone.hashes, "--tune": self.tune, "--rank": self.rank, "--batch": batch,
            "--learning-rate": rate, "--seed": self.seed, "its records, or --until": records.finalize().to_string(),
        }))
    }
}

/// Goes on from the checkpoint in `folder`, if there is one.
pub fn train(
    records: &[Record],
    mut backbone: Backbone,
    settings: &Settings,
    folder: &Path,
    context: &JobContext,
) -> Result<ModelCard> {
    let parts = split::by_time(records, settings.until)?;
    let [training, validation, calibration] = &parts;
    std::fs::create_dir_all(folder).map_err(|error| Error::writing(folder, error))?;
    let busy =
        || Error::in_file(folder, "another process is training here").help("wait for it, or choose another --out");
    let _lock = crate::store::lock(&folder.join(".lock"))?.ok_or_else(busy)?;
    let mut checkpoint = Checkpoint::open(folder, settings.recipe(&parts)?)?;
    if !validation.iter().any(|record| record.is_attributed()) {
        (context.note)(
            "warning: no record of the validation days has attributed news, so they can show no gain".into(),
        );
    }
    let days = validation.iter().map(|record| day_of(record.target_time())).collect::<BTreeSet<_>>().len();
    if days < MIN_CLUSTERS {
        (context.note)(format!(
            "warning: showing a gain takes {MIN_CLUSTERS} validation days, and these records give {days}, so every \
             prediction will be “no change”; give about 40 days of targets, or more"
        ));
    }

    let attributed = training.iter().filter(|record| record.is_attributed()).filter_map(|record| record.change());
    let unit = mean(attributed.map(|change| change * change)).unwrap_or(0.0).sqrt().max(1e-3);
    let taught = examples(training, &mut backbone, unit, context)?;
    let held = examples(validation, &mut backbone, unit, context)?;
    let states = sample_states(&taught, &mut backbone, settings)?;
    let mut model = Model { heads: Heads::new(&states, settings.seed)?, backbone, unit };
    if checkpoint.restore(&model)? {
        (context.note)(format!("going on from the checkpoint, after {} epochs", checkpoint.progress.epochs.len()));
    }
    descend(&mut model, &taught, &balanced(&held, settings.seed, 0), &mut checkpoint, settings, context)?;
    model.set(&checkpoint.best, "")?;

    let inputs: Vec<_> =
        training.iter().chain(validation).map(|own| (ForecastInput::of(own, Horizon::Forecast), own)).collect();
    let realised: Vec<_> = inputs.iter().filter_map(|(input, record)| Some((input, record.change()?))).collect();
    let card = ModelCard {
        version: card::VERSION,
        backbone: settings.backbone.clone(),
        tune: settings.tune,
        rank: settings.rank,
        hidden: states.dim(1)?,
        unit,
        periods: parts.each_ref().map(|records| split::period(records)),
        epochs: checkpoint.progress.epochs,
        nowcast: calibrate(&mut model, validation, calibration, Horizon::Nowcast, context)?,
        forecast: calibrate(&mut model, validation, calibration, Horizon::Forecast, context)?,
        rules: PriceBaselines::fit(&realised),
        weights: model.save(folder)?,
    };
    card.write(folder)?;
    Ok(card)
}

fn sample_states(taught: &[Example], backbone: &mut Backbone, settings: &Settings) -> Result<candle_core::Tensor> {
    let (most, mut seen) = (SAMPLED_STATES[usize::from(settings.tune != Tune::Heads)], BTreeSet::new());
    let mut states = Vec::new();
    for example in balanced(taught, settings.seed, 0) {
        let new: Vec<_> = example.rows.iter().copied().filter(|row| seen.len() < most && seen.insert(*row)).collect();
        if !new.is_empty() {
            states.push(backbone.states(&new)?);
        }
    }
    if states.is_empty() {
        return Err(Error::input("no record of the training days has news from before its target")
            .help("check the articles' `published_at`"));
    }
    Ok(candle_core::Tensor::cat(&states, 0)?)
}

fn descend(
    model: &mut Model,
    taught: &[Example],
    held: &[&Example],
    checkpoint: &mut Checkpoint,
    settings: &Settings,
    context: &JobContext,
) -> Result<()> {
    let (schedule, parameters) = (settings.schedule(), model.parameters());
    let is_head = |name: &str| HEADS.iter().any(|head| name.starts_with(head));
    let rate = |name: &str| if settings.tune != Tune::Heads && is_head(name) { HEADS_RATE } else { schedule.rate };
    if checkpoint.progress.lowest.is_none() {
        keep_best(model, held, checkpoint, settings.tune)?;
    }
    let (mut pace, mut saved) = (context.pace(), Instant::now());
    while checkpoint.progress.epochs.len() < schedule.epochs
        && checkpoint.progress.epochs_without_gain < schedule.patience
    {
        let number = checkpoint.progress.epochs.len() + 1;
        let chosen = balanced(taught, settings.seed, number);
        for batch in chosen.chunks(schedule.batch).skip(checkpoint.progress.batches) {
            let progress = &mut checkpoint.progress;
            let (gradients, [prior, world]) = gradients(model, batch, Some(!settings.seed ^ progress.steps as u64))?;
            (progress.batches, progress.steps) = (progress.batches + 1, progress.steps + 1);
            progress.sums = [progress.sums[0] + prior, progress.sums[1] + world];
            checkpoint.optimiser.step(&parameters, &gradients, progress.steps, rate)?;
            pace(&|| {
                format!("epoch {number}: batch {} of {}", progress.batches, chosen.len().div_ceil(schedule.batch))
            });
            if saved.elapsed() >= SAVE_EVERY {
                checkpoint.save(model)?;
                saved = Instant::now();
            }
        }
        let validation = keep_best(model, held, checkpoint, settings.tune)?;
        let progress = &mut checkpoint.progress;
        let training = std::mem::take(&mut progress.sums).map(|sum| sum / chosen.len() as f64);
        progress.batches = 0;
        progress.epochs.push(Epoch { training, validation });
        if settings.tune != Tune::Heads || number.is_multiple_of(10) {
            let [(a, b), (c, d)] = [training, validation].map(Into::into);
            (context.note)(format!(
                "epoch {number}: prior {a:.4}, world model {b:.4}; in validation {c:.4} and {d:.4}"
            ));
        }
    }
    checkpoint.save(model)
}

/// Gives the validation losses. Over a frozen backbone the heads share nothing, so each keeps its own best.
fn keep_best(model: &mut Model, held: &[&Example], checkpoint: &mut Checkpoint, tune: Tune) -> Result<[f64; 2]> {
    let (losses, progress) = (mean_losses(model, held)?, &mut checkpoint.progress);
    if !losses.iter().all(|loss| loss.is_finite()) {
        return Err(Error::failure("the losses are no longer finite").help("lower --learning-rate"));
    }
    let lowest = progress.lowest.unwrap_or([f64::INFINITY; 2]);
    let together = losses.iter().sum::<f64>() < lowest.iter().sum();
    let gained = [0, 1].map(|head| if tune == Tune::Heads { losses[head] < lowest[head] } else { together });
    for (name, parameter) in model.parameters() {
        if gained[usize::from(name.starts_with(HEADS[1]))] {
            checkpoint.best.insert(name, parameter.copy()?.detach());
        }
    }
    progress.lowest = Some([0, 1].map(|head| if gained[head] { losses[head] } else { lowest[head] }));
    progress.epochs_without_gain = if gained.contains(&true) { 0 } else { progress.epochs_without_gain + 1 };
    Ok(losses)
}

/// The intervals get days of their own: errors on days that chose the shrinkage would be too small.
fn calibrate(
    model: &mut Model,
    validation: &[&Record],
    calibration: &[&Record],
    horizon: Horizon,
    context: &JobContext,
) -> Result<Calibration> {
    let realised = |record: &Record| record.change().unwrap_or(0.0);
    let held = validation.iter().zip(read(model, validation, horizon, context)?).map(|(record, (_, reading))| {
        ValidationMove { day: day_of(record.target_time()), predicted: reading.change(), realised: realised(record) }
    });
    let shrinkage = Shrinkage::fit(&held.collect::<Vec<_>>());
    let read = read(model, calibration, horizon, context)?;
    let errors = calibration.iter().zip(&read).map(|(record, (input, reading))| {
        (input, input.clamp_move(shrinkage.apply(reading.change())) - realised(record))
    });
    Ok(Calibration { shrinkage, errors: ConformalScores::of(errors) })
}
