//! Plans a study, runs it into a run folder, and analyses what the folder holds.

mod estimate;
mod file;
mod imported;
mod merge;
mod preflight;
mod roles;
mod runner;
mod status;
#[cfg(test)]
pub(crate) mod tests;

use serde::{Deserialize, Serialize};

pub use self::estimate::Estimate;
pub use self::file::Overrides;
pub use self::imported::{ImportedExample, ImportedSet, ImportedSets, InputFile};
pub use self::merge::merge;
pub use self::preflight::Readiness;
pub use self::roles::unique;
pub use self::runner::nothing_to_score;
pub use self::runner::stage::{Pace, Step};
pub use self::runner::verify::Verification;
pub use self::status::Status;
use crate::models::ModelName;
use crate::run::{Coverage, Listing, Plan};
use crate::social::{Conversation, Manner, Simulation};

pub struct Study {
    pub plan: Plan,
    /// Every model once.
    pub models: Vec<ModelName>,
    pub settings: Settings,
    pub coverage: Coverage,
    /// Episodes and examples from files, in the place of a simulator's. A study that is read from a run has none.
    pub imported: Option<ImportedSets>,
    /// Only a study file has one.
    pub listing: Option<Listing>,
}

/// All of these decide results, so a run folder takes only one value of each.
#[derive(Default, Serialize, Deserialize)]
pub struct Settings {
    simulation: Simulation,
    user: Manner,
    conversation: Conversation,
    answer_tokens: usize,
    advice_tokens: usize,
}

impl Study {
    fn model(&self, name: &str) -> &ModelName {
        self.models.iter().find(|model| model.name == name).expect("the plan names only the study's models")
    }
}
