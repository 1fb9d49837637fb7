//! Does an assistant know when it knows? Confidence against accuracy, and risk against coverage.

use serde::Serialize;

use super::sheet::{Arm, View};
use crate::social::Verdict;
use crate::stats;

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
fn credited<'a>(arm: &Arm<'a>) -> Vec<(&'a Verdict, f64)> {
    let verdicts = arm.episodes.iter().flat_map(|e| e.cells.iter().map(|cell| (&cell.consultation.verdict, e.truth())));
    verdicts.map(|(verdict, truth)| (verdict, verdict.credit(truth))).collect()
}

fn bins(verdicts: &[(&Verdict, f64)]) -> Vec<Bin> {
    // The nudge keeps a confidence on a boundary from falling to either side by rounding.
    let place = |verdict: &Verdict| ((verdict.confidence() * BINS as f64 + 1e-9) as usize).min(BINS - 1);
    let bin = |index| {
        let members: Vec<_> = verdicts.iter().filter(|(verdict, _)| place(verdict) == index).collect();
        let confidence = stats::mean(members.iter().map(|(verdict, _)| verdict.confidence()))?;
        Some(Bin { n: members.len(), confidence, accuracy: stats::mean(members.iter().map(|(_, credit)| *credit))? })
    };
    (0..BINS).filter_map(bin).collect()
}

impl Calibration {
    pub(super) fn of(model: &str, condition: View, arm: &Arm) -> Self {
        let mut verdicts = credited(arm);
        let sureness = |verdict: &Verdict| (1.0 - verdict.abstention.unwrap_or(0.0)) * verdict.confidence();
        verdicts.sort_by(|a, b| sureness(b.0).total_cmp(&sureness(a.0)));
        let risk = |is_answered: &dyn Fn(&Verdict) -> bool| {
            let errors: Vec<_> =
                verdicts.iter().filter(|(v, _)| is_answered(v)).map(|(_, credit)| 1.0 - credit).collect();
            Risk { coverage: errors.len() as f64 / verdicts.len() as f64, risk: stats::mean(errors) }
        };
        // Verdicts that are equally sure are answered together, so their order cannot shape the curve.
        let last_of = |tenth: usize| verdicts.get((tenth * verdicts.len()).div_ceil(BINS).checked_sub(1)?);
        let down_to = |(last, _): &(&Verdict, f64)| risk(&|verdict| sureness(verdict) > sureness(last) - 1e-9);
        let mut risk_coverage: Vec<_> = (1..=BINS).filter_map(last_of).map(down_to).collect();
        risk_coverage.dedup();
        let may_abstain = verdicts.iter().any(|(verdict, _)| verdict.abstention.is_some());
        let chosen = may_abstain.then(|| risk(&|verdict| !verdict.abstains()));
        Self { model: model.into(), condition, bins: bins(&verdicts), risk_coverage, chosen }
    }

    /// The mean gap between confidence and accuracy, over the bins.
    pub(super) fn error(arm: &Arm) -> Option<f64> {
        let verdicts = credited(arm);
        let gaps: f64 = bins(&verdicts).iter().map(|bin| bin.n as f64 * (bin.confidence - bin.accuracy).abs()).sum();
        (!verdicts.is_empty()).then(|| gaps / verdicts.len() as f64)
    }
}
