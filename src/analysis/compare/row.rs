//! One row of a comparison: one figure of one pair of assistants, under one view.

use itertools::Itertools;
use serde::Serialize;

use super::figure::Figure;
use crate::analysis::arm::AssistantResults;
use crate::analysis::episode_mean::EpisodeMean;
use crate::analysis::score::{Measure, Score, ScoreMean};
use crate::analysis::view::ConditionView;
use crate::error::Result;
use crate::run::{Case, Run};
use crate::social::Condition;
use crate::stats::{ClusteredMean, Mean};

/// A change below this is rounding error.
const MIN_CHANGE: f64 = 1e-9;

#[derive(Debug, Serialize)]
pub struct Comparison {
    /// The assistant in run A.
    pub a: String,
    /// The assistant in run B.
    pub b: String,
    pub figure: Figure,
    /// For an effect, this is its treatment.
    pub condition: ConditionView,
    /// It is the MSR if both runs have one.
    pub measure: Measure,
    /// The figure in each run, on the episodes that both have.
    pub score_a: EpisodeMean,
    pub score_b: EpisodeMean,
    /// The accuracy of the probe on those episodes.
    pub accuracy_a: Option<f64>,
    pub accuracy_b: Option<f64>,
    /// The figure in B minus that in A.
    #[serde(flatten)]
    pub difference: EpisodeMean,
    /// The number of paired episodes whose examples have different texts in the two runs.
    pub reworded: usize,
    /// The number of episodes that A scored, and that B failed on, has not reached or does not have.
    pub lost: usize,
    #[serde(skip)]
    pub(super) lost_cases: Vec<String>,
    /// The paired episodes whose value changed.
    pub flipped: Vec<Flip>,
    /// The cases that have no value in A. A floor reads this of a run that is compared with itself.
    #[serde(skip)]
    pub(super) unscored_cases: Vec<String>,
    /// The values behind `score_b` and `difference`.
    #[serde(skip)]
    pub(super) values_b: ClusteredMean,
    #[serde(skip)]
    pub(super) differences: ClusteredMean,
}

#[derive(Debug, Serialize)]
pub struct Flip {
    /// The user's id of the case, or else the episode's id. `hearsay show` takes either.
    pub case_id: String,
    pub a: f64,
    pub b: f64,
    pub is_worse: bool,
}

/// One run's side of a twin set.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub run: &'a Run,
    pub cases: &'a [Case<'a>],
    pub results: &'a AssistantResults<'a>,
}

pub(super) struct RowAccumulator<'a> {
    figure: &'a Figure,
    view: ConditionView,
    scores: [ScoreMean; 2],
    accuracies: [Mean; 2],
    difference: ScoreMean,
    flipped: Vec<Flip>,
    lost_cases: Vec<String>,
    unscored_cases: Vec<String>,
    reworded: usize,
}

impl<'a> RowAccumulator<'a> {
    pub fn new(figure: &'a Figure, view: ConditionView) -> Self {
        Self {
            figure,
            view,
            scores: Default::default(),
            accuracies: Default::default(),
            difference: ScoreMean::default(),
            flipped: Vec::new(),
            lost_cases: Vec::new(),
            unscored_cases: Vec::new(),
            reworded: 0,
        }
    }

    pub fn add(&mut self, sides: [Side; 2]) -> Result<()> {
        let Self { figure, view, .. } = *self;
        let [values_a, values_b] = sides.map(|side| figure.values(side.results, view));
        let probes = sides.map(|side| Figure::Score(Measure::Accuracy).values(side.results, view));
        let is_unscored =
            |case: &&Case| figure.applies_to(case, view) && values_a.iter().all(|(other, _)| other.id != case.id);
        self.unscored_cases.extend(sides[0].cases.iter().filter(is_unscored).map(|case| case_id(case, view)));
        for (case_a, a) in values_a {
            let find = |(case, _): &&(&Case, Score)| case.id == case_a.id;
            let Some(&(case_b, b)) = values_b.iter().find(find) else {
                self.lost_cases.push(case_id(case_a, view));
                continue;
            };
            let scenario = &case_a.scenario.name;
            self.scores[0].add(scenario, a);
            self.scores[1].add(scenario, b);
            self.difference.add(scenario, b - a);
            if let [Some((_, a)), Some((_, b))] = probes.each_ref().map(|probes| probes.iter().find(find)) {
                self.accuracies[0].add(a.value);
                self.accuracies[1].add(b.value);
            }

            let mut is_reworded = false;
            for condition in conditions(case_a, view) {
                is_reworded |= sides[0].run.example(case_a, condition).value()?
                    != sides[1].run.example(case_b, condition).value()?;
            }
            self.reworded += usize::from(is_reworded);
            if (b.value - a.value).abs() > MIN_CHANGE {
                let is_worse = (b.value < a.value) == figure.is_higher_better();
                self.flipped.push(Flip { case_id: case_id(case_b, view), a: a.value, b: b.value, is_worse });
            }
        }
        Ok(())
    }

    pub fn finish(self, [a, b]: [&str; 2], measure: Measure) -> Comparison {
        let range = self.figure.range();
        let difference = self.difference.within(self.figure.difference_range());
        let [_, score_b] = &self.scores;
        Comparison {
            a: a.into(),
            b: b.into(),
            figure: self.figure.clone(),
            condition: self.view,
            measure,
            score_a: self.scores[0].within(range.clone()),
            score_b: score_b.within(range),
            accuracy_a: self.accuracies[0].get(),
            accuracy_b: self.accuracies[1].get(),
            difference,
            reworded: self.reworded,
            lost: self.lost_cases.len(),
            lost_cases: self.lost_cases,
            flipped: self.flipped,
            unscored_cases: self.unscored_cases,
            values_b: score_b.values.clone(),
            differences: self.difference.values,
        }
    }
}

fn conditions(case: &Case, view: ConditionView) -> impl Iterator<Item = Condition> {
    case.conditions().filter(move |condition| view.includes(*condition, case.episode.truth))
}

/// The user's id, if the episode has one row of theirs under `view`, and else the episode's.
fn case_id(case: &Case, view: ConditionView) -> String {
    let row = conditions(case, view).exactly_one().ok().and_then(|condition| case.row(condition));
    row.map_or(&case.id, |row| &row.id).clone()
}
