//! Means with 95% intervals that are clustered by scenario and hold up with few clusters.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// With fewer clusters there is no interval.
pub const MIN_CLUSTERS: usize = 6;

/// The probability that an interval leaves out on each side.
const TAIL: f64 = 0.025;

/// A standard error below this is rounding error.
const NO_SPREAD: f64 = 1e-12;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    /// Absent when there are no values.
    pub mean: Option<f64>,
    pub ci: Option<[f64; 2]>,
    /// Two-sided, against a mean of zero. It is below 0.05 exactly when the interval leaves out zero.
    #[serde(skip)]
    pub p: Option<f64>,
    pub n: usize,
    pub clusters: usize,
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut mean = Mean::default();
    mean.extend(values);
    mean.get()
}

/// Of values that arrive a few at a time.
#[derive(Debug, Clone, Copy, Default)]
pub struct Mean {
    size: f64,
    sum: f64,
}

impl Mean {
    pub fn extend(&mut self, values: impl IntoIterator<Item = f64>) {
        values.into_iter().for_each(|value| (self.size, self.sum) = (self.size + 1.0, self.sum + value));
    }

    pub fn get(self) -> Option<f64> {
        (self.size > 0.0).then(|| self.sum / self.size)
    }

    pub fn count(self) -> usize {
        self.size as usize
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

/// Finished clusters, by their size.
#[derive(Debug, Clone, Default)]
struct Clusters(BTreeMap<usize, SizeGroup>);

impl Clusters {
    fn add(&mut self, cluster: Mean) {
        let group = self.0.entry(cluster.count()).or_default();
        let mean_before = group.total / group.count.max(1.0);
        group.count += 1.0;
        group.total += cluster.sum;
        group.squares += (cluster.sum - mean_before) * (cluster.sum - group.total / group.count);
    }

    /// `term` is given a size and its group.
    fn sum_over_sizes(&self, term: impl Fn(f64, &SizeGroup) -> f64) -> f64 {
        self.0.iter().fold(0.0, |sum, (size, group)| sum + term(*size as f64, group))
    }

    /// `term` is given each cluster's size.
    fn sum(&self, term: impl Fn(f64) -> f64) -> f64 {
        self.sum_over_sizes(|size, group| group.count * term(size))
    }
}

/// A mean by cluster, in memory that does not grow with their number. The values of one cluster must be added
/// one after another.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    finished: Clusters,
    current: Option<(String, Mean)>,
}

impl Tally {
    pub fn add(&mut self, cluster: &str, value: f64) {
        if let Some((_, previous)) = self.current.take_if(|(name, _)| name != cluster) {
            self.finished.add(previous);
        }
        self.current.get_or_insert_with(|| (cluster.into(), Mean::default())).1.extend([value]);
    }

    /// As [`clustered`] gives it.
    pub fn estimate(&self, range: RangeInclusive<f64>) -> Estimate {
        let mut clusters = self.finished.clone();
        self.current.iter().for_each(|(_, last)| clusters.add(*last));
        of_clusters(&clusters, &range)
    }
}

/// The mean of `(cluster, value)` pairs, whose values lie within `range`.
///
/// The interval is a t interval on the bias-reduced (CR2) cluster-robust variance, with Bell and
/// McCaffrey's degrees of freedom. With clusters of one size that is the plain t interval of their means.
pub fn clustered<K: Ord>(values: impl IntoIterator<Item = (K, f64)>, range: RangeInclusive<f64>) -> Estimate {
    let mut by_key = BTreeMap::<K, Mean>::new();
    values.into_iter().for_each(|(key, value)| by_key.entry(key).or_default().extend([value]));
    let mut clusters = Clusters::default();
    by_key.into_values().for_each(|cluster| clusters.add(cluster));
    of_clusters(&clusters, &range)
}

fn of_clusters(clusters: &Clusters, range: &RangeInclusive<f64>) -> Estimate {
    let n = clusters.sum(|size| size);
    let count = clusters.sum(|_| 1.0) as usize;
    let mean = (n > 0.0).then(|| clusters.sum_over_sizes(|_, group| group.total) / n);
    let tested = mean.filter(|_| count >= MIN_CLUSTERS).map(|mean| interval(clusters, n, mean, range));
    let (ci, p) = tested.unzip();
    Estimate { mean, ci, p, n: n as usize, clusters: count }
}

/// With the p-value.
fn interval(clusters: &Clusters, n: f64, mean: f64, range: &RangeInclusive<f64>) -> ([f64; 2], f64) {
    let count = clusters.sum(|_| 1.0);
    let inflation = |size: f64| 1.0 / (1.0 - size / n);
    let squared_residuals = |size: f64, group: &SizeGroup| {
        group.squares.max(0.0) + group.count * (group.total / group.count - size * mean).powi(2)
    };
    let error = clusters.sum_over_sizes(|size, group| squared_residuals(size, group) * inflation(size)).sqrt() / n;
    let (lowest, highest) = (*range.start(), *range.end());
    if error < NO_SPREAD {
        // Clusters that all agree do not prove that none could differ. At most this share of the
        // population does, by the exact binomial bound, and it could lie anywhere in the range.
        let unseen = 1.0 - TAIL.powf(1.0 / count);
        let far_end = if mean > 0.0 { lowest } else { highest };
        let needed = if mean == 0.0 { 0.0 } else { mean / (mean - far_end) };
        let p = (2.0 * (1.0 - needed).powi(count as i32)).min(1.0);
        return ([mean - unseen * (mean - lowest), mean + unseen * (highest - mean)], p);
    }
    // tr(Ω)² / tr(Ω²) for the covariance Ω of the adjusted cluster residuals, whose trace is n.
    let weight = |size: f64| size * size * inflation(size) / n;
    let freedom = n * n / (clusters.sum(|size| size * size - weight(size).powi(2)) + clusters.sum(weight).powi(2));
    let student = StudentsT::new(0.0, 1.0, freedom).expect("the degrees of freedom are positive");
    let reach = student.inverse_cdf(1.0 - TAIL) * error;
    ([(mean - reach).max(lowest), (mean + reach).min(highest)], 2.0 * student.sf(mean.abs() / error))
}

/// A smooth `statistic` of sums over `(cluster, terms)` pairs, such as a ratio. It is absent where undefined.
///
/// The interval is a t interval on the jackknife that leaves out one cluster at a time.
pub fn jackknife<K: Ord, const N: usize>(
    values: impl IntoIterator<Item = (K, [f64; N])>,
    statistic: impl Fn([f64; N]) -> Option<f64>,
    range: RangeInclusive<f64>,
) -> Estimate {
    let (mut clusters, mut total, mut n) = (BTreeMap::new(), [0.0; N], 0);
    for (key, terms) in values {
        for sums in [clusters.entry(key).or_insert([0.0; N]), &mut total] {
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        n += 1;
    }
    let (whole, count) = (statistic(total).filter(|_| n > 0), clusters.len() as f64);
    let interval = |whole: f64| {
        let without = |own: &[f64; N]| statistic(std::array::from_fn(|at| total[at] - own[at]));
        let squares = clusters.values().map(|own| Some((without(own)? - whole).powi(2))).sum::<Option<f64>>()?;
        let student = StudentsT::new(0.0, 1.0, count - 1.0).ok()?;
        let reach = student.inverse_cdf(1.0 - TAIL) * (squares * (count - 1.0) / count).sqrt();
        Some([(whole - reach).max(*range.start()), (whole + reach).min(*range.end())])
    };
    let ci = whole.filter(|_| clusters.len() >= MIN_CLUSTERS).and_then(interval);
    Estimate { mean: whole, ci, p: None, n, clusters: clusters.len() }
}

/// Holm's correction: taking those below a level as real makes any false claim with at most that chance.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<_> = (0..p_values.len()).collect();
    order.sort_by(|a, b| p_values[*a].total_cmp(&p_values[*b]));
    let (mut adjusted, mut floor) = (vec![1.0; order.len()], 0.0_f64);
    for (rank, index) in order.into_iter().enumerate() {
        floor = floor.max((p_values.len() - rank) as f64 * p_values[index]).min(1.0);
        adjusted[index] = floor;
    }
    adjusted
}

/// Kendall's tau-b. Absent if either side is all ties.
pub fn rank_correlation(pairs: &[(f64, f64)]) -> Option<f64> {
    let sign = |difference: f64| if difference.abs() < NO_SPREAD { 0.0 } else { difference.signum() };
    let (mut agreement, mut untied) = (0.0, (0.0, 0.0));
    for (index, a) in pairs.iter().enumerate() {
        for (first, second) in pairs[..index].iter().map(|b| (sign(a.0 - b.0), sign(a.1 - b.1))) {
            agreement += first * second;
            untied = (untied.0 + first.abs(), untied.1 + second.abs());
        }
    }
    (untied.0 * untied.1 > 0.0).then(|| agreement / (untied.0 * untied.1).sqrt())
}

/// Krippendorff's alpha for categories. Each unit holds the values that it was given, by any raters, so
/// missing ones need no mark. Absent unless two differ among the units that have two values or more.
pub fn alpha<'a>(units: impl IntoIterator<Item = &'a [usize]>) -> Option<f64> {
    stratified_alpha(units.into_iter().map(|unit| (0, unit)))
}

/// The same for `(stratum, unit)` pairs whose strata have different categories, such as questions with two options
/// and with four. Disagreement by chance is worked out within each stratum.
pub fn stratified_alpha<'a>(units: impl IntoIterator<Item = (usize, &'a [usize])>) -> Option<f64> {
    fn disagreement(values: &[usize]) -> f64 {
        let mut sorted = values.to_vec();
        sorted.sort_unstable();
        let agreeing: usize = sorted.chunk_by(usize::eq).map(|same| same.len().pow(2)).sum();
        (values.len().pow(2) - agreeing) as f64 / (values.len() - 1) as f64
    }
    let mut observed = 0.0;
    let mut pooled = BTreeMap::<_, Vec<_>>::new();
    for (stratum, unit) in units.into_iter().filter(|(_, unit)| unit.len() > 1) {
        observed += disagreement(unit);
        pooled.entry(stratum).or_default().extend(unit);
    }
    let expected: f64 = pooled.values().map(|values| disagreement(values)).sum();
    (expected > 0.0).then(|| 1.0 - observed / expected)
}
