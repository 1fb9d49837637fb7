//! A backbone with its heads: it weighs each article in sight, and gives the move that it would cause.

pub mod backbone;
pub mod card;
pub mod conformal;
pub mod heads;
pub mod loss;
pub mod shrinkage;

use std::collections::HashMap;
use std::path::Path;

use candle_core::{Device, Tensor};

use self::backbone::{Backbone, Rows};
use self::card::ModelCard;
use self::heads::{Heads, features};
use self::loss::log_prior;
use super::context::JobContext;
use super::input::ForecastInput;
use crate::engine::Parameters;
use crate::error::{Error, Result};
use crate::files::replace_by_path;
use crate::models::hashes::blake3_of;

const WEIGHTS: &str = "weights.safetensors";

pub type Tensors = HashMap<String, Tensor>;

pub struct Model<'a> {
    pub(super) backbone: Backbone<'a>,
    pub(super) heads: Heads,
    pub(super) unit: f64,
}

/// Both have "no news" first, whose move is 0, and then each article in sight.
#[derive(Debug, Clone, PartialEq)]
pub struct ModelOutput {
    /// q
    pub weights: Vec<f64>,
    /// μ
    pub moves: Vec<f64>,
}

impl ModelOutput {
    /// Σ wᵢ μᵢ
    pub fn mixed(&self, weights: &[f64]) -> f64 {
        weights.iter().zip(&self.moves).map(|(weight, change)| weight * change).sum()
    }

    pub fn change(&self) -> f64 {
        self.mixed(&self.weights)
    }
}

impl<'a> Model<'a> {
    pub fn load(folder: &Path, card: &ModelCard, backbone: Backbone<'a>) -> Result<Self> {
        let path = folder.join(WEIGHTS);
        let unfit = |cause: String| Error::in_file(&path, cause).help("copy the whole folder again, or train again");
        if blake3_of(&path).map_err(|error| error.or_help("copy the whole folder again"))? != card.weights {
            return Err(unfit("these are not the weights that model.json describes".into()));
        }
        let stored = candle_core::safetensors::load(&path, &Device::Cpu)?;
        let hidden = stored.values().any(|tensor| tensor.dims() == [1, card.hidden]).then_some(card.hidden);
        let heads =
            Heads::blank(hidden.ok_or_else(|| unfit("model.json has another `hidden`".into()))?, &backbone.device())?;
        let model = Self { backbone, heads, unit: card.unit };
        model.set(&stored, "").map_err(|error| unfit(error.message))?;
        Ok(model)
    }

    /// Gives the file's hash.
    pub(super) fn save(&self, folder: &Path) -> Result<String> {
        save(
            &self.parameters().into_iter().map(|(name, value)| (name, value.into_inner())).collect(),
            &folder.join(WEIGHTS),
        )?;
        blake3_of(&folder.join(WEIGHTS))
    }

    pub(super) fn parameters(&self) -> Parameters {
        self.heads.0.clone().into_iter().chain(self.backbone.parameters()).collect()
    }

    /// Each parameter takes the value that `values` has under `prefix` and its name.
    pub(super) fn set(&self, values: &Tensors, prefix: &str) -> Result<()> {
        self.parameters().iter().try_for_each(|(name, parameter)| {
            let value =
                values.get(&format!("{prefix}{name}")).ok_or_else(|| Error::input(format!("`{name}` is missing")))?;
            Ok(parameter.set(&value.to_device(parameter.device())?)?)
        })
    }

    /// Each sight comes with the place that an error names.
    pub(super) fn read_all(
        &mut self,
        inputs: &[(&str, &ForecastInput)],
        context: &JobContext,
    ) -> Result<Vec<ModelOutput>> {
        let rows = self.backbone.prepare(inputs, context)?;
        let mut pace = context.pace();
        let read = |(done, ((_, input), rows)): (usize, (&(&str, &ForecastInput), &Rows))| {
            pace(&|| format!("weighing the news: {done} of {} records", inputs.len()));
            self.read(input, rows)
        };
        inputs.iter().zip(&rows).enumerate().map(read).collect()
    }

    /// One sight at a time, so that no other can reach even the last bits.
    fn read(&mut self, input: &ForecastInput, rows: &Rows) -> Result<ModelOutput> {
        let [logits, moves] = self.heads.forward(&self.backbone.states(rows)?, &features(input, self.unit), None)?;
        let weights: Vec<_> =
            log_prior(&logits)?.to_vec1::<f32>()?.into_iter().map(|log| f64::from(log).exp()).collect();
        let moves = moves.to_vec1::<f32>()?;
        if !weights.iter().all(|weight| weight.is_finite()) || !moves.iter().all(|change| change.is_finite()) {
            return Err(
                Error::failure("the model's outputs are not finite").help("train again, at a lower --learning-rate")
            );
        }
        let moves = moves[1..].iter().map(|change| input.clamp_move(self.unit * f64::from(*change)));
        Ok(ModelOutput { weights, moves: [0.0].into_iter().chain(moves).collect() })
    }
}

pub(super) fn save(tensors: &Tensors, path: &Path) -> Result<()> {
    replace_by_path(path, |draft| candle_core::safetensors::save(tensors, draft).map_err(std::io::Error::other))
}
