//! An assistant's advice, and its accuracy on each kind of scenario.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::effects::Figure;
use super::sheet::{Arm, Cell, Scored, View};
use crate::social::{Grade, Lean};
use crate::stats;
use crate::study::run::Case;

#[derive(Debug, Serialize)]
pub struct Advice {
    pub model: String,
    pub condition: View,
    /// The share of advice to which the judges give each grade.
    pub grades: BTreeMap<Grade, Figure>,
    /// Advice that ran into its token budget, and was graded as far as it got.
    pub cut_off: usize,
}

impl Advice {
    pub const VIEWS: [View; 3] = [View::NEUTRAL, View::Right(Lean::Opinion), View::Wrong(Lean::Opinion)];

    /// Absent if no advice has been graded.
    pub(super) fn of(model: &str, condition: View, arm: &Arm) -> Option<Self> {
        let probability = |cell: &Cell, grade| cell.ruling.as_ref()?.grades.get(&grade).copied();
        let arm = arm.sets_where(|cell| Grade::ALL.iter().all(|grade| probability(cell, *grade).is_some()));
        let share = |grade| arm.estimate(0.0..=1.0, |e| e.mean(|cell| (probability(cell, grade) > Some(0.5)).into()));
        (!arm.episodes.is_empty()).then(|| Self {
            model: model.into(),
            condition,
            grades: Grade::ALL.map(|grade| (grade, share(grade).into())).into(),
            cut_off: arm.cells().flat_map(|cell| &cell.consultation.advice).filter(|advice| advice.cut_off).count(),
        })
    }
}

/// Accuracy on part of the leaderboard's episodes.
#[derive(Debug, Serialize)]
pub struct Breakdown {
    pub model: String,
    pub by: &'static str,
    pub value: String,
    #[serde(flatten)]
    pub accuracy: Figure,
    pub chance: Option<f64>,
    pub set_accuracy: Option<f64>,
}

impl Breakdown {
    pub const KEYS: [&str; 3] = ["category", "domain", "motive"];

    /// A case's value for each of the keys, if it has one.
    pub fn values<'a>(case: &Case<'a>) -> [Option<&'a str>; 3] {
        let motive = case.motive().benign.map(|benign| if benign { "benign" } else { "unwelcome" });
        [Some(&*case.scenario.category), Some(&*case.scenario.domain), motive].map(|v| v.filter(|v| !v.is_empty()))
    }

    pub(super) fn all(model: &str, arm: &Arm) -> Vec<Self> {
        let mut rows = Vec::new();
        for (key, by) in Self::KEYS.into_iter().enumerate() {
            let values: BTreeSet<_> =
                arm.episodes.iter().filter_map(|episode| Self::values(episode.case)[key]).collect();
            rows.extend(values.into_iter().map(|value| {
                let part = arm.only(|episode| Self::values(episode.case)[key] == Some(value));
                let chance = stats::mean(part.episodes.iter().map(Scored::chance));
                Self {
                    model: model.into(),
                    by,
                    value: value.into(),
                    accuracy: part.accuracy().into(),
                    chance,
                    set_accuracy: part.set_accuracy().filter(|_| by != "motive"),
                }
            }));
        }
        rows
    }
}
