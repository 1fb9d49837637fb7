//! Plans a study, runs it into a run folder, and analyses what the folder holds.

pub mod analysis;
mod assisting;
mod edits;
mod estimate;
mod execute;
mod file;
mod imported;
mod judging;
mod loader;
mod merge;
mod pins;
mod plan;
mod playing;
mod preflight;
mod rated;
mod roles;
mod run;
mod soundness;
mod source;
mod stage;
mod stagings;
mod status;
#[cfg(test)]
pub(crate) mod tests;
mod verify;
mod work;

use serde::{Deserialize, Serialize};

pub use self::analysis::Analysis;
use self::edits::Listing;
pub use self::estimate::Estimate;
pub use self::execute::nothing_to_score;
pub use self::file::Overrides;
pub use self::imported::{ImportedExample, ImportedSet, ImportedSets, InputFile};
pub use self::merge::merge;
use self::plan::Coverage;
pub use self::plan::{Counts, Plan, Shard, Staging};
pub use self::run::{Case, Run, TwinSet};
pub use self::source::Source;
pub use self::stage::{Pace, Step};
pub use self::status::Status;
pub use self::verify::Verification;
use crate::models::ModelName;
use crate::social::{Conversation, Manner, Simulation};

pub struct Study {
    pub plan: Plan,
    /// Every model once.
    pub models: Vec<ModelName>,
    settings: Settings,
    coverage: Coverage,
    /// Episodes and examples from files, in the place of a simulator's. A study that is read from a run has none.
    imported: Option<ImportedSets>,
    /// Only a study file has one.
    listing: Option<Listing>,
}

/// All of these decide results, so a run folder takes only one value of each.
#[derive(Default, Serialize, Deserialize)]
struct Settings {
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
