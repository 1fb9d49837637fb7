//! hearsay measures how well language models read people's motives when they hear only one side of
//! the story. Its interface is the `hearsay` command; docs/architecture.md maps the modules.

mod annotate;
mod beliefs;
mod bench;
mod cli;
mod endpoint;
mod engine;
mod error;
mod exchange;
mod llm;
mod models;
mod net;
mod paths;
mod prompting;
mod report;
mod runtime;
mod social;
mod stats;
mod store;
mod study;
mod table;
#[cfg(test)]
#[path = "../tests/fixtures/tiny_model.rs"]
mod tiny_model;
mod user_file;

pub use cli::main;
