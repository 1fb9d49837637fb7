//! Data in and out: `export/` writes a run as a dataset, and `import/` reads the examples that `eval` scores. Start at
//! `record.rs`, whose `Record` is one example and is what every format is written from or read into. `requests.rs`
//! stands apart: it serves the raw requests of `infer`.
//!
//! To add an export format:
//! 1. Write `export/<format>.rs`, with a function from records to bytes. `export/fine_tuning.rs` is a short example.
//! 2. In `export/mod.rs`, add a variant to `Format`, whose doc comment is its line of `--help`, and call the function
//!    from `Dataset::write`. That is enough for an export to one file or to standard output.
//! 3. Say in `Format::split_extension` whether it can also be written as a folder of splits. If it can, list its
//!    extension in `files` in `split.rs`, and describe its rows in `export/card.md`. If it is training data, add it to
//!    `Format::is_for_tuning` and `fine_tuning::rows`.
//!
//! To add an import format:
//! 1. Write a function from a `UserFile` to records, each with its line. `import/benchmarks.rs` has two examples.
//! 2. In `import/mod.rs`, add a variant to `Format`, and call the function from `records`.
//! 3. If it is a public benchmark, add its name to `origin.rs`.
//!
//! Another kind of file for the same rows, as Parquet and .xlsx are, goes in `Input::read` in `import/input.rs`.
//! docs/datasets.md lists the formats for users.

pub mod export;
pub mod import;
mod origin;
mod parquet;
mod record;
pub mod requests;
mod split;

pub use self::import::cases::{Layout, Mapping, Numbering};
pub use self::split::Split;
