//! The paper's four measures of predicted moves, each with a clustered 95% interval.

use serde::Serialize;

use crate::stats::{self, Estimate};

/// A move no larger than this has no direction.
pub const DEAD_BAND: f64 = 1e-6;

/// A sum of squared deviations below this is rounding error.
const NO_SPREAD: f64 = 1e-14;

#[derive(Debug, Clone, Copy)]
pub struct Outcome {
    pub cluster: usize,
    pub predicted: f64,
    pub realised: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct MetricEstimate {
    pub estimate: Option<f64>,
    pub ci: Option<[f64; 2]>,
}

impl From<Estimate> for MetricEstimate {
    fn from(Estimate { mean, ci, .. }: Estimate) -> Self {
        Self { estimate: mean, ci }
    }
}

impl MetricEstimate {
    /// Of one estimate under two clusterings: its interval holds both of theirs.
    pub fn widened(self, other: Self) -> Self {
        let both = self.ci.zip(other.ci).map(|(a, b)| [a[0].min(b[0]), a[1].max(b[1])]);
        Self { ci: both.or(self.ci), ..self }
    }
}

#[derive(Debug, Serialize)]
pub struct ForecastMetrics {
    pub n: usize,
    pub mae: MetricEstimate,
    /// The errors as a share of those of "no change".
    pub mase: MetricEstimate,
    pub correlation: MetricEstimate,
    /// Over the records that moved. Predicting no move counts as wrong.
    pub direction: MetricEstimate,
}

pub fn sign(change: f64) -> i8 {
    i8::from(change > DEAD_BAND) - i8::from(change < -DEAD_BAND)
}

impl ForecastMetrics {
    pub fn widened(self, other: Self) -> Self {
        Self {
            n: self.n,
            mae: self.mae.widened(other.mae),
            mase: self.mase.widened(other.mase),
            correlation: self.correlation.widened(other.correlation),
            direction: self.direction.widened(other.direction),
        }
    }

    pub fn of(outcomes: &[Outcome]) -> Self {
        let error = |o: &Outcome| (o.predicted - o.realised).abs();
        let agrees = |o: &Outcome| (o.cluster, f64::from(sign(o.predicted) == sign(o.realised)));
        let ratio = |[errors, moves]: [f64; 2]| (moves > DEAD_BAND).then(|| errors / moves);
        let moments = |&Outcome { cluster, predicted: x, realised: y }| (cluster, [1.0, x, y, x * x, y * y, x * y]);
        let pearson = |[n, x, y, xx, yy, xy]: [f64; 6]| {
            let spreads = [xx - x * x / n, yy - y * y / n];
            spreads
                .iter()
                .all(|spread| *spread > NO_SPREAD)
                .then(|| (xy - x * y / n) / (spreads[0] * spreads[1]).sqrt())
        };
        let sizes = outcomes.iter().map(|o| (o.cluster, [error(o), o.realised.abs()]));
        Self {
            n: outcomes.len(),
            mae: stats::clustered(outcomes.iter().map(|o| (o.cluster, error(o))), 0.0..=1.0).into(),
            mase: stats::jackknife(sizes, ratio, 0.0..=f64::INFINITY).into(),
            correlation: stats::jackknife(outcomes.iter().map(moments), pearson, -1.0..=1.0).into(),
            direction: stats::clustered(outcomes.iter().filter(|o| sign(o.realised) != 0).map(agrees), 0.0..=1.0)
                .into(),
        }
    }
}
