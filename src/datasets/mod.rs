//! Data in and out: raw requests for `infer`, a run as a dataset in several formats, and the exports,
//! cases and benchmarks that `eval` reads.

mod columns;
pub mod export;
pub mod import;
mod origin;
mod record;
pub mod requests;
mod split;

pub use self::import::cases::{Layout, Mapping, Numbering};
pub use self::split::Split;
