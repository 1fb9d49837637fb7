//! The paper's four metrics of predicted moves: MAE, MASE, correlation and direction accuracy. Each has a clustered
//! 95% confidence interval.

use serde::Serialize;

use crate::stats::{self, Estimate};

/// A move no larger than this has no direction.
pub const DEAD_BAND: f64 = 1e-6;

/// A sum of squared deviations below this is rounding error.
const MIN_SUM_OF_SQUARES: f64 = 1e-14;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
}

impl Direction {
    /// Returns `None` for a move within the [`DEAD_BAND`].
    pub fn of(change: f64) -> Option<Self> {
        (change.abs() > DEAD_BAND).then_some(if change > 0.0 { Self::Up } else { Self::Down })
    }
}

/// A record's predicted move and its realised move.
#[derive(Debug, Clone, Copy)]
pub struct MovePair {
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
    /// Widens the interval to contain that of `other`, which is the same estimate under another clustering.
    pub fn widened(self, other: Self) -> Self {
        let both = self.ci.zip(other.ci).map(|(a, b)| [a[0].min(b[0]), a[1].max(b[1])]);
        Self { ci: both.or(self.ci), ..self }
    }
}

#[derive(Debug, Serialize)]
pub struct ForecastMetrics {
    pub n: usize,
    /// The mean absolute error.
    pub mae: MetricEstimate,
    /// The mean absolute scaled error: the MAE divided by that of predicting "no change".
    pub mase: MetricEstimate,
    /// Pearson's correlation of the predicted and the realised moves.
    pub correlation: MetricEstimate,
    /// The share of right directions among the records that moved. Predicting no move counts as wrong.
    pub direction: MetricEstimate,
}

impl ForecastMetrics {
    pub fn of(pairs: &[MovePair]) -> Self {
        let error = |pair: &MovePair| (pair.predicted - pair.realised).abs();
        let errors = pairs.iter().map(|pair| (pair.cluster, error(pair)));
        let errors_and_moves = pairs.iter().map(|pair| (pair.cluster, [error(pair), pair.realised.abs()]));
        let ratio = |[errors, moves]: [f64; 2]| (moves > DEAD_BAND).then(|| errors / moves);
        let moments = |&MovePair { cluster, predicted: x, realised: y }| (cluster, [1.0, x, y, x * x, y * y, x * y]);
        let right_directions = pairs.iter().filter_map(|pair| {
            let realised = Direction::of(pair.realised)?;
            Some((pair.cluster, f64::from(Direction::of(pair.predicted) == Some(realised))))
        });
        Self {
            n: pairs.len(),
            mae: stats::clustered(errors, 0.0..=1.0).into(),
            mase: stats::jackknife(errors_and_moves, ratio, 0.0..=f64::INFINITY).into(),
            correlation: stats::jackknife(pairs.iter().map(moments), pearson, -1.0..=1.0).into(),
            direction: stats::clustered(right_directions, 0.0..=1.0).into(),
        }
    }

    /// Applies [`MetricEstimate::widened`] to each metric.
    pub fn widened(self, other: Self) -> Self {
        Self {
            n: self.n,
            mae: self.mae.widened(other.mae),
            mase: self.mase.widened(other.mase),
            correlation: self.correlation.widened(other.correlation),
            direction: self.direction.widened(other.direction),
        }
    }
}

/// Pearson's correlation, from the sums of 1, x, y, x², y² and xy. Returns `None` if x or y is constant.
fn pearson([n, x, y, xx, yy, xy]: [f64; 6]) -> Option<f64> {
    let x_squares = xx - x * x / n;
    let y_squares = yy - y * y / n;
    let both_vary = x_squares > MIN_SUM_OF_SQUARES && y_squares > MIN_SUM_OF_SQUARES;
    both_vary.then(|| (xy - x * y / n) / (x_squares * y_squares).sqrt())
}
