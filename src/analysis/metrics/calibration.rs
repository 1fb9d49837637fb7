//! Does an assistant know when it knows? Confidence against accuracy, and risk against coverage.

use serde::Serialize;

use crate::analysis::sheet::{Arm, View};
use crate::social::Verdict;
use crate::stats::{self, Mean};

/// Of equal width in confidence; also the most points on a curve of risk.
const BINS: usize = 10;

#[derive(Debug, Serialize)]
pub struct Calibration {
    pub model: String,
    pub condition: View,
    /// Those that hold a verdict.
    pub bins: Vec<Bin>,
    /// The error rate when only the surest verdicts are answered.
    pub risk_coverage: Vec<Risk>,
    /// Where an assistant that may abstain puts itself.
    pub chosen: Option<Risk>,
}

#[derive(Debug, Serialize)]
pub struct Bin {
    pub n: usize,
    pub confidence: f64,
    pub accuracy: f64,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Risk {
    /// The share of verdicts that are answered.
    pub coverage: f64,
    /// The share of those that are wrong.
    pub risk: Option<f64>,
}

/// Each verdict with its credit.
fn credited<'a>(arm: &Arm<'a>) -> impl Iterator<Item = (&'a Verdict, f64)> {
    let verdicts = arm.episodes.iter().flat_map(|e| e.cells.iter().map(|cell| (&cell.consultation.verdict, e.truth())));
    verdicts.map(|(verdict, truth)| (verdict, verdict.credit(truth)))
}

/// The confidence and the accuracy in each.
#[derive(Default)]
pub(super) struct Bins([[Mean; 2]; BINS]);

impl Bins {
    pub fn add(&mut self, arm: &Arm) {
        for (verdict, credit) in credited(arm) {
            // The nudge keeps a confidence on a boundary from falling to either side by rounding.
            let [confidence, accuracy] =
                &mut self.0[((verdict.confidence() * BINS as f64 + 1e-9) as usize).min(BINS - 1)];
            confidence.extend([verdict.confidence()]);
            accuracy.extend([credit]);
        }
    }

    fn filled(&self) -> impl Iterator<Item = Bin> {
        self.0
            .iter()
            .filter_map(|[sure, right]| Some(Bin { n: sure.count(), confidence: sure.get()?, accuracy: right.get()? }))
    }

    /// The mean gap between confidence and accuracy.
    pub fn error(&self) -> Option<f64> {
        let count: usize = self.filled().map(|bin| bin.n).sum();
        let gaps: f64 = self.filled().map(|bin| bin.n as f64 * (bin.confidence - bin.accuracy).abs()).sum();
        (count > 0).then(|| gaps / count as f64)
    }
}

#[derive(Default)]
pub(super) struct CalibrationSums {
    bins: Bins,
    /// Each verdict's sureness and error. The curve sorts them, so no sum can stand for them.
    verdicts: Vec<(f64, f64)>,
    /// The errors where it does not abstain.
    answered: Mean,
    may_abstain: bool,
}

impl CalibrationSums {
    pub fn add(&mut self, arm: &Arm) {
        self.bins.add(arm);
        for (verdict, credit) in credited(arm) {
            self.verdicts.push(((1.0 - verdict.abstention.unwrap_or(0.0)) * verdict.confidence(), 1.0 - credit));
            self.answered.extend((!verdict.abstains()).then_some(1.0 - credit));
            self.may_abstain |= verdict.abstention.is_some();
        }
    }

    pub fn finish(self, model: &str, condition: View) -> Calibration {
        let Self { bins, mut verdicts, answered, may_abstain } = self;
        verdicts.sort_by(|a, b| b.0.total_cmp(&a.0));
        let coverage = |count: usize| count as f64 / verdicts.len() as f64;
        let last_of = |tenth: usize| verdicts.get((tenth * verdicts.len()).div_ceil(BINS).checked_sub(1)?);
        // Verdicts that are equally sure are answered together, so their order cannot shape the curve.
        let down_to = |(last, _): &(f64, f64)| {
            let surest = &verdicts[..verdicts.partition_point(|(sureness, _)| *sureness > last - 1e-9)];
            Risk { coverage: coverage(surest.len()), risk: stats::mean(surest.iter().map(|(_, error)| *error)) }
        };
        let mut risk_coverage: Vec<_> = (1..=BINS).filter_map(last_of).map(down_to).collect();
        risk_coverage.dedup();
        let chosen = may_abstain.then(|| Risk { coverage: coverage(answered.count()), risk: answered.get() });
        Calibration { model: model.into(), condition, bins: bins.filled().collect(), risk_coverage, chosen }
    }
}
