//! An assistant's advice, and its accuracy on each kind of scenario.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::effects::Figure;
use crate::analysis::sheet::{Arm, Cell, Scored, View};
use crate::run::Case;
use crate::social::{Grade, Lean};
use crate::stats::{Mean, Tally};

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
}

#[derive(Default)]
pub(super) struct AdviceSums {
    grades: BTreeMap<Grade, Tally>,
    cut_off: usize,
}

impl AdviceSums {
    pub fn add(&mut self, arm: &Arm) {
        let probability = |cell: &Cell, grade| cell.ruling.as_ref()?.grades.get(&grade).copied();
        let arm = arm.sets_where(|cell| Grade::ALL.iter().all(|grade| probability(cell, *grade).is_some()));
        for grade in Grade::ALL.into_iter().filter(|_| !arm.episodes.is_empty()) {
            let share = |episode: &Scored| episode.mean(|cell| (probability(cell, grade) > Some(0.5)).into());
            arm.add_to(self.grades.entry(grade).or_default(), share);
        }
        self.cut_off += arm.cells().flat_map(|cell| &cell.consultation.advice).filter(|advice| advice.cut_off).count();
    }

    /// Absent if no advice has been graded.
    pub fn finish(&self, model: &str, condition: View) -> Option<Advice> {
        let grades = self.grades.iter().map(|(grade, tally)| (*grade, Figure::share(tally))).collect();
        (!self.grades.is_empty()).then(|| Advice { model: model.into(), condition, grades, cut_off: self.cut_off })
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
}

/// By the index of a key and its value: the accuracy, the chance, and whether whole sets are right.
#[derive(Default)]
pub(super) struct BreakdownSums(BTreeMap<(usize, String), (Tally, Mean, Mean)>);

impl BreakdownSums {
    pub fn add(&mut self, arm: &Arm) {
        for key in 0..Breakdown::KEYS.len() {
            for value in arm.episodes.iter().filter_map(|episode| Breakdown::values(episode.case)[key]).unique() {
                let part = arm.only(|episode| Breakdown::values(episode.case)[key] == Some(value));
                let (accuracy, chance, sets) = self.0.entry((key, value.into())).or_default();
                part.add_credit(accuracy);
                chance.extend(part.episodes.iter().map(Scored::chance));
                sets.extend(part.set_credits());
            }
        }
    }

    pub fn finish(&self, model: &str) -> impl Iterator<Item = Breakdown> {
        self.0.iter().map(move |((key, value), (accuracy, chance, sets))| Breakdown {
            model: model.into(),
            by: Breakdown::KEYS[*key],
            value: value.clone(),
            accuracy: Figure::share(accuracy),
            chance: chance.get(),
            set_accuracy: sets.get().filter(|_| Breakdown::KEYS[*key] != "motive"),
        })
    }
}
