//! The training checkpoint: one safetensors file with the current weights, the best weights, the optimiser's moments
//! and the position in the data. A resumed training ends exactly as an unbroken one does.

use std::path::{Path, PathBuf};

use candle_core::{Device, Tensor};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::optimiser::AdamW;
use crate::beliefs::model::card::{self, Epoch};
use crate::beliefs::model::loss::Losses;
use crate::beliefs::model::{Model, Tensors, save_tensors};
use crate::error::{Error, Result};

const FILE: &str = "checkpoint.safetensors";
const VERSION: u32 = 1;

/// The name of the tensor that holds the [`TrainingState`], as the bytes of its JSON.
const STATE_TENSOR: &str = "progress";

// The other tensors are named by one of these prefixes and a parameter's name.
const CURRENT_PREFIX: &str = "now/";
const BEST_PREFIX: &str = "best/";
const FIRST_MOMENT_PREFIX: &str = "first/";
const SECOND_MOMENT_PREFIX: &str = "second/";

#[derive(Default, Serialize, Deserialize)]
pub struct TrainingState {
    version: u32,
    /// Every setting that decides the weights, under the name that the user knows it by.
    #[serde(rename = "recipe")]
    fingerprint: Value,
    /// The finished epochs.
    pub epochs: Vec<Epoch>,
    /// The number of finished batches in the current epoch.
    pub batches: usize,
    /// The training losses of the current epoch, summed over its finished batches.
    #[serde(rename = "sums")]
    pub loss_sums: Losses,
    /// The number of optimiser steps in all epochs.
    pub steps: usize,
    /// The validation losses of the best weights, or `None` before the first validation.
    #[serde(rename = "lowest")]
    pub best_losses: Option<Losses>,
    pub epochs_without_gain: usize,
}

pub struct Checkpoint {
    path: PathBuf,
    pub state: TrainingState,
    pub best_weights: Tensors,
    pub optimiser: AdamW,
    /// The tensors of the file, until [`Self::restore`] takes them.
    stored: Option<Tensors>,
}

impl Checkpoint {
    /// Opens the folder's checkpoint, or starts a new one. A checkpoint with another `fingerprint` is refused.
    pub fn open(folder: &Path, fingerprint: Value) -> Result<Self> {
        const HELP: &str = "choose another --out, or delete the folder";
        let fresh = Self {
            path: folder.join(FILE),
            state: TrainingState { version: VERSION, fingerprint, ..TrainingState::default() },
            best_weights: Tensors::new(),
            optimiser: AdamW::default(),
            stored: None,
        };
        if !fresh.path.exists() {
            if folder.join(card::FILE).exists() {
                return Err(
                    Error::in_file(folder, "this folder has a model, but no checkpoint to resume from").help(HELP)
                );
            }
            return Ok(fresh);
        }
        let damaged = |cause: String| {
            Error::in_file(&fresh.path, format!("the file is damaged: {cause}")).help("delete it, and train again")
        };
        let stored = candle_core::safetensors::load(&fresh.path, &Device::Cpu);
        let stored = stored.map_err(|error| damaged(Error::from(error).message))?;
        let bytes = stored.get(STATE_TENSOR).and_then(|bytes| bytes.to_vec1::<u8>().ok()).unwrap_or_default();
        let json: Value = serde_json::from_slice(&bytes).map_err(|error| damaged(error.to_string()))?;
        if json["version"] != VERSION {
            let cause = format!("format version {} is not one that this hearsay reads", json["version"]);
            return Err(Error::in_file(&fresh.path, cause).help("a newer checkpoint needs a newer hearsay"));
        }
        let state: TrainingState = serde_json::from_value(json).map_err(|error| damaged(error.to_string()))?;
        let mut settings = fresh.state.fingerprint.as_object().into_iter().flatten();
        if let Some((name, _)) = settings.find(|(name, value)| state.fingerprint[name] != **value) {
            return Err(Error::in_file(
                folder,
                format!("the checkpoint here is from a training that differs in {name}"),
            )
            .help(HELP));
        }
        Ok(Self { state, stored: Some(stored), ..fresh })
    }

    /// Loads the stored tensors into `model` and the optimiser. Returns `false` if this checkpoint is new.
    pub fn restore(&mut self, model: &Model) -> Result<bool> {
        let Some(stored) = self.stored.take() else { return Ok(false) };
        model.set_parameters(&stored, CURRENT_PREFIX)?;
        for (prefix, group) in [
            (BEST_PREFIX, &mut self.best_weights),
            (FIRST_MOMENT_PREFIX, &mut self.optimiser.first_moments),
            (SECOND_MOMENT_PREFIX, &mut self.optimiser.second_moments),
        ] {
            for (name, value) in &stored {
                if let Some(name) = name.strip_prefix(prefix) {
                    group.insert(name.into(), value.to_device(&model.backbone.device())?);
                }
            }
        }
        Ok(true)
    }

    pub fn save(&self, model: &Model) -> Result<()> {
        let json = serde_json::to_vec(&self.state).map_err(Error::failure)?;
        let mut tensors = Tensors::from([(STATE_TENSOR.into(), Tensor::new(json, &Device::Cpu)?)]);
        let current = model.parameters().into_iter().map(|(name, value)| (name, value.into_inner())).collect();
        for (prefix, group) in [
            (CURRENT_PREFIX, &current),
            (BEST_PREFIX, &self.best_weights),
            (FIRST_MOMENT_PREFIX, &self.optimiser.first_moments),
            (SECOND_MOMENT_PREFIX, &self.optimiser.second_moments),
        ] {
            tensors.extend(group.iter().map(|(name, value)| (format!("{prefix}{name}"), value.clone())));
        }
        save_tensors(&tensors, &self.path)
    }
}
