//! hearsay measures how well language models read people's motives when they hear only one side of
//! the story.
//!
//! The `hearsay` command has every feature. This library has the main job: run a [`Study`] into a folder,
//! and read its [`Report`]. Both take and leave the same files as the command.
//!
//! To find your way in the source, start with docs/architecture.md.
//!
//! ```no_run
#![doc = include_str!("../examples/run_study.rs")]
//! ```

mod analysis;
mod annotate;
mod api;
mod beliefs;
mod bench;
mod cli;
mod datasets;
mod endpoint;
mod engine;
mod error;
mod files;
mod llm;
mod logging;
mod models;
mod net;
#[cfg(test)]
mod properties;
mod report;
mod run;
mod runtime;
mod scenario;
mod slurm;
mod social;
mod stats;
mod store;
mod study;

#[cfg(test)]
#[path = "../tests/fixtures/tiny_model.rs"]
mod tiny_model;

pub use api::{Effect, Error, Report, Score, Study};
pub use cli::main;
