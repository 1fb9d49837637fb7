//! Plans a study, runs it into a run folder, and analyses what the folder holds.

mod analysis;
mod estimate;
mod execute;
mod file;
mod plan;
mod preflight;
mod run;
mod scoring;
#[cfg(test)]
mod tests;
mod validity;

pub use self::analysis::{Analysis, Effect, Row};
pub use self::estimate::Estimate;
pub use self::file::Overrides;
pub use self::plan::{Counts, Plan};
pub use self::run::{Case, Run, TwinSet};
pub use self::validity::Validity;
use crate::models::ModelName;
use crate::social::Simulation;

pub struct Study {
    pub plan: Plan,
    /// Every model once, in the order of loading. The simulator is first, as the others read its work.
    pub models: Vec<ModelName>,
    simulation: Simulation,
    answer_tokens: usize,
}
