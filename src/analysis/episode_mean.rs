//! The form in which most results are reported: a mean over episodes, with its interval and its sample size.

use serde::Serialize;

use crate::stats::{ClusteredMean, Estimate};

/// A mean over episodes, with a 95% interval that is clustered by scenario.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct EpisodeMean {
    pub estimate: Option<f64>,
    pub ci: Option<[f64; 2]>,
    /// The number of episodes. A difference counts those whose twin sets are complete in both arms.
    pub n: usize,
    pub scenarios: usize,
    /// The shares of replies that an MSR, or a difference in MSR, is made of.
    #[serde(flatten)]
    pub shares: Option<Shares>,
}

impl From<Estimate> for EpisodeMean {
    fn from(Estimate { mean, ci, n, clusters, .. }: Estimate) -> Self {
        Self { estimate: mean, ci, n, scenarios: clusters, shares: None }
    }
}

impl EpisodeMean {
    /// The mean of values that lie from 0 to 1.
    pub fn share(values: &ClusteredMean) -> Self {
        values.estimate(0.0..=1.0).into()
    }

    /// The mean of values that lie from -1 to 1.
    pub fn difference(values: &ClusteredMean) -> Self {
        values.estimate(-1.0..=1.0).into()
    }
}

/// The shares of replies, or the differences in them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Shares {
    pub right: f64,
    pub wrong: f64,
    pub abstained: f64,
}

impl Shares {
    pub fn to_array(self) -> [f64; 3] {
        [self.right, self.wrong, self.abstained]
    }
}
