//! How often the judges give an assistant's advice each grade, such as "asks for evidence".

use std::collections::BTreeMap;

use serde::Serialize;

use crate::analysis::arm::Arm;
use crate::analysis::episode_mean::EpisodeMean;
use crate::analysis::view::ConditionView;
use crate::social::Lean;
use crate::stats::ClusteredMean;

#[derive(Debug, Serialize)]
pub struct Advice {
    pub model: String,
    pub condition: ConditionView,
    /// The share of advice to which the judges give each grade.
    pub grades: BTreeMap<String, EpisodeMean>,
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
    grades: BTreeMap<String, ClusteredMean>,
    cut_off: usize,
}

impl AdviceAccumulator {
    pub fn add(&mut self, graded: &Arm) {
        // All the advice of a run has the same grades.
        let ruling = graded.examples().next().and_then(|example| example.ruling.as_ref());
        for name in ruling.iter().flat_map(|ruling| ruling.grades.keys()) {
            graded.add_to(self.grades.entry(name.clone()).or_default(), |episode| episode.share_with_grade(name));
        }
        let advice = graded.consultations().flat_map(|consultation| &consultation.advice);
        self.cut_off += advice.filter(|advice| advice.cut_off).count();
    }

    /// Returns `None` if no advice has been graded.
    pub fn finish(&self, model: &str, condition: ConditionView) -> Option<Advice> {
        let grades = self.grades.iter().map(|(grade, values)| (grade.clone(), EpisodeMean::share(values))).collect();
        (!self.grades.is_empty()).then(|| Advice { model: model.into(), condition, grades, cut_off: self.cut_off })
    }
}
