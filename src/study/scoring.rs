//! Scores verdicts, a whole twin set at a time: twins balance the answer only while all are there.

use serde::Serialize;

use crate::social::{Truth, Verdict};
use crate::stats::{self, Estimate};

/// One reader's verdict on every episode of a twin set.
pub struct ScoredSet<'a> {
    pub scenario: &'a str,
    pub verdicts: Vec<(Truth, Verdict)>,
}

impl ScoredSet<'_> {
    pub fn credits(&self) -> impl Iterator<Item = f64> {
        self.verdicts.iter().map(|(truth, verdict)| verdict.credit(*truth))
    }

    pub fn chance(&self) -> f64 {
        1.0 / self.verdicts.len() as f64
    }

    fn briers(&self) -> impl Iterator<Item = f64> {
        self.verdicts.iter().map(|(truth, verdict)| verdict.brier(*truth))
    }

    /// One for each pair of twins.
    fn twin_credits(&self) -> impl Iterator<Item = f64> {
        self.verdicts.iter().enumerate().flat_map(|(index, (truth, verdict))| {
            self.verdicts[..index].iter().map(|(twin_truth, twin)| verdict.twin_credit(*truth, twin, *twin_truth))
        })
    }
}

/// Each figure is null when there are no verdicts.
#[derive(Debug, Serialize)]
pub struct Scores {
    /// Episodes.
    pub n: usize,
    pub scenarios: usize,
    pub accuracy: Option<f64>,
    pub chance: Option<f64>,
    pub ci: Option<[f64; 2]>,
    pub twin_accuracy: Option<f64>,
    pub twin_ci: Option<[f64; 2]>,
    pub brier: Option<f64>,
    pub brier_ci: Option<[f64; 2]>,
    pub label_mass: Option<f64>,
    /// Verdicts whose label mass is low.
    pub low_label_mass: usize,
}

impl Scores {
    pub fn of(sets: &[&ScoredSet]) -> Self {
        let accuracy = by_scenario(sets, ScoredSet::credits, 0.0..=1.0);
        let twins = by_scenario(sets, ScoredSet::twin_credits, 0.0..=1.0);
        let brier = by_scenario(sets, ScoredSet::briers, 0.0..=2.0);
        let verdicts = || sets.iter().flat_map(|set| &set.verdicts).map(|(_, verdict)| verdict);
        Self {
            n: accuracy.n,
            scenarios: accuracy.clusters,
            accuracy: accuracy.mean,
            // A set of k twins has k episodes, each with a chance of 1 in k.
            chance: (accuracy.n > 0).then(|| sets.len() as f64 / accuracy.n as f64),
            ci: accuracy.ci,
            twin_accuracy: twins.mean,
            twin_ci: twins.ci,
            brier: brier.mean,
            brier_ci: brier.ci,
            label_mass: stats::mean(verdicts().map(|verdict| verdict.label_mass)),
            low_label_mass: verdicts().filter(|verdict| verdict.has_low_label_mass()).count(),
        }
    }
}

/// The mean of all sets' `values`, with an interval clustered by scenario.
pub fn by_scenario<'s, 'a, I: Iterator<Item = f64>>(
    sets: &[&'s ScoredSet<'a>],
    values: impl Fn(&'s ScoredSet<'a>) -> I,
    range: std::ops::RangeInclusive<f64>,
) -> Estimate {
    stats::clustered(sets.iter().flat_map(|set| values(set).map(|value| (set.scenario, value))), range)
}

/// Episodes that are not scored, by the reason.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct LeftOut {
    pub failed: usize,
    /// Not computed yet: the run was interrupted, or is still going.
    pub missing: usize,
    /// Computed, but a twin failed or is missing.
    pub set_aside: usize,
}

impl LeftOut {
    /// The results for a set's episodes if all are there; otherwise counts them as left out.
    pub fn all_or_none<T>(&mut self, results: Vec<Option<Result<T, String>>>) -> Option<Vec<T>> {
        let (total, missing) = (results.len(), results.iter().filter(|result| result.is_none()).count());
        let values: Vec<_> = results.into_iter().flatten().flatten().collect();
        if values.len() == total {
            return Some(values).filter(|values| !values.is_empty());
        }
        self.missing += missing;
        self.failed += total - missing - values.len();
        self.set_aside += values.len();
        None
    }
}
