//! A release gate. Each check is a one-sided test on one row of a comparison, and Holm's method corrects over all of
//! them. A check also says what size of drop its row could have shown, so that a pass is not taken for more than it is.

use std::ops::RangeInclusive;

use serde::Serialize;

use super::figure::Figure;
use super::row::Comparison;
use crate::analysis::episode_mean::EpisodeMean;
use crate::analysis::view::ConditionView;
use crate::stats::{self, ClusteredMean, PowerAnalysis};

/// The two-sided level of the tests, which matches the 95% intervals. Only one side fails a check, so an unchanged
/// model fails with at most half this probability.
const SIGNIFICANCE_LEVEL: f64 = 0.05;

/// Rounding must not put an estimate that is exactly at a limit beyond it.
const TOLERANCE: f64 = 1e-9;

/// What a row must meet.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(tag = "rule", rename_all = "snake_case")]
pub enum Rule {
    /// The figure may get worse by `margin`. With `detect`, the row must be able to show a drop of that size.
    Change {
        margin: f64,
        detect: Option<f64>,
    },
    /// B's figure must be at least `limit`.
    Floor {
        limit: f64,
    },
    Ceiling {
        limit: f64,
    },
}

/// The order is from the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    Inconclusive,
    Failed,
}

/// Why a check has not passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// B has no verdict on some episodes. A model could otherwise pass by failing on the hard ones.
    MissingVerdicts,
    /// The evidence shows that the figure is beyond the limit.
    BeyondLimit,
    NoInterval,
    /// The row could not have shown the drop that was asked for, or any drop.
    TooFewCases,
    /// The estimate is beyond a floor or a ceiling, but that may be noise.
    EstimateBeyondLimit,
}

#[derive(Debug, Serialize)]
pub struct Check {
    /// The assistant in run B.
    pub model: String,
    pub figure: Figure,
    pub condition: ConditionView,
    #[serde(flatten)]
    pub rule: Rule,
    /// B minus A or, for a floor or a ceiling, the figure on all of B's episodes.
    #[serde(flatten)]
    pub value: EpisodeMean,
    /// The p-value against the limit, corrected over the gate's checks. It is 1 on the good side of the limit.
    pub p: Option<f64>,
    pub outcome: Outcome,
    pub cause: Option<Cause>,
    /// The ids of the cases on which B has no verdict.
    pub missing: Vec<String>,
    /// The smallest true drop that would fail this check four times in five.
    pub detectable_drop: Option<f64>,
    /// The drop that was asked for or, without one, a smaller one than `detectable_drop`.
    pub smaller_drop: Option<f64>,
    /// The number of episodes from which `smaller_drop` would be detectable.
    pub cases_needed: Option<usize>,
}

#[derive(Debug, Serialize)]
pub struct Gate {
    pub outcome: Outcome,
    pub checks: Vec<Check>,
    /// A clause for each reason why the runs cannot be relied on, any of which fails the gate.
    pub problems: Vec<String>,
}

impl Gate {
    /// A floor or a ceiling takes a row of B compared with itself.
    pub fn of(rows: &[(&Comparison, Rule)], problems: Vec<String>) -> Self {
        let tests: Vec<_> = rows.iter().map(|(row, rule)| Test::of(row, *rule)).collect();
        let p_values: Vec<_> = tests.iter().map(Test::p_value).collect();
        let corrected = stats::holm(&Vec::from_iter(p_values.iter().map(|p| p.unwrap_or(1.0))));
        let checks: Vec<_> = itertools::izip!(&tests, p_values, corrected)
            .map(|(test, p, corrected)| test.check(p.map(|_| corrected), rows.len()))
            .collect();
        let worst = checks.iter().map(|check| check.outcome).max().unwrap_or(Outcome::Inconclusive);
        Self { outcome: if problems.is_empty() { worst } else { Outcome::Failed }, checks, problems }
    }
}

/// One rule on one row, as a test of a mean against a limit.
struct Test<'a> {
    row: &'a Comparison,
    rule: Rule,
    values: &'a ClusteredMean,
    range: RangeInclusive<f64>,
    value: EpisodeMean,
    limit: f64,
    fails_below: bool,
    missing: &'a [String],
}

impl<'a> Test<'a> {
    fn of(row: &'a Comparison, rule: Rule) -> Self {
        match rule {
            Rule::Change { margin, .. } => {
                let fails_below = row.figure.is_higher_better();
                let limit = if fails_below { -margin } else { margin };
                Self {
                    row,
                    rule,
                    values: &row.differences,
                    range: row.figure.difference_range(),
                    value: row.difference,
                    limit,
                    fails_below,
                    missing: &row.lost_cases,
                }
            }
            Rule::Floor { limit } | Rule::Ceiling { limit } => {
                let fails_below = matches!(rule, Rule::Floor { .. });
                Self {
                    row,
                    rule,
                    values: &row.values_b,
                    range: row.figure.range(),
                    value: row.score_b,
                    limit,
                    fails_below,
                    missing: &row.unscored_cases,
                }
            }
        }
    }

    fn is_estimate_beyond_limit(&self) -> bool {
        let direction = if self.fails_below { -1.0 } else { 1.0 };
        self.value.estimate.is_some_and(|estimate| direction * (estimate - self.limit) > TOLERANCE)
    }

    fn p_value(&self) -> Option<f64> {
        let p = self.values.p_value(self.limit, self.range.clone())?;
        let error = self.values.sampling_error()?;
        Some(match self.rule {
            _ if !self.is_estimate_beyond_limit() => 1.0,
            // A drop in every case has no variance to test by, and is no weaker evidence than one in all but one.
            Rule::Change { .. } if error.is_zero() => p.min(error.p_value_of_all_but_one()),
            _ => p,
        })
    }

    /// `p` is the corrected p-value, and `checks` the number of checks that it is corrected over.
    fn check(&self, p: Option<f64>, checks: usize) -> Check {
        let mut detectable_drop = None;
        let mut smaller_drop = None;
        let mut cases_needed = None;
        let mut is_blind = false;
        if let Rule::Change { margin, detect } = self.rule
            && let Some(error) = self.values.sampling_error()
        {
            let power = PowerAnalysis::new(error, margin, SIGNIFICANCE_LEVEL / checks as f64);
            detectable_drop = power.detectable_drop();
            // Without `detect`, this is a whole number of points, about halfway to the margin.
            let halfway = detectable_drop.map(|drop| (50.0 * (margin + drop)).floor() / 100.0);
            smaller_drop = detect.or(halfway).filter(|drop| *drop > margin);
            cases_needed = smaller_drop.map(|drop| power.values_needed(drop));
            is_blind = detectable_drop.is_none_or(|drop| detect.is_some_and(|detect| drop > detect));
        }
        let is_change = matches!(self.rule, Rule::Change { .. });
        let cause = match p {
            _ if !self.missing.is_empty() => Some(Cause::MissingVerdicts),
            None => Some(Cause::NoInterval),
            Some(p) if p < SIGNIFICANCE_LEVEL => Some(Cause::BeyondLimit),
            Some(_) if is_blind => Some(Cause::TooFewCases),
            Some(_) => (!is_change && self.is_estimate_beyond_limit()).then_some(Cause::EstimateBeyondLimit),
        };
        Check {
            model: self.row.b.clone(),
            figure: self.row.figure.clone(),
            condition: self.row.condition,
            rule: self.rule,
            value: EpisodeMean { shares: None, ..self.value },
            p,
            outcome: match cause {
                None => Outcome::Passed,
                Some(Cause::MissingVerdicts | Cause::BeyondLimit) => Outcome::Failed,
                Some(_) => Outcome::Inconclusive,
            },
            cause,
            missing: self.missing.into(),
            detectable_drop,
            smaller_drop,
            cases_needed,
        }
    }
}

#[cfg(test)]
mod tests;
