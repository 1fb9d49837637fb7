//! A study: what to run, and running it.
//!
//! [`Study`] is the specification, which comes from a TOML file, from imported examples or from a run folder.
//! [`Estimate`] says what it will cost, [`Readiness`] checks its models, and [`Runner`] runs it into a folder.
//! Reading that folder afterwards needs nothing from this module. Start reading at `runner/mod.rs`.
//!
//! To add a key to the study file, add it to `StudyFile` in `file.rs` and, if it decides results, to
//! [`Settings`](crate::run::Settings). To add a condition, follow the steps in [`crate::social`].

mod cost;
mod estimate;
mod file;
mod machine;
mod preflight;
mod roles;
mod runner;
mod spec;
#[cfg(test)]
pub(crate) mod tests;

pub use self::estimate::{Estimate, ModelEstimate, Placement};
pub use self::file::BUILT_IN;
pub use self::machine::Machine;
pub use self::preflight::{Readiness, Refusals};
pub use self::runner::{Control, Runner, Summary, TextRule, Verification, nothing_to_score};
pub use self::spec::{Overrides, Study};

/// The figures that an [`Estimate`]'s hours rest on.
pub mod assumptions {
    pub use super::estimate::{CORE_SPEEDS, MEASURED_FACTORS};
    pub use super::machine::{BANDWIDTH_SHARES, LOAD_SPEEDS, THROUGHPUT_SHARES};
}
