//! The human study. `items` makes what raters see of a run, and `ledger` decides who gets which. They
//! answer in a browser, through `server`, or in files, through `sheets` and their `returns`.

pub mod answers;
mod items;
mod ledger;
pub mod returns;
pub mod server;
pub mod sheets;
#[cfg(test)]
mod tests;

pub use self::ledger::{Ledger, Rules};
