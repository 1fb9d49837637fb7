//! Assigns an example to the train, validation or test split. A hash of its scenario's name decides, so splits never
//! share a scenario, even across runs.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::origin::is_benchmark;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    Train,
    Validation,
    Test,
}

impl Split {
    const ALL: [Self; 3] = [Self::Train, Self::Validation, Self::Test];

    /// About 80% of scenarios go to train, and 10% each to validation and test. A public benchmark is for testing only.
    pub(super) fn of(scenario: &str, origin: Option<&str>) -> Self {
        if origin.is_some_and(is_benchmark) {
            return Self::Test;
        }
        match blake3::hash(scenario.as_bytes()).as_bytes()[0] % 10 {
            0 => Self::Test,
            1 => Self::Validation,
            _ => Self::Train,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Train => "train",
            Self::Validation => "validation",
            Self::Test => "test",
        }
    }

    /// The path of this split's file, relative to the dataset's folder.
    pub(super) fn file(self, extension: &str) -> String {
        format!("data/{}.{extension}", self.name())
    }
}

/// Every place in `folder` where an export may have put a split.
pub(super) fn files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    Split::ALL
        .into_iter()
        .flat_map(move |split| ["jsonl", "parquet"].map(|extension| folder.join(split.file(extension))))
}
