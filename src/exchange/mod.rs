//! Data in and out: raw requests for `infer`, a run as a dataset in several formats, and the exports,
//! cases and benchmarks that `eval` reads.

mod benchmarks;
mod cases;
mod columns;
pub mod export;
pub mod folder;
pub mod import;
pub mod inspect;
mod record;
pub mod requests;
mod split;
mod spreadsheet;
mod tuning;

pub use self::cases::{Layout, Mapping, Numbering};
pub use self::split::Split;
