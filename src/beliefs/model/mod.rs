//! The trained model: an LLM `backbone` under two `heads`. For each article, the prior attributor gives a weight and
//! the world model gives a move. `loss` trains them, `shrinkage` and `conformal` calibrate their output, and `card`
//! is the file that describes the result.

pub mod backbone;
pub mod card;
pub mod conformal;
pub mod heads;
pub mod loss;
pub mod shrinkage;

use std::collections::HashMap;
use std::path::Path;

use candle_core::{Device, Tensor};

use self::backbone::{Backbone, PromptId};
use self::card::ModelCard;
use self::heads::{HeadOutputs, Heads, features};
use self::loss::log_prior;
use self::shrinkage::Shrinkage;
use super::context::JobContext;
use super::input::{ForecastInput, Horizon};
use super::record::Record;
use crate::engine::Parameters;
use crate::error::{Error, Result};
use crate::files::replace_by_path;
use crate::models::hashes::blake3_of;

const WEIGHTS_FILE: &str = "weights.safetensors";

pub type Tensors = HashMap<String, Tensor>;

pub struct Model<'a> {
    pub(super) backbone: Backbone<'a>,
    pub(super) heads: Heads,
    /// See [`ModelCard::move_scale`].
    pub(super) move_scale: f64,
}

/// The model's output for one input. Both lists have "no news" first, and then each visible article.
#[derive(Debug, Clone, PartialEq)]
pub struct ModelOutput {
    /// The prior attributor's weights q, which sum to 1.
    pub weights: Vec<f64>,
    /// The world model's moves μ. The move of "no news" is 0.
    pub moves: Vec<f64>,
}

impl ModelOutput {
    /// Returns Σ wᵢ μᵢ for the given weights w.
    pub fn weighted_move(&self, weights: &[f64]) -> f64 {
        weights.iter().zip(&self.moves).map(|(weight, change)| weight * change).sum()
    }

    /// Returns Σ qᵢ μᵢ, which is the paper's prediction.
    pub fn expected_move(&self) -> f64 {
        self.weighted_move(&self.weights)
    }
}

/// What the model saw of one record, and what it gave for it.
pub struct Inference {
    pub input: ForecastInput,
    pub output: ModelOutput,
}

impl Inference {
    pub fn shrunk_move(&self, shrinkage: Shrinkage) -> f64 {
        self.input.clamp_move(shrinkage.apply(self.output.expected_move()))
    }
}

impl<'a> Model<'a> {
    pub fn load(folder: &Path, card: &ModelCard, backbone: Backbone<'a>) -> Result<Self> {
        let path = folder.join(WEIGHTS_FILE);
        let mismatch = |cause: &str| Error::in_file(&path, cause).help("copy the whole folder again, or train again");
        if blake3_of(&path).map_err(|error| error.or_help("copy the whole folder again"))? != card.weights_hash {
            return Err(mismatch("these are not the weights that model.json describes"));
        }
        let stored = candle_core::safetensors::load(&path, &Device::Cpu)?;
        if !stored.values().any(|tensor| tensor.dims() == [1, card.hidden_size]) {
            return Err(mismatch("these weights do not have the size that `hidden` in model.json gives"));
        }
        let heads = Heads::placeholder(card.hidden_size, &backbone.device())?;
        let model = Self { backbone, heads, move_scale: card.move_scale };
        model.set_parameters(&stored, "").map_err(|error| mismatch(&error.message))?;
        Ok(model)
    }

    /// Writes the weights, and returns the hash of their file.
    pub(super) fn save(&self, folder: &Path) -> Result<String> {
        let path = folder.join(WEIGHTS_FILE);
        let tensors = self.parameters().into_iter().map(|(name, value)| (name, value.into_inner())).collect();
        save_tensors(&tensors, &path)?;
        blake3_of(&path)
    }

    pub(super) fn parameters(&self) -> Parameters {
        self.heads.parameters.clone().into_iter().chain(self.backbone.parameters()).collect()
    }

    /// Sets each parameter to the tensor that `values` has under `prefix` followed by the parameter's name.
    pub(super) fn set_parameters(&self, values: &Tensors, prefix: &str) -> Result<()> {
        for (name, parameter) in self.parameters() {
            let value =
                values.get(&format!("{prefix}{name}")).ok_or_else(|| Error::input(format!("`{name}` is missing")))?;
            parameter.set(&value.to_device(parameter.device())?)?;
        }
        Ok(())
    }

    pub(super) fn infer_records(
        &mut self,
        records: &[&Record],
        horizon: Horizon,
        context: &JobContext,
    ) -> Result<Vec<Inference>> {
        let inputs: Vec<_> = records.iter().map(|record| ForecastInput::of(record, horizon)).collect();
        let located: Vec<_> = records.iter().map(|record| record.location.as_str()).zip(&inputs).collect();
        let outputs = self.infer(&located, context)?;
        Ok(inputs.into_iter().zip(outputs).map(|(input, output)| Inference { input, output }).collect())
    }

    /// Runs the model on each input. An input comes with its location, which an error about it names.
    pub(super) fn infer(
        &mut self,
        inputs: &[(&str, &ForecastInput)],
        context: &JobContext,
    ) -> Result<Vec<ModelOutput>> {
        let prompt_ids = self.backbone.prepare(inputs, context)?;
        let mut note = context.throttled_note();
        let mut outputs = Vec::new();
        for ((_, input), ids) in inputs.iter().zip(&prompt_ids) {
            note(&|| format!("predicting: {} of {} records", outputs.len(), inputs.len()));
            outputs.push(self.infer_one(input, ids)?);
        }
        Ok(outputs)
    }

    /// Inputs are never batched, so that one record cannot change even the last bits of another's output.
    fn infer_one(&mut self, input: &ForecastInput, prompt_ids: &[PromptId]) -> Result<ModelOutput> {
        let states = self.backbone.states(prompt_ids)?;
        let HeadOutputs { logits, moves } = self.heads.forward(&states, &features(input, self.move_scale), None)?;
        let weights: Vec<_> =
            log_prior(&logits)?.to_vec1::<f32>()?.into_iter().map(|log| f64::from(log).exp()).collect();
        let moves = moves.to_vec1::<f32>()?;
        if !weights.iter().all(|weight| weight.is_finite()) || !moves.iter().all(|change| change.is_finite()) {
            return Err(
                Error::failure("the model's outputs are not finite").help("train again, at a lower --learning-rate")
            );
        }
        let article_moves = moves[1..].iter().map(|change| input.clamp_move(self.move_scale * f64::from(*change)));
        Ok(ModelOutput { weights, moves: std::iter::once(0.0).chain(article_moves).collect() })
    }
}

pub(super) fn save_tensors(tensors: &Tensors, path: &Path) -> Result<()> {
    replace_by_path(path, |draft| candle_core::safetensors::save(tensors, draft).map_err(std::io::Error::other))
}
