//! The human study: people rate a run's episodes and accounts, and guess the motives.
//!
//! `items` builds what raters are shown, and the [`Ledger`] records who is assigned which item and what they answer.
//! Raters work in a browser, through `server` and `web/`, or in files that `sheets` writes and `import` reads back.
//! `answers` exports all that they answered. Start reading at `ledger/mod.rs`.
//!
//! To add a task, add a [`HumanTask`](crate::social::HumanTask), its text in `wording.toml`, its steps in `items`, its
//! disclosure level in `ledger/selection.rs`, and what it shows in `Run::rated_content_hash`.

pub mod answers;
pub mod import;
mod items;
mod ledger;
pub mod server;
pub mod sheets;
#[cfg(test)]
mod tests;

pub use self::ledger::{Ledger, Medium, Rules, Workload};
