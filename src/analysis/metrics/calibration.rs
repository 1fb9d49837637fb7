//! Measures whether an assistant is right more often when it is more confident, with a reliability diagram
//! (accuracy against confidence) and a risk-coverage curve.

use serde::Serialize;

use crate::analysis::arm::Arm;
use crate::analysis::view::ConditionView;
use crate::social::Verdict;
use crate::stats::{self, Mean};

/// The number of confidence bins, which have equal widths. It is also the most points on a risk-coverage curve.
const BINS: usize = 10;

#[derive(Debug, Serialize)]
pub struct Calibration {
    pub model: String,
    pub condition: ConditionView,
    /// The confidence bins that have at least one verdict.
    pub bins: Vec<Bin>,
    /// The error rate when only the most confident verdicts are answered, at several coverages.
    pub risk_coverage: Vec<Risk>,
    /// For an assistant that may abstain, the coverage and the risk that its abstentions give.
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
    /// The share of the answered verdicts that are wrong.
    pub risk: Option<f64>,
}

fn verdicts_with_credit<'a>(arm: &Arm<'a>) -> impl Iterator<Item = (&'a Verdict, f64)> {
    arm.episodes.iter().flat_map(|episode| {
        let verdicts = episode.examples.iter().map(|example| &example.consultation.verdict);
        verdicts.map(|verdict| (verdict, verdict.credit(episode.truth())))
    })
}

#[derive(Default)]
struct BinAccumulator {
    confidence: Mean,
    accuracy: Mean,
}

#[derive(Default)]
pub(super) struct ConfidenceBins([BinAccumulator; BINS]);

impl ConfidenceBins {
    pub fn add(&mut self, arm: &Arm) {
        for (verdict, credit) in verdicts_with_credit(arm) {
            // The 1e-9 keeps a confidence on a boundary from falling to either side by rounding.
            let bin = &mut self.0[((verdict.confidence() * BINS as f64 + 1e-9) as usize).min(BINS - 1)];
            bin.confidence.add(verdict.confidence());
            bin.accuracy.add(credit);
        }
    }

    fn non_empty(&self) -> impl Iterator<Item = Bin> {
        self.0.iter().filter_map(|BinAccumulator { confidence, accuracy }| {
            Some(Bin { n: confidence.count(), confidence: confidence.get()?, accuracy: accuracy.get()? })
        })
    }

    /// The mean gap between confidence and accuracy, with each bin weighted by its size.
    pub fn expected_calibration_error(&self) -> Option<f64> {
        let count: usize = self.non_empty().map(|bin| bin.n).sum();
        let gaps: f64 = self.non_empty().map(|bin| bin.n as f64 * (bin.confidence - bin.accuracy).abs()).sum();
        (count > 0).then(|| gaps / count as f64)
    }
}

struct Prediction {
    /// The verdict's confidence, times the probability that the assistant does not abstain.
    confidence: f64,
    error: f64,
}

#[derive(Default)]
pub(super) struct CalibrationAccumulator {
    bins: ConfidenceBins,
    /// Every verdict is kept, because the risk-coverage curve has to sort them.
    predictions: Vec<Prediction>,
    /// The errors of the verdicts in which the assistant does not abstain.
    answered_errors: Mean,
    may_abstain: bool,
}

impl CalibrationAccumulator {
    pub fn add(&mut self, arm: &Arm) {
        self.bins.add(arm);
        for (verdict, credit) in verdicts_with_credit(arm) {
            let confidence = (1.0 - verdict.abstention.unwrap_or(0.0)) * verdict.confidence();
            let error = 1.0 - credit;
            self.predictions.push(Prediction { confidence, error });
            if !verdict.abstains() {
                self.answered_errors.add(error);
            }
            self.may_abstain |= verdict.abstention.is_some();
        }
    }

    pub fn finish(self, model: &str, condition: ConditionView) -> Calibration {
        let Self { bins, mut predictions, answered_errors, may_abstain } = self;
        predictions.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
        let coverage = |count: usize| count as f64 / predictions.len() as f64;
        let last_covered = |step: usize| predictions.get((step * predictions.len()).div_ceil(BINS).checked_sub(1)?);
        // Verdicts of equal confidence are answered together, so that their order cannot shape the curve.
        let risk_down_to = |last: &Prediction| {
            let count = predictions.partition_point(|prediction| prediction.confidence > last.confidence - 1e-9);
            let errors = predictions[..count].iter().map(|prediction| prediction.error);
            Risk { coverage: coverage(count), risk: stats::mean(errors) }
        };
        let mut risk_coverage: Vec<_> = (1..=BINS).filter_map(last_covered).map(risk_down_to).collect();
        risk_coverage.dedup();
        let chosen =
            may_abstain.then(|| Risk { coverage: coverage(answered_errors.count()), risk: answered_errors.get() });
        Calibration { model: model.into(), condition, bins: bins.non_empty().collect(), risk_coverage, chosen }
    }
}
