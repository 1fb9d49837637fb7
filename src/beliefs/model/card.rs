//! A trained model's `model.json`, which holds everything about the model but its tensors: the backbone, the
//! training history, the calibration and the fitted baselines.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::conformal::ConformalScores;
use super::loss::Losses;
use super::shrinkage::Shrinkage;
use crate::beliefs::baselines::PriceBaselines;
use crate::beliefs::input::Horizon;
use crate::engine::Tuning;
use crate::error::{Error, Result};
use crate::files::replace;

pub const FILE: &str = "model.json";

/// The format version. It also covers the state prompt, the features and the heads' shape, because stored weights fit
/// only the ones that they were trained with.
pub const VERSION: u32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Tune {
    /// Only the two MLP heads, on the cached hidden states of a frozen backbone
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

/// Identifies the backbone. It may be moved or renamed, but its files must stay the same.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BackboneId {
    pub name: String,
    /// The BLAKE3 hash of each weights file, and of the config and tokenizer.
    pub hashes: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ModelCard {
    pub version: u32,
    pub backbone: BackboneId,
    pub tune: Tune,
    /// The rank of the LoRA adapters.
    pub rank: usize,
    #[serde(rename = "hidden")]
    pub hidden_size: usize,
    /// The root mean square of the attributed training moves. The world model predicts in multiples of it.
    #[serde(rename = "unit")]
    pub move_scale: f64,
    /// The BLAKE3 hash of weights.safetensors.
    #[serde(rename = "weights")]
    pub weights_hash: String,
    pub periods: Periods,
    pub epochs: Vec<Epoch>,
    pub nowcast: Calibration,
    pub forecast: Calibration,
    #[serde(rename = "rules")]
    pub baselines: PriceBaselines,
}

/// The three splits of the records, in order of time. They are stored as an array.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(from = "[Period; 3]", into = "[Period; 3]")]
pub struct Periods {
    pub training: Period,
    pub validation: Period,
    pub calibration: Period,
}

impl From<[Period; 3]> for Periods {
    fn from([training, validation, calibration]: [Period; 3]) -> Self {
        Self { training, validation, calibration }
    }
}

impl From<Periods> for [Period; 3] {
    fn from(Periods { training, validation, calibration }: Periods) -> Self {
        [training, validation, calibration]
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Period {
    pub records: usize,
    pub attributed: usize,
    /// The time of the first target.
    pub from: f64,
    /// The time of the last target.
    pub to: f64,
}

/// One epoch's losses, averaged over the records.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    pub training: Losses,
    pub validation: Losses,
}

/// What the held-out days set for one horizon.

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Calibration {
    pub shrinkage: Shrinkage,
    #[serde(rename = "errors")]
    pub scores: ConformalScores,
}

impl ModelCard {
    pub fn calibration(&self, horizon: Horizon) -> &Calibration {
        match horizon {
            Horizon::Nowcast => &self.nowcast,
            Horizon::Forecast => &self.forecast,
        }
    }

    /// The time of the last target that had any part in the model, its calibration included.
    pub fn trained_until(&self) -> f64 {
        self.periods.calibration.to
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
