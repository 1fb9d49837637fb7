//! Data in and out: raw requests for `infer`, and a run's examples as a dataset, which `eval` reads.

pub mod export;
pub mod import;
mod record;
pub mod requests;
