//! Means with 95% intervals that are clustered by scenario and hold up with few clusters.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// With fewer clusters there is no interval.
pub const LEAST_CLUSTERS: usize = 6;

/// The probability that an interval leaves out on each side.
const TAIL: f64 = 0.025;

/// A standard error below this is rounding error.
const NO_SPREAD: f64 = 1e-12;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    /// Absent when there are no values.
    pub mean: Option<f64>,
    pub ci: Option<[f64; 2]>,
    pub n: usize,
    pub clusters: usize,
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// The mean of `(cluster, value)` pairs, whose values lie within `range`.
///
/// The interval is a t interval on the bias-reduced (CR2) cluster-robust variance, with Bell and
/// McCaffrey's degrees of freedom. With clusters of one size that is the plain t interval of their means.
pub fn clustered<K: Ord>(values: impl IntoIterator<Item = (K, f64)>, range: RangeInclusive<f64>) -> Estimate {
    let mut clusters = BTreeMap::<K, Cluster>::new();
    for (key, value) in values {
        let cluster = clusters.entry(key).or_default();
        cluster.size += 1.0;
        cluster.sum += value;
    }
    let clusters: Vec<_> = clusters.into_values().collect();
    let n: f64 = clusters.iter().map(|cluster| cluster.size).sum();
    let mean = (n > 0.0).then(|| clusters.iter().map(|cluster| cluster.sum).sum::<f64>() / n);
    let ci = mean.filter(|_| clusters.len() >= LEAST_CLUSTERS).map(|mean| interval(&clusters, n, mean, &range));
    Estimate { mean, ci, n: n as usize, clusters: clusters.len() }
}

#[derive(Default)]
struct Cluster {
    size: f64,
    sum: f64,
}

fn interval(clusters: &[Cluster], n: f64, mean: f64, range: &RangeInclusive<f64>) -> [f64; 2] {
    let total = |term: &dyn Fn(&Cluster) -> f64| clusters.iter().map(term).sum::<f64>();
    let inflation = |cluster: &Cluster| 1.0 / (1.0 - cluster.size / n);
    let error = total(&|c| (c.sum - c.size * mean).powi(2) * inflation(c)).sqrt() / n;
    let (lowest, highest) = (*range.start(), *range.end());
    if error < NO_SPREAD {
        // Clusters that all agree do not prove that none could differ. At most this share of the
        // population does, by the exact binomial bound, and it could lie anywhere in the range.
        let unseen = 1.0 - TAIL.powf(1.0 / clusters.len() as f64);
        return [mean - unseen * (mean - lowest), mean + unseen * (highest - mean)];
    }
    // tr(Ω)² / tr(Ω²) for the covariance Ω of the adjusted cluster residuals, whose trace is n.
    let weight = |c: &Cluster| c.size * c.size * inflation(c) / n;
    let freedom = n * n / (total(&|c| c.size * c.size - weight(c).powi(2)) + total(&weight).powi(2));
    let t = StudentsT::new(0.0, 1.0, freedom).expect("the degrees of freedom are positive").inverse_cdf(1.0 - TAIL);
    [(mean - t * error).max(lowest), (mean + t * error).min(highest)]
}

#[cfg(test)]
mod tests;
