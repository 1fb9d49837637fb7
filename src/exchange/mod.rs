//! Data in and out: raw requests for `infer`, and a run's examples as a dataset.

pub mod examples;
pub mod requests;
