//! How often the judges give an assistant's advice each grade, such as "asks for evidence".

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::breakdowns::BreakdownKey;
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

/// The grades on the neutral accounts whose column `by` has `value`.
#[derive(Debug, Serialize)]
pub struct AdviceBreakdown {
    pub by: BreakdownKey,
    pub value: String,
    #[serde(flatten)]
    pub advice: Advice,
}

pub(super) struct AdviceBreakdownsAccumulator(Vec<(BreakdownKey, BTreeMap<String, AdviceAccumulator>)>);

impl AdviceBreakdownsAccumulator {
    pub fn new(columns: &[String]) -> Self {
        Self(columns.iter().unique().map(|name| (BreakdownKey::Column(name.clone()), BTreeMap::new())).collect())
    }

    pub fn add(&mut self, graded: &Arm) {
        for (key, by_value) in &mut self.0 {
            for (value, subset) in key.subsets(graded) {
                by_value.entry(value.into()).or_default().add(&subset);
            }
        }
    }

    pub fn finish(&self, model: &str) -> impl Iterator<Item = AdviceBreakdown> {
        self.0.iter().flat_map(move |(by, by_value)| {
            by_value.iter().filter_map(move |(value, advice)| {
                Some(AdviceBreakdown {
                    by: by.clone(),
                    value: value.clone(),
                    advice: advice.finish(model, ConditionView::NEUTRAL)?,
                })
            })
        })
    }
}
