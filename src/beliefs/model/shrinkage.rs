//! Shrinks a model's predicted moves toward "no change". The validation days decide which moves are kept, and how
//! they are scaled.

use serde::{Deserialize, Serialize};

use crate::beliefs::metrics::DEAD_BAND;
use crate::stats;

/// The candidate thresholds, as quantiles of the sizes of the predicted moves.
const THRESHOLD_QUANTILES: [f64; 10] = [0.0, 0.3, 0.5, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9];

/// The candidate ceilings, as quantiles of the sizes that reach the threshold.
const CEILING_QUANTILES: [f64; 3] = [0.1, 0.5, 1.0];

/// The significance level of the test that a shrinkage beats "no change".
const SIGNIFICANCE_LEVEL: f64 = 0.05;

/// A move smaller than `threshold` becomes 0, and a larger one is multiplied by `factor` and capped at `ceiling`.
/// The articles' weights sum to less than 1, which makes even a right move too small, so the factor may exceed 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Shrinkage {
    pub threshold: f64,
    pub factor: f64,
    pub ceiling: f64,
}

/// The predicted and the realised move of one validation record.
pub struct ValidationMove {
    pub day: i64,
    pub predicted: f64,
    pub realised: f64,
}

impl Shrinkage {
    pub fn apply(self, change: f64) -> f64 {
        if change.abs() < self.threshold { 0.0 } else { (self.factor * change).min(self.ceiling).max(-self.ceiling) }
    }

    /// Whether every move becomes 0.
    pub fn predicts_no_change(self) -> bool {
        self.factor == 0.0
    }

    /// Returns the candidate that lowers the absolute error most, among those whose gain over "no change" is
    /// significant. If there is none, the result makes every move 0.
    pub fn fit(moves: &[ValidationMove]) -> Self {
        let mut sizes: Vec<_> = moves.iter().map(|m| m.predicted.abs()).filter(|size| *size > DEAD_BAND).collect();
        sizes.sort_by(f64::total_cmp);
        THRESHOLD_QUANTILES
            .into_iter()
            .flat_map(|threshold| CEILING_QUANTILES.map(|ceiling| Self::candidate(moves, &sizes, threshold, ceiling)))
            .flatten()
            .filter_map(|candidate| Some((candidate.significant_gain(moves)?, candidate)))
            .max_by(|(a, _), (b, _)| a.total_cmp(b))
            .map(|(_, best)| best)
            .unwrap_or_default()
    }

    /// The shrinkage with the best factor for these two quantiles of `sizes`, which are sorted.
    fn candidate(
        moves: &[ValidationMove],
        sizes: &[f64],
        threshold_quantile: f64,
        ceiling_quantile: f64,
    ) -> Option<Self> {
        let kept = &sizes[(threshold_quantile * sizes.len() as f64) as usize..];
        let threshold = *kept.first()?;
        let ceiling = kept[(ceiling_quantile * (kept.len() - 1) as f64) as usize];
        let unscaled = Self { threshold, factor: 1.0, ceiling };
        let factor = best_factor(moves.iter().map(|m| (unscaled.apply(m.predicted), m.realised)))?.max(0.0);
        Some(Self { threshold, factor, ceiling: factor * ceiling })
    }

    /// The mean fall in absolute error against "no change". Returns `None` unless it is positive, and significant
    /// after Bonferroni's correction for all the candidates.
    fn significant_gain(self, moves: &[ValidationMove]) -> Option<f64> {
        let gains = moves.iter().map(|m| (m.day, m.realised.abs() - (self.apply(m.predicted) - m.realised).abs()));
        let gain = stats::clustered(gains, -1.0..=1.0);
        let candidates = THRESHOLD_QUANTILES.len() * CEILING_QUANTILES.len();
        let is_significant = gain.p.is_some_and(|p| p * candidates as f64 <= SIGNIFICANCE_LEVEL);
        gain.mean.filter(|mean| *mean > 0.0 && is_significant)
    }
}

/// The factor f that minimises Σ |f·predicted − realised|. It is the median of the ratios realised / predicted,
/// weighted by the predicted sizes.
fn best_factor(pairs: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let nonzero = pairs.filter(|(predicted, _)| *predicted != 0.0);
    let mut ratios: Vec<_> = nonzero.map(|(predicted, realised)| (realised / predicted, predicted.abs())).collect();
    ratios.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    let mut weight_to_median = ratios.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
    for (ratio, weight) in ratios {
        weight_to_median -= weight;
        if weight_to_median <= 0.0 {
            return Some(ratio);
        }
    }
    None
}
