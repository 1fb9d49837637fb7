//! Presents results for people to read. `terminal` formats plans, runs and episodes as text. [`write`] makes a run's
//! page and Markdown, with a CSV file for each table and an SVG file for each chart.
//!
//! Start at `sections/mod.rs`, which lists what the report says. A section turns the `Analysis` into the blocks of
//! `document`, with the help of `findings`, `tables` and `charts`. `html` and `markdown` then render the same blocks.
//!
//! **To add a section**, write a function in `sections/` that returns a `Section`, and list it in `sections::all`.
//! `prompts` in `sections/effects.rs` is a short example. The page, its contents, the Markdown and the CSV and SVG
//! files then include it. The terminal summary is written separately, in `terminal/summary.rs`. Numbers are not
//! computed here: `analysis/mod.rs` says where to add a metric.

pub mod beliefs;
mod charts;
mod comparison;
mod document;
mod files;
mod findings;
mod html;
mod latex;
mod link;
mod markdown;
mod sections;
mod tables;
mod terminal;
#[cfg(test)]
mod tests;
mod words;

pub use self::comparison::{ComparisonReport, gate_reasons};
pub use self::files::{PAGE, write};
pub use self::terminal::case::worst;
pub use self::terminal::episode::{all_episodes, episodes, index};
pub use self::terminal::plan::plan;
pub use self::terminal::status::{status, verification};
pub use self::terminal::summary::{judge_test, summary};
pub use self::terminal::text::{printable, table};
