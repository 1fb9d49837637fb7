//! Trains a model. The records are `split` by time: the training days fit the prior attributor and the world model,
//! the validation days stop the training and choose the shrinkage, and the calibration days set the intervals.
//! Start with [`train`].

mod checkpoint;
mod examples;
mod optimiser;
mod split;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use candle_core::Tensor;
use serde_json::{Value, json};

use self::checkpoint::Checkpoint;
use self::examples::{Example, balanced_sample, batch_gradients, make_examples, mean_losses};
use self::split::Splits;
use super::baselines::PriceBaselines;
use super::context::JobContext;
use super::input::{ForecastInput, Horizon};
use super::model::Model;
use super::model::backbone::Backbone;
use super::model::card::{self, BackboneId, Calibration, Epoch, ModelCard, Tune};
use super::model::conformal::ConformalScores;
use super::model::heads::{Heads, PRIOR_PREFIX, WORLD_PREFIX};
use super::model::loss::Losses;
use super::model::shrinkage::{Shrinkage, ValidationMove};
use super::record::Record;
use super::time::day_of;
use crate::error::{Error, Result};
use crate::stats::{MIN_CLUSTERS, mean};

/// The heads' learning rate. `--learning-rate` replaces it only when the backbone is frozen.
const HEADS_LEARNING_RATE: f64 = 1e-3;

/// The number of states from which the heads' standardisation is estimated.
const MAX_SAMPLED_STATES_FROZEN: usize = 4096;
/// A tuned backbone samples fewer states, because it must compute them for that purpose alone.
const MAX_SAMPLED_STATES_TUNED: usize = 128;

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(120);

/// The user's settings. A hyperparameter that is `None` takes the default for `tune`.
pub struct Settings {
    pub backbone: BackboneId,
    pub tune: Tune,
    /// The rank of the LoRA adapters.
    pub rank: usize,
    /// Only targets before this time are used.
    pub until: Option<f64>,
    pub max_epochs: Option<usize>,
    /// Training stops after this many epochs with no lower validation loss.
    pub patience: Option<usize>,
    pub batch_size: Option<usize>,
    /// The learning rate of the backbone, or of the heads if the backbone is frozen.
    pub learning_rate: Option<f64>,
    pub seed: u64,
}

struct Hyperparameters {
    max_epochs: usize,
    patience: usize,
    batch_size: usize,
    learning_rate: f64,
}

impl Settings {
    fn hyperparameters(&self) -> Hyperparameters {
        let defaults = match self.tune {
            Tune::Heads => {
                Hyperparameters { max_epochs: 200, patience: 20, batch_size: 32, learning_rate: HEADS_LEARNING_RATE }
            }
            Tune::Lora => Hyperparameters { max_epochs: 6, patience: 2, batch_size: 8, learning_rate: 1e-4 },
            Tune::Full => Hyperparameters { max_epochs: 6, patience: 2, batch_size: 8, learning_rate: 1e-5 },
        };
        Hyperparameters {
            max_epochs: self.max_epochs.unwrap_or(defaults.max_epochs),
            patience: self.patience.unwrap_or(defaults.patience),
            batch_size: self.batch_size.unwrap_or(defaults.batch_size),
            learning_rate: self.learning_rate.unwrap_or(defaults.learning_rate),
        }
    }

    /// What must be unchanged for a checkpoint to be resumed. The epochs and the patience are left out, so that a
    /// finished training can be extended. The keys are stored in checkpoints, and shown in an error.
    fn fingerprint(&self, splits: &Splits) -> Result<Value> {
        let mut records_hash = blake3::Hasher::new();
        serde_json::to_writer(&mut records_hash, &[&splits.training, &splits.validation, &splits.calibration])
            .map_err(Error::failure)?;
        let Hyperparameters { batch_size, learning_rate, .. } = self.hyperparameters();
        Ok(json!({
            "--model": self.backbone.hashes,
            "--tune": self.tune,
            "--rank": self.rank,
            "--batch": batch_size,
            "--learning-rate": learning_rate,
            "--seed": self.seed,
            "its records, or --until": records_hash.finalize().to_string(),
        }))
    }
}

/// Trains a model into `folder`, and resumes from the checkpoint there if it has one.
pub fn train(
    records: &[Record],
    mut backbone: Backbone,
    settings: &Settings,
    folder: &Path,
    context: &JobContext,
) -> Result<ModelCard> {
    let splits = Splits::by_time(records, settings.until)?;
    std::fs::create_dir_all(folder).map_err(|error| Error::writing(folder, error))?;
    let busy =
        || Error::in_file(folder, "another process is training here").help("wait for it, or choose another --out");
    let _lock = crate::store::lock(&folder.join(".lock"))?.ok_or_else(busy)?;
    let mut checkpoint = Checkpoint::open(folder, settings.fingerprint(&splits)?)?;
    warn_of_weak_validation(&splits.validation, context);

    let move_scale = move_scale(&splits.training);
    let training = make_examples(&splits.training, &mut backbone, move_scale, context)?;
    let validation = make_examples(&splits.validation, &mut backbone, move_scale, context)?;
    let states = sample_states(&training, &mut backbone, settings)?;
    let mut model = Model { heads: Heads::new(&states, settings.seed)?, backbone, move_scale };
    if checkpoint.restore(&model)? {
        (context.note)(format!("resuming from the checkpoint; epochs done: {}", checkpoint.state.epochs.len()));
    }
    let validation = balanced_sample(&validation, settings.seed, 0);
    run_epochs(&mut model, &training, &validation, &mut checkpoint, settings, context)?;
    model.set_parameters(&checkpoint.best_weights, "")?;

    let nowcast = calibrate(&mut model, &splits, Horizon::Nowcast, context)?;
    let forecast = calibrate(&mut model, &splits, Horizon::Forecast, context)?;
    let weights_hash = model.save(folder)?;
    let card = ModelCard {
        version: card::VERSION,
        backbone: settings.backbone.clone(),
        tune: settings.tune,
        rank: settings.rank,
        hidden_size: states.dim(1)?,
        move_scale,
        weights_hash,
        periods: splits.periods(),
        epochs: checkpoint.state.epochs,
        nowcast,
        forecast,
        baselines: fit_baselines(&splits),
    };
    card.write(folder)?;
    Ok(card)
}

fn warn_of_weak_validation(validation: &[&Record], context: &JobContext) {
    if !validation.iter().any(|record| record.is_attributed()) {
        (context.note)("warning: no validation record has attributed news, so validation cannot show a gain".into());
    }
    let days = validation.iter().map(|record| day_of(record.target_time())).collect::<BTreeSet<_>>().len();
    if days < MIN_CLUSTERS {
        (context.note)(format!(
            "warning: beating “no change” needs {MIN_CLUSTERS} validation days, and these records give {days}, \
             so every prediction will be “no change”; give about 40 days of targets, or more"
        ));
    }
}

/// See [`ModelCard::move_scale`].
fn move_scale(training: &[&Record]) -> f64 {
    let moves = training.iter().filter(|record| record.is_attributed()).filter_map(|record| record.change());
    mean(moves.map(|change| change * change)).unwrap_or(0.0).sqrt().max(1e-3)
}

/// Returns the states of a sample of distinct prompts, as `[prompts, hidden]`.
fn sample_states(training: &[Example], backbone: &mut Backbone, settings: &Settings) -> Result<Tensor> {
    let max_states = if settings.tune == Tune::Heads { MAX_SAMPLED_STATES_FROZEN } else { MAX_SAMPLED_STATES_TUNED };
    let mut sampled = BTreeSet::new();
    let mut states = Vec::new();
    for example in balanced_sample(training, settings.seed, 0) {
        let mut new_ids = Vec::new();
        for &id in &example.prompt_ids {
            if sampled.len() < max_states && sampled.insert(id) {
                new_ids.push(id);
            }
        }
        if !new_ids.is_empty() {
            states.push(backbone.states(&new_ids)?);
        }
    }
    if states.is_empty() {
        return Err(Error::input("no training record has news from before its target")
            .help("check the articles' `published_at`"));
    }
    Ok(Tensor::cat(&states, 0)?)
}

/// The training loop, with early stopping. It starts at the checkpoint's epoch and batch.
fn run_epochs(
    model: &mut Model,
    training: &[Example],
    validation: &[&Example],
    checkpoint: &mut Checkpoint,
    settings: &Settings,
    context: &JobContext,
) -> Result<()> {
    let Hyperparameters { max_epochs, patience, batch_size, learning_rate } = settings.hyperparameters();
    let parameters = model.parameters();
    let is_frozen = settings.tune == Tune::Heads;
    let is_head = |name: &str| name.starts_with(PRIOR_PREFIX) || name.starts_with(WORLD_PREFIX);
    let learning_rate_of = |name: &str| if !is_frozen && is_head(name) { HEADS_LEARNING_RATE } else { learning_rate };
    if checkpoint.state.best_losses.is_none() {
        validate(model, validation, checkpoint, settings.tune)?;
    }
    let mut note = context.throttled_note();
    let mut last_saved = Instant::now();
    while checkpoint.state.epochs.len() < max_epochs && checkpoint.state.epochs_without_gain < patience {
        let epoch = checkpoint.state.epochs.len() + 1;
        let sample = balanced_sample(training, settings.seed, epoch);
        for batch in sample.chunks(batch_size).skip(checkpoint.state.batches) {
            let state = &mut checkpoint.state;
            let dropout_seed = !settings.seed ^ state.steps as u64;
            let (gradients, losses) = batch_gradients(model, batch, Some(dropout_seed))?;
            state.batches += 1;
            state.steps += 1;
            state.loss_sums = state.loss_sums.plus(losses);
            checkpoint.optimiser.step(&parameters, &gradients, state.steps, learning_rate_of)?;
            note(&|| format!("epoch {epoch}: batch {} of {}", state.batches, sample.len().div_ceil(batch_size)));
            if last_saved.elapsed() >= CHECKPOINT_INTERVAL {
                checkpoint.save(model)?;
                last_saved = Instant::now();
            }
        }
        let validation_losses = validate(model, validation, checkpoint, settings.tune)?;
        let state = &mut checkpoint.state;
        let training_losses = std::mem::take(&mut state.loss_sums).divided_by(sample.len());
        state.batches = 0;
        state.epochs.push(Epoch { training: training_losses, validation: validation_losses });
        if !is_frozen || epoch.is_multiple_of(10) {
            (context.note)(format!(
                "epoch {epoch}: training loss {:.4} (prior) and {:.4} (world model); validation loss {:.4} and {:.4}",
                training_losses.prior, training_losses.world, validation_losses.prior, validation_losses.world
            ));
        }
    }
    checkpoint.save(model)
}

/// Returns the validation losses, and copies the weights that improved on them into the checkpoint. Over a frozen
/// backbone the two heads share nothing, so each keeps the weights of its best epoch.
fn validate(model: &mut Model, validation: &[&Example], checkpoint: &mut Checkpoint, tune: Tune) -> Result<Losses> {
    let losses = mean_losses(model, validation)?;
    if !losses.total().is_finite() {
        return Err(Error::failure("the losses are no longer finite").help("lower --learning-rate"));
    }
    let state = &mut checkpoint.state;
    let best = state.best_losses.unwrap_or(Losses { prior: f64::INFINITY, world: f64::INFINITY });
    let total_improved = losses.total() < best.total();
    let prior_improved = if tune == Tune::Heads { losses.prior < best.prior } else { total_improved };
    let world_improved = if tune == Tune::Heads { losses.world < best.world } else { total_improved };
    for (name, parameter) in model.parameters() {
        let improved = if name.starts_with(WORLD_PREFIX) { world_improved } else { prior_improved };
        if improved {
            checkpoint.best_weights.insert(name, parameter.copy()?.detach());
        }
    }
    state.best_losses = Some(Losses {
        prior: if prior_improved { losses.prior } else { best.prior },
        world: if world_improved { losses.world } else { best.world },
    });
    state.epochs_without_gain = if prior_improved || world_improved { 0 } else { state.epochs_without_gain + 1 };
    Ok(losses)
}

/// Fits the shrinkage on the validation days, and scores its errors on the calibration days. The intervals need
/// separate days, because errors on the days that chose the shrinkage would be too small.
fn calibrate(model: &mut Model, splits: &Splits, horizon: Horizon, context: &JobContext) -> Result<Calibration> {
    let realised = |record: &Record| record.change().unwrap_or(0.0);
    let inferences = model.infer_records(&splits.validation, horizon, context)?;
    let moves = splits.validation.iter().zip(inferences).map(|(record, inference)| ValidationMove {
        day: day_of(record.target_time()),
        predicted: inference.output.expected_move(),
        realised: realised(record),
    });
    let shrinkage = Shrinkage::fit(&moves.collect::<Vec<_>>());

    let inferences = model.infer_records(&splits.calibration, horizon, context)?;
    let errors = splits
        .calibration
        .iter()
        .zip(&inferences)
        .map(|(record, inference)| (&inference.input, inference.shrunk_move(shrinkage) - realised(record)));
    Ok(Calibration { shrinkage, scores: ConformalScores::of(errors) })
}

fn fit_baselines(splits: &Splits) -> PriceBaselines {
    let records = splits.training.iter().chain(&splits.validation);
    let inputs: Vec<_> = records.map(|record| (ForecastInput::of(record, Horizon::Forecast), record)).collect();
    let examples: Vec<_> = inputs.iter().filter_map(|(input, record)| Some((input, record.change()?))).collect();
    PriceBaselines::fit(&examples)
}
