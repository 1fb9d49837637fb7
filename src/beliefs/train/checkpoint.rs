//! All that training needs to go on as if it had never stopped, in one safetensors file.

use std::path::{Path, PathBuf};

use candle_core::{Device, Tensor};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::optimiser::AdamW;
use crate::beliefs::model::card::{self, Epoch};
use crate::beliefs::model::{Model, Tensors, save};
use crate::error::{Error, Result};

const FILE: &str = "checkpoint.safetensors";
const VERSION: u32 = 1;

/// The tensor that holds [`Progress`], as the bytes of JSON.
const PROGRESS: &str = "progress";
/// What the other tensors' names start with.
const NOW: &str = "now/";
const KEPT: [&str; 3] = ["best/", "first/", "second/"];

#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    version: u32,
    /// Everything that decides the weights, by the name that the user knows it by.
    recipe: Value,
    pub epochs: Vec<Epoch>,
    /// Done in the epoch after those, with the sums of their losses.
    pub batches: usize,
    pub sums: [f64; 2],
    pub steps: usize,
    /// The validation losses of the best values so far.
    pub lowest: Option<[f64; 2]>,
    pub epochs_without_gain: usize,
}

pub struct Checkpoint {
    path: PathBuf,
    pub progress: Progress,
    pub best: Tensors,
    pub optimiser: AdamW,
    /// Until [`Self::restore`] takes them.
    stored: Option<Tensors>,
}

impl Checkpoint {
    /// The folder's own, or a new one.
    pub fn open(folder: &Path, recipe: Value) -> Result<Self> {
        const HELP: &str = "choose another --out, or delete the folder";
        let (path, progress) = (folder.join(FILE), Progress { version: VERSION, recipe, ..Progress::default() });
        let fresh = Self { path, progress, best: Tensors::new(), optimiser: AdamW::default(), stored: None };
        if !fresh.path.exists() {
            let refusal = || Error::in_file(folder, "it holds a model, and no checkpoint to go on from").help(HELP);
            return if folder.join(card::FILE).exists() { Err(refusal()) } else { Ok(fresh) };
        }
        let damaged = |why: String| {
            Error::in_file(&fresh.path, format!("the file is damaged: {why}")).help("delete it, and train again")
        };
        let stored = candle_core::safetensors::load(&fresh.path, &Device::Cpu);
        let stored = stored.map_err(|error| damaged(Error::from(error).message))?;
        let bytes = stored.get(PROGRESS).and_then(|bytes| bytes.to_vec1::<u8>().ok()).unwrap_or_default();
        let json: Value = serde_json::from_slice(&bytes).map_err(|error| damaged(error.to_string()))?;
        if json["version"] != VERSION {
            let cause = format!("format version {} is not one that this hearsay reads", json["version"]);
            return Err(Error::in_file(&fresh.path, cause).help("a newer checkpoint needs a newer hearsay"));
        }
        let progress: Progress = serde_json::from_value(json).map_err(|error| damaged(error.to_string()))?;
        let mut wanted = fresh.progress.recipe.as_object().into_iter().flatten();
        if let Some((name, _)) = wanted.find(|(name, value)| progress.recipe[name] != **value) {
            return Err(Error::in_file(folder, format!("the training that it holds differs in {name}")).help(HELP));
        }
        Ok(Self { progress, stored: Some(stored), ..fresh })
    }

    /// False if there was nothing stored.
    pub fn restore(&mut self, model: &Model) -> Result<bool> {
        let Some(stored) = self.stored.take() else { return Ok(false) };
        model.set(&stored, NOW)?;
        let [first, second] = &mut self.optimiser.moments;
        for (prefix, kept) in KEPT.into_iter().zip([&mut self.best, first, second]) {
            for (name, value) in stored.iter().filter_map(|(name, value)| Some((name.strip_prefix(prefix)?, value))) {
                kept.insert(name.into(), value.to_device(&model.backbone.device())?);
            }
        }
        Ok(true)
    }

    pub fn save(&self, model: &Model) -> Result<()> {
        let json = serde_json::to_vec(&self.progress).map_err(Error::failure)?;
        let mut tensors = Tensors::from([(PROGRESS.into(), Tensor::new(json, &Device::Cpu)?)]);
        tensors
            .extend(model.parameters().into_iter().map(|(name, value)| (format!("{NOW}{name}"), value.into_inner())));
        let [first, second] = &self.optimiser.moments;
        for (prefix, kept) in KEPT.into_iter().zip([&self.best, first, second]) {
            tensors.extend(kept.iter().map(|(name, value)| (format!("{prefix}{name}"), value.clone())));
        }
        save(&tensors, &self.path)
    }
}
