//! A trained model's `model.json`: everything about it but its tensors.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::conformal::ConformalScores;
use super::shrinkage::Shrinkage;
use crate::beliefs::baselines::PriceBaselines;
use crate::beliefs::input::Horizon;
use crate::engine::Tuning;
use crate::error::{Error, Result};
use crate::files::replace;

pub const FILE: &str = "model.json";

/// It also stands for the state's prompt, the facts and the heads' shape: stored weights fit no others.
pub const VERSION: u32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Tune {
    /// The heads alone, over a frozen backbone's cached states
    Heads,
    /// The heads, and LoRA adapters on the backbone
    Lora,
    /// The heads, and every weight of the backbone
    Full,
}

impl Tune {
    pub fn backbone_tuning(self, rank: usize) -> Option<Tuning> {
        match self {
            Self::Heads => None,
            Self::Lora => Some(Tuning::Lora { rank }),
            Self::Full => Some(Tuning::Full),
        }
    }
}

/// Which backbone. It may move or be renamed, but its files must be the same.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BackboneId {
    pub name: String,
    /// BLAKE3 of each weights file, and of the config and tokenizer.
    pub hashes: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ModelCard {
    pub version: u32,
    pub backbone: BackboneId,
    pub tune: Tune,
    pub rank: usize,
    pub hidden: usize,
    /// The root mean square of the attributed moves that it trained on. The world model predicts in these.
    pub unit: f64,
    /// BLAKE3 of weights.safetensors.
    pub weights: String,
    /// Training, validation and calibration, in that order of time.
    pub periods: [Period; 3],
    pub epochs: Vec<Epoch>,
    pub nowcast: Calibration,
    pub forecast: Calibration,
    pub rules: PriceBaselines,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Period {
    pub records: usize,
    pub attributed: usize,
    /// The first and the last target's time.
    pub from: f64,
    pub to: f64,
}

/// The prior's loss and the world model's, for each record.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    pub training: [f64; 2],
    pub validation: [f64; 2],
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Calibration {
    pub shrinkage: Shrinkage,
    pub errors: ConformalScores,
}

impl ModelCard {
    pub fn fit(&self, horizon: Horizon) -> &Calibration {
        if horizon == Horizon::Nowcast { &self.nowcast } else { &self.forecast }
    }

    /// No target after this time had any part in the model.
    pub fn trained_until(&self) -> f64 {
        self.periods[2].to
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let bytes = std::fs::read(&path).map_err(|e| {
            Error::in_file(&path, e)
                .help("name a folder that `hearsay beliefs train` has finished; the same command resumes it")
        })?;
        let damaged = |e| Error::in_file(&path, format!("the file is damaged: {e}")).help("delete it, and train again");
        let json: serde_json::Value = serde_json::from_slice(&bytes).map_err(damaged)?;
        match json["version"].as_u64().filter(|version| *version != u64::from(VERSION)) {
            Some(other) => {
                Err(Error::in_file(&path, format!("format version {other} is not one that this hearsay reads"))
                    .help("a newer model needs a newer hearsay"))
            }
            None => serde_json::from_value(json).map_err(damaged),
        }
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        replace(&folder.join(FILE), |out| writeln!(out, "{}", serde_json::to_string_pretty(self)?))
    }
}
