//! Speeds that runs have measured on this machine, for estimates. Losing them loses no result.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The format's version is in the name, so another version's file is left alone.
const FILE: &str = "speeds-v1.json";

#[derive(Serialize, Deserialize)]
pub struct Speed {
    /// The backend and the precision.
    pub setup: String,
    pub model: String,
    /// The number of parameters, in billions.
    pub billions: Option<f64>,
    pub tokens_per_second: f64,
}

pub struct Speeds {
    path: PathBuf,
    known: Vec<Speed>,
}

impl Speeds {
    pub fn open(cache_folder: &Path) -> Self {
        let path = cache_folder.join(FILE);
        let known = std::fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self { path, known: known.unwrap_or_default() }
    }

    /// The model's measured tokens per second, or else those of the largest measured model, scaled by size.
    pub fn of(&self, setup: &str, model: &str, billions: Option<f64>) -> Option<f64> {
        let with_setup = || self.known.iter().filter(|speed| speed.setup == setup);
        if let Some(measured) = with_setup().find(|speed| speed.model == model) {
            return Some(measured.tokens_per_second);
        }
        let sized = with_setup().filter_map(|speed| Some((speed.billions?, speed.tokens_per_second)));
        let (size, speed) = sized.max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(speed * size / billions?)
    }

    pub fn record(&mut self, speed: Speed) {
        self.known.retain(|old| old.setup != speed.setup || old.model != speed.model);
        self.known.push(speed);
        // Errors are ignored, as a finished run must not fail over an estimate.
        if let Ok(bytes) = serde_json::to_vec_pretty(&self.known) {
            let _ = std::fs::write(&self.path, bytes);
        }
    }
}
