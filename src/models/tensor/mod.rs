//! Single tensors: where one is stored (`entry`), and its values once they are read (`weight`).

mod entry;
mod error;
mod weight;

pub(super) use self::entry::{Entry, LoraUpdate, MISMATCH, read_entries};
pub use self::weight::{Format, Weight};
