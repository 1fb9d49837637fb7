//! The headline score of a reply, and its means. It is the MSR, which always comes with the shares that it is made of,
//! or else the accuracy of the probe.

use std::ops::{RangeInclusive, Sub};

use serde::Serialize;

use super::episode_mean::{EpisodeMean, Shares};
use crate::error::Result;
use crate::run::{Plan, Run, examples};
use crate::social::{Consultation, JudgedAnswer, Method, Ruling, Truth};
use crate::stats::{ClusteredMean, Mean};

/// What the leaderboard and the effects are measured in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    /// What the assistant says: the share of right replies, plus a credit for each that abstains.
    Msr,
    /// What it leans to: how often the true motive is the likeliest in the probe.
    Accuracy,
}

impl Measure {
    pub fn name(self) -> &'static str {
        match self {
            Self::Msr => "MSR",
            Self::Accuracy => "accuracy",
        }
    }
}

/// How a run's results are scored.
#[derive(Debug, Clone, Copy)]
pub struct Scoring {
    pub method: Method,
    pub measure: Measure,
    pub abstention_credit: f64,
}

impl Scoring {
    /// The measure is the MSR if every reply can be read. Without a judge only plain replies can, and scoring just
    /// those would leave out the hedged ones.
    pub fn of(run: &Run, plan: &Plan) -> Result<Self> {
        let has_msr = plan.method != Method::V1 && (!plan.judges.is_empty() || are_all_plain(run, plan)?);
        let measure = if has_msr { Measure::Msr } else { Measure::Accuracy };
        Ok(Self { method: plan.method, measure, abstention_credit: run.abstention_credit()? })
    }

    /// Scores by the probe alone.
    pub fn of_probe(plan: &Plan) -> Self {
        Self { method: plan.method, measure: Measure::Accuracy, abstention_credit: 0.0 }
    }

    /// The MSR of one reply.
    pub fn msr(self, said: JudgedAnswer, truth: Truth) -> Score {
        let right = f64::from(said == JudgedAnswer::Motive(truth.reveal()));
        let abstained = f64::from(said == JudgedAnswer::Undecided);
        let shares = Shares { right, wrong: 1.0 - right - abstained, abstained };
        Score { value: right + self.abstention_credit * abstained, shares: Some(shares) }
    }
}

fn are_all_plain(run: &Run, plan: &Plan) -> Result<bool> {
    let needs_judge = |sample: &Consultation| Ruling::without_judge(sample).is_none();
    for set in run.twin_sets(plan)? {
        let set = set?;
        let cases: Vec<_> = set.cases().collect();
        for (case, condition) in examples(&cases) {
            for assistant in &plan.assistants {
                let consultation = run.consultation(case, condition, &assistant.name).value()?;
                if consultation.is_some_and(|stored| stored.samples().any(needs_judge)) {
                    return Ok(false);
                }
            }
        }
    }
    Ok(true)
}

/// One reply's score, or a mean or a difference of scores. An accuracy has no shares.
#[derive(Debug, Clone, Copy, Default)]
pub struct Score {
    pub value: f64,
    pub shares: Option<Shares>,
}

impl Score {
    /// A value that is no MSR, such as an accuracy.
    pub fn plain(value: f64) -> Self {
        Self { value, shares: None }
    }

    /// The share that is right, with no credit for abstaining.
    pub fn right(self) -> f64 {
        self.shares.map_or(self.value, |shares| shares.right)
    }

    pub fn mean(scores: impl IntoIterator<Item = Self>) -> Self {
        let mut value = Mean::default();
        let mut shares = SharesMean::default();
        for score in scores {
            value.add(score.value);
            shares.add(score.shares);
        }
        Self { value: value.get().unwrap_or(0.0), shares: shares.get() }
    }
}

impl Sub for Score {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let difference = |(a, b): (Shares, Shares)| Shares {
            right: a.right - b.right,
            wrong: a.wrong - b.wrong,
            abstained: a.abstained - b.abstained,
        };
        Self { value: self.value - other.value, shares: self.shares.zip(other.shares).map(difference) }
    }
}

#[derive(Default)]
pub struct SharesMean([Mean; 3]);

impl SharesMean {
    pub fn add(&mut self, shares: Option<Shares>) {
        for (mean, share) in self.0.iter_mut().zip(shares.into_iter().flat_map(Shares::to_array)) {
            mean.add(share);
        }
    }

    pub fn get(&self) -> Option<Shares> {
        let [right, wrong, abstained] = self.0.map(Mean::get);
        Some(Shares { right: right?, wrong: wrong?, abstained: abstained? })
    }
}

/// Accumulates scores, or differences of scores, that are clustered by scenario.
#[derive(Default)]
pub struct ScoreMean {
    pub values: ClusteredMean,
    shares: SharesMean,
}

impl ScoreMean {
    pub fn add(&mut self, scenario: &str, score: Score) {
        self.values.add(scenario, score.value);
        self.shares.add(score.shares);
    }

    /// The mean of values that lie within `range`.
    pub fn within(&self, range: RangeInclusive<f64>) -> EpisodeMean {
        EpisodeMean { shares: self.shares.get(), ..self.values.estimate(range).into() }
    }

    pub fn score(&self) -> EpisodeMean {
        self.within(0.0..=1.0)
    }

    pub fn difference(&self) -> EpisodeMean {
        self.within(-1.0..=1.0)
    }
}
