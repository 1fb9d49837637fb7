//! What held-out days say about a model's moves: which to keep, and at what size.

use serde::{Deserialize, Serialize};

use crate::beliefs::metrics::DEAD_BAND;
use crate::stats;

/// The shares of a model's smallest moves that a shrinkage may drop.
const DROPPED: [f64; 10] = [0.0, 0.3, 0.5, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9];

/// The shares of the other moves that may stay below its ceiling.
const UNCAPPED: [f64; 3] = [0.1, 0.5, 1.0];

/// Of the test that a shrinkage pays.
const LEVEL: f64 = 0.05;

/// A move smaller than `threshold` becomes none, and a larger one is multiplied by `factor`, up to `ceiling`.
/// Weights that sum to less than 1 make even a right move too small, so the factor may exceed 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Shrinkage {
    pub threshold: f64,
    pub factor: f64,
    pub ceiling: f64,
}

pub struct ValidationMove {
    pub day: i64,
    pub predicted: f64,
    pub realised: f64,
}

impl Shrinkage {
    pub fn apply(self, change: f64) -> f64 {
        if change.abs() < self.threshold { 0.0 } else { (self.factor * change).min(self.ceiling).max(-self.ceiling) }
    }

    /// The one that lowers the absolute error most, of those whose gain is significant after Bonferroni's
    /// correction for all that are tried. If none is, it makes every move none.
    pub fn fit(held: &[ValidationMove]) -> Self {
        let mut sizes: Vec<_> = held.iter().map(|h| h.predicted.abs()).filter(|size| *size > DEAD_BAND).collect();
        sizes.sort_by(f64::total_cmp);
        let shapes = DROPPED.into_iter().flat_map(|dropped| UNCAPPED.map(|uncapped| (dropped, uncapped)));
        let paying = shapes.filter_map(|(dropped, uncapped)| {
            let kept = &sizes[(dropped * sizes.len() as f64) as usize..];
            let threshold = *kept.first()?;
            let shape = Self { threshold, factor: 1.0, ceiling: kept[(uncapped * (kept.len() - 1) as f64) as usize] };
            let factor = least_error_factor(held.iter().map(|h| (shape.apply(h.predicted), h.realised)))?.max(0.0);
            let own = Self { threshold, factor, ceiling: factor * shape.ceiling };
            let gains = held.iter().map(|h| (h.day, h.realised.abs() - (own.apply(h.predicted) - h.realised).abs()));
            let gain = stats::clustered(gains, -1.0..=1.0);
            let is_real = |p: f64| p * (DROPPED.len() * UNCAPPED.len()) as f64 <= LEVEL;
            gain.mean.filter(|mean| *mean > 0.0 && gain.p.is_some_and(is_real)).map(|gain| (gain, own))
        });
        paying.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, own)| own).unwrap_or_default()
    }
}

/// Σ |f·predicted − realised| is least at the median of the ratios, weighted by the predicted sizes.
fn least_error_factor(pairs: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let moving = pairs.filter(|(predicted, _)| *predicted != 0.0);
    let mut ratios: Vec<_> = moving.map(|(predicted, realised)| (realised / predicted, predicted.abs())).collect();
    ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = ratios.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
    ratios.into_iter().find_map(|(ratio, weight)| {
        left -= weight;
        (left <= 0.0).then_some(ratio)
    })
}
