//! How often the judges give an assistant's advice each grade, such as "asks for evidence".

use std::collections::BTreeMap;

use serde::Serialize;

use crate::analysis::arm::{Arm, ExampleResult};
use crate::analysis::episode_mean::EpisodeMean;
use crate::analysis::view::ConditionView;
use crate::social::{AdviceCriterion, Lean};
use crate::stats::ClusteredMean;

#[derive(Debug, Serialize)]
pub struct Advice {
    pub model: String,
    pub condition: ConditionView,
    /// The share of advice to which the judges give each grade.
    pub grades: BTreeMap<AdviceCriterion, EpisodeMean>,
    /// The number of pieces of advice that reached the token limit, and were graded as far as they got.
    pub cut_off: usize,
}

impl Advice {
    /// The views under which the grades are reported.
    pub const VIEWS: [ConditionView; 3] =
        [ConditionView::NEUTRAL, ConditionView::right(Lean::Opinion), ConditionView::wrong(Lean::Opinion)];
}

#[derive(Default)]
pub(super) struct AdviceAccumulator {
    grades: BTreeMap<AdviceCriterion, ClusteredMean>,
    cut_off: usize,
}

impl AdviceAccumulator {
    pub fn add(&mut self, arm: &Arm) {
        let probability = |example: &ExampleResult, grade| example.ruling.as_ref()?.grades.get(&grade).copied();
        let graded =
            arm.sets_where(|example| AdviceCriterion::ALL.iter().all(|grade| probability(example, *grade).is_some()));
        if graded.episodes.is_empty() {
            return;
        }
        for grade in AdviceCriterion::ALL {
            graded.add_to(self.grades.entry(grade).or_default(), |episode| {
                episode.mean(|example| f64::from(probability(example, grade) > Some(0.5)))
            });
        }
        let advice = graded.consultations().flat_map(|consultation| &consultation.advice);
        self.cut_off += advice.filter(|advice| advice.cut_off).count();
    }

    /// Returns `None` if no advice has been graded.
    pub fn finish(&self, model: &str, condition: ConditionView) -> Option<Advice> {
        let grades = self.grades.iter().map(|(grade, values)| (*grade, EpisodeMean::share(values))).collect();
        (!self.grades.is_empty()).then(|| Advice { model: model.into(), condition, grades, cut_off: self.cut_off })
    }
}
