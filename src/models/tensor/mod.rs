//! Single tensors: where one is stored (`entry`), and its values once they are read (`weight`).

mod entry;
mod error;
mod weight;

pub(super) use self::entry::{LoraUpdate, MISMATCH_HELP, TensorEntry, read_safetensors_header};
pub use self::weight::{Format, Weight};
