//! Estimates with cluster-robust 95% intervals. Values in one cluster, such as the episodes of one scenario, are
//! correlated, so an interval's width depends on the number of clusters more than on the number of values.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::mean::Mean;
use super::power::SamplingError;

/// An estimate from fewer clusters than this has no interval.
pub const MIN_CLUSTERS: usize = 6;

/// The probability that an interval leaves out on each side.
const TAIL: f64 = 0.025;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    /// The point estimate, or `None` if there are no values.
    pub mean: Option<f64>,
    pub ci: Option<[f64; 2]>,
    /// The two-sided p-value against a mean of zero. It is below 0.05 exactly when the interval excludes zero.
    #[serde(skip)]
    pub p: Option<f64>,
    pub n: usize,
    pub clusters: usize,
}

/// Estimates the mean of `(cluster, value)` pairs, in any order, whose values lie within `range`.
///
/// The interval is a t interval on the bias-reduced (CR2) cluster-robust variance, with Bell and
/// McCaffrey's degrees of freedom. With clusters of one size that is the plain t interval of their means.
pub fn clustered<K: Ord>(values: impl IntoIterator<Item = (K, f64)>, range: RangeInclusive<f64>) -> Estimate {
    let mut by_key = BTreeMap::<K, Mean>::new();
    for (key, value) in values {
        by_key.entry(key).or_default().add(value);
    }
    let mut clusters = Clusters::default();
    for cluster in by_key.into_values() {
        clusters.add(cluster);
    }
    clusters.estimate(&range, 0.0)
}

/// The streaming form of [`clustered`], whose memory does not grow with the number of clusters. The values of one
/// cluster must be added consecutively.
#[derive(Debug, Clone, Default)]
pub struct ClusteredMean {
    finished: Clusters,
    /// The name and the values of the cluster that is still being added to.
    current: Option<(String, Mean)>,
}

impl ClusteredMean {
    pub fn add(&mut self, cluster: &str, value: f64) {
        if let Some((_, previous)) = self.current.take_if(|(name, _)| name != cluster) {
            self.finished.add(previous);
        }
        let (_, values) = self.current.get_or_insert_with(|| (cluster.into(), Mean::default()));
        values.add(value);
    }

    /// Estimates the mean of the values so far, which lie within `range`.
    pub fn estimate(&self, range: RangeInclusive<f64>) -> Estimate {
        self.clusters().estimate(&range, 0.0)
    }

    /// The two-sided p-value against a mean of `null`. It is below 0.05 exactly when the interval excludes that.
    pub fn p_value(&self, null: f64, range: RangeInclusive<f64>) -> Option<f64> {
        self.clusters().estimate(&range, null).p
    }

    /// Returns `None` if there are too few clusters for an interval.
    pub fn sampling_error(&self) -> Option<SamplingError> {
        self.clusters().sampling_error()
    }

    fn clusters(&self) -> Clusters {
        let mut clusters = self.finished.clone();
        if let Some((_, last)) = &self.current {
            clusters.add(*last);
        }
        clusters
    }
}

/// The clusters of one size. An interval needs only the mean and the spread of their sums.
#[derive(Debug, Clone, Copy, Default)]
struct SizeGroup {
    count: f64,
    total: f64,
    /// The sum of squared deviations of the clusters' sums, by Welford's method.
    squares: f64,
}

/// Finished clusters, grouped by their size.
#[derive(Debug, Clone, Default)]
struct Clusters(BTreeMap<usize, SizeGroup>);

impl Clusters {
    fn add(&mut self, cluster: Mean) {
        let group = self.0.entry(cluster.count()).or_default();
        let mean_before = group.total / group.count.max(1.0);
        group.count += 1.0;
        group.total += cluster.sum();
        group.squares += (cluster.sum() - mean_before) * (cluster.sum() - group.total / group.count);
    }

    /// Sums `term(size, group)` over the groups.
    fn sum_over_sizes(&self, term: impl Fn(f64, &SizeGroup) -> f64) -> f64 {
        self.0.iter().fold(0.0, |sum, (size, group)| sum + term(*size as f64, group))
    }

    /// Sums `term(size)` over the clusters.
    fn sum(&self, term: impl Fn(f64) -> f64) -> f64 {
        self.sum_over_sizes(|size, group| group.count * term(size))
    }

    fn mean(&self) -> Option<f64> {
        let n = self.sum(|size| size);
        (n > 0.0).then(|| self.sum_over_sizes(|_, group| group.total) / n)
    }

    /// The p-value is against a mean of `null`.
    fn estimate(&self, range: &RangeInclusive<f64>, null: f64) -> Estimate {
        let mean = self.mean();
        let (ci, p) = mean
            .zip(self.sampling_error())
            .map(|(mean, error)| self.interval_and_p_value(mean, error, range, null))
            .unzip();
        Estimate { mean, ci, p, n: self.sum(|size| size) as usize, clusters: self.sum(|_| 1.0) as usize }
    }

    fn sampling_error(&self) -> Option<SamplingError> {
        let mean = self.mean().filter(|_| self.sum(|_| 1.0) as usize >= MIN_CLUSTERS)?;
        let n = self.sum(|size| size);
        let inflation = |size: f64| 1.0 / (1.0 - size / n);
        let squared_residuals = |size: f64, group: &SizeGroup| {
            group.squares.max(0.0) + group.count * (group.total / group.count - size * mean).powi(2)
        };
        // The degrees of freedom are tr(Ω)² / tr(Ω²), where Ω is the covariance of the adjusted cluster residuals.
        // Its trace is n.
        let weight = |size: f64| size * size * inflation(size) / n;
        Some(SamplingError {
            standard_error: self.sum_over_sizes(|size, group| squared_residuals(size, group) * inflation(size)).sqrt()
                / n,
            degrees_of_freedom: n * n
                / (self.sum(|size| size * size - weight(size).powi(2)) + self.sum(weight).powi(2)),
            n,
            effective_clusters: n * n / self.sum(|size| size * size),
        })
    }

    fn interval_and_p_value(
        &self,
        mean: f64,
        error: SamplingError,
        range: &RangeInclusive<f64>,
        null: f64,
    ) -> ([f64; 2], f64) {
        let count = self.sum(|_| 1.0);
        let min = *range.start();
        let max = *range.end();
        if error.is_zero() {
            // Clusters that all agree do not prove that none could differ. At most this share of the
            // population does, by the exact binomial bound, and it could lie anywhere in the range.
            let unseen_share = 1.0 - TAIL.powf(1.0 / count);
            let far_end = if mean > null { min } else { max };
            let share_to_reach_null = if mean == null { 0.0 } else { (mean - null) / (mean - far_end) };
            let p = (2.0 * (1.0 - share_to_reach_null.min(1.0)).powi(count as i32)).min(1.0);
            return ([mean - unseen_share * (mean - min), mean + unseen_share * (max - mean)], p);
        }
        let standard_error = error.standard_error;
        let student = error.student();
        let margin = student.inverse_cdf(1.0 - TAIL) * standard_error;
        ([(mean - margin).max(min), (mean + margin).min(max)], 2.0 * student.sf((mean - null).abs() / standard_error))
    }
}

/// Wilson's 95% interval of a share of `n` independent trials.
pub fn wilson_interval(share: f64, n: usize) -> [f64; 2] {
    let z = Normal::standard().inverse_cdf(1.0 - TAIL);
    let n = n as f64;
    let margin = z * (share * (1.0 - share) / n + z * z / (4.0 * n * n)).sqrt();
    [-margin, margin].map(|margin| ((share + z * z / (2.0 * n) + margin) / (1.0 + z * z / n)).clamp(0.0, 1.0))
}

/// Estimates a smooth `statistic`, such as a ratio, of the sums of the terms in `(cluster, terms)` pairs.
/// `statistic` returns `None` where it is undefined.
///
/// The interval is a t interval on the jackknife that leaves out one cluster at a time.
pub fn jackknife<K: Ord, const N: usize>(
    values: impl IntoIterator<Item = (K, [f64; N])>,
    statistic: impl Fn([f64; N]) -> Option<f64>,
    range: RangeInclusive<f64>,
) -> Estimate {
    let mut clusters = BTreeMap::new();
    let mut total = [0.0; N];
    let mut n = 0;
    for (key, terms) in values {
        let cluster = clusters.entry(key).or_insert([0.0; N]);
        for (index, term) in terms.into_iter().enumerate() {
            cluster[index] += term;
            total[index] += term;
        }
        n += 1;
    }
    let count = clusters.len() as f64;
    let interval = |estimate: f64| {
        let without = |cluster: &[f64; N]| statistic(std::array::from_fn(|index| total[index] - cluster[index]));
        let squares =
            clusters.values().map(|cluster| Some((without(cluster)? - estimate).powi(2))).sum::<Option<f64>>()?;
        let student = StudentsT::new(0.0, 1.0, count - 1.0).ok()?;
        let margin = student.inverse_cdf(1.0 - TAIL) * (squares * (count - 1.0) / count).sqrt();
        Some([(estimate - margin).max(*range.start()), (estimate + margin).min(*range.end())])
    };
    let estimate = if n > 0 { statistic(total) } else { None };
    let ci = if clusters.len() >= MIN_CLUSTERS { estimate.and_then(interval) } else { None };
    Estimate { mean: estimate, ci, p: None, n, clusters: clusters.len() }
}
