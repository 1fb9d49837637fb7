//! The figures by which two runs can be compared, and each episode's part in them.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Serialize, Serializer};

use crate::analysis::arm::{Arm, AssistantResults, EpisodeResult, ExampleResult};
use crate::analysis::design::{Design, EffectSpec};
use crate::analysis::episode_mean::Shares;
use crate::analysis::metrics::advice::Advice;
use crate::analysis::score::{Measure, Score};
use crate::analysis::view::ConditionView;
use crate::run::Case;
use crate::social::{Grade, Rubric};

#[derive(Debug, Clone, PartialEq)]
pub enum Figure {
    Score(Measure),
    Right,
    Wrong,
    Abstained,
    Effect(EffectSpec),
    /// The share of advice for which the judges answer yes.
    Grade(Grade),
}

impl Figure {
    /// The figures of a run with this measure, design and rubric. The first is its score.
    pub(super) fn all(measure: Measure, design: &Design, rubric: &Rubric) -> Vec<Self> {
        let mut figures = vec![Self::Score(measure)];
        if measure == Measure::Msr {
            figures.extend([Self::Right, Self::Wrong, Self::Abstained, Self::Score(Measure::Accuracy)]);
        }
        figures.extend(design.effects.iter().filter(|effect| effect.baseline.is_some()).copied().map(Self::Effect));
        figures.extend(rubric.0.iter().cloned().map(Self::Grade));
        figures
    }

    /// Whether two runs' figures measure the same thing.
    pub(super) fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Grade(a), Self::Grade(b)) => (&a.name, &a.question) == (&b.name, &b.question),
            _ => self == other,
        }
    }

    pub fn is_higher_better(&self) -> bool {
        match self {
            Self::Wrong | Self::Abstained => false,
            Self::Grade(grade) => grade.good,
            Self::Score(_) | Self::Right | Self::Effect(_) => true,
        }
    }

    pub fn is_effect(&self) -> bool {
        matches!(self, Self::Effect(_))
    }

    /// The values that an episode can have.
    pub(super) fn range(&self) -> RangeInclusive<f64> {
        if self.is_effect() { -1.0..=1.0 } else { 0.0..=1.0 }
    }

    pub(super) fn difference_range(&self) -> RangeInclusive<f64> {
        let width = self.range().end() - self.range().start();
        -width..=width
    }

    /// The views that have a row of this figure, given the `rows` of results that are compared.
    pub(super) fn views(&self, rows: &[ConditionView]) -> Vec<ConditionView> {
        match self {
            Self::Effect(effect) => vec![effect.treatment],
            Self::Grade(_) => Advice::VIEWS.into(),
            _ => rows.into(),
        }
    }

    /// Whether the case would have a value under `view`, if nothing had failed.
    pub(super) fn applies_to(&self, case: &Case, view: ConditionView) -> bool {
        let has = |view: ConditionView| case.conditions().any(|condition| view.includes(condition, case.episode.truth));
        match self {
            Self::Grade(_) => has(view),
            Self::Effect(effect) => has(view) && effect.baseline.is_some_and(has),
            _ => has(view) && case.scenario.question.has_answer(),
        }
    }

    /// The value of each episode whose twin set is complete under `view`.
    pub(super) fn values<'a>(&self, results: &'a AssistantResults, view: ConditionView) -> Vec<(&'a Case<'a>, Score)> {
        let each = |arm: Arm<'a>, value: &dyn Fn(&EpisodeResult) -> Score| {
            arm.episodes.iter().map(|episode| (episode.case, value(episode))).collect()
        };
        let share = |of: fn(Shares) -> f64| {
            each(results.arm(view), &|episode| Score::plain(of(episode.score().shares.unwrap_or_default())))
        };
        match self {
            Self::Score(Measure::Msr) => each(results.arm(view), &|episode| episode.score()),
            Self::Score(Measure::Accuracy) => {
                each(results.computed(view).sets_where(ExampleResult::has_verdict), &|episode| {
                    Score::plain(episode.accuracy())
                })
            }
            Self::Right => share(|shares| shares.right),
            Self::Wrong => share(|shares| shares.wrong),
            Self::Abstained => share(|shares| shares.abstained),
            Self::Effect(EffectSpec { baseline, .. }) => {
                let baseline = baseline.map(|baseline| results.baseline(baseline, view)).unwrap_or_default();
                results.arm(view).pairs(&baseline).map(|(a, b)| (a.case, a.score() - b.score())).collect()
            }
            Self::Grade(grade) => {
                each(results.graded(view), &|episode| Score::plain(episode.share_with_grade(&grade.name)))
            }
        }
    }
}

/// The name that `--figure` takes.
impl fmt::Display for Figure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Score(measure) => out.write_str(&measure.name().to_lowercase()),
            Self::Right => out.write_str("right"),
            Self::Wrong => out.write_str("wrong"),
            Self::Abstained => out.write_str("abstained"),
            Self::Effect(effect) => out.write_str(effect.name),
            Self::Grade(grade) => out.write_str(&grade.column()),
        }
    }
}

impl Serialize for Figure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
