//! The statistics that the analysis and the belief models share. Nothing here knows of episodes or markets.
//!
//! Start with `intervals`: it gives means with 95% intervals that are clustered, usually by scenario, and that hold
//! up with few clusters. `agreement` compares raters and rankings, `multiple_testing` corrects p-values, and `power`
//! says what a test could detect.

mod agreement;
mod intervals;
mod mean;
mod multiple_testing;
mod power;
#[cfg(test)]
mod tests;

pub use self::agreement::{alpha, rank_correlation, stratified_alpha};
pub use self::intervals::{ClusteredMean, Estimate, MIN_CLUSTERS, clustered, jackknife, wilson_interval};
pub use self::mean::{Mean, mean};
pub use self::multiple_testing::holm;
pub use self::power::PowerAnalysis;

/// A standard error or a difference below this is taken to be rounding error.
const EPSILON: f64 = 1e-12;
