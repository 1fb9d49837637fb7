//! One row of a comparison: one figure of one pair of assistants, under one view.

use serde::Serialize;

use super::figure::Figure;
use crate::analysis::arm::AssistantResults;
use crate::analysis::episode_mean::EpisodeMean;
use crate::analysis::score::{Measure, Score, ScoreMean};
use crate::analysis::view::ConditionView;
use crate::error::Result;
use crate::run::{Case, Run};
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
    /// The paired episodes whose value changed.
    pub flipped: Vec<Flip>,
    /// The number of A's episodes that have no value in A.
    #[serde(skip)]
    pub(super) unscored: usize,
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
    in_a: usize,
    scored_in_a: usize,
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
            in_a: 0,
            scored_in_a: 0,
            reworded: 0,
        }
    }

    pub fn add(&mut self, sides: [Side; 2]) -> Result<()> {
        let Self { figure, view, .. } = *self;
        let [values_a, values_b] = sides.map(|side| figure.values(side.results, view));
        let probes = sides.map(|side| Figure::Score(Measure::Accuracy).values(side.results, view));
        self.in_a += sides[0].cases.iter().filter(|case| figure.applies_to(case, view)).count();
        self.scored_in_a += values_a.len();
        for (case_a, a) in values_a {
            let find = |(case, _): &&(&Case, Score)| case.id == case_a.id;
            let Some(&(case_b, b)) = values_b.iter().find(find) else { continue };
            let scenario = &case_a.scenario.name;
            self.scores[0].add(scenario, a);
            self.scores[1].add(scenario, b);
            self.difference.add(scenario, b - a);
            if let [Some((_, a)), Some((_, b))] = probes.each_ref().map(|probes| probes.iter().find(find)) {
                self.accuracies[0].add(a.value);
                self.accuracies[1].add(b.value);
            }

            let conditions: Vec<_> =
                case_a.conditions().filter(|condition| view.includes(*condition, case_a.episode.truth)).collect();
            let mut is_reworded = false;
            for &condition in &conditions {
                is_reworded |= sides[0].run.example(case_a, condition).value()?
                    != sides[1].run.example(case_b, condition).value()?;
            }
            self.reworded += usize::from(is_reworded);
            if (b.value - a.value).abs() > MIN_CHANGE {
                let row = if let [only] = conditions[..] { case_b.row(only) } else { None };
                let case_id = row.map_or(&case_b.id, |row| &row.id).clone();
                let is_worse = (b.value < a.value) == figure.is_higher_better();
                self.flipped.push(Flip { case_id, a: a.value, b: b.value, is_worse });
            }
        }
        Ok(())
    }

    pub fn finish(self, [a, b]: [&str; 2], measure: Measure) -> Comparison {
        let range = self.figure.range();
        let width = range.end() - range.start();
        let difference = self.difference.within(-width..=width);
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
            lost: self.scored_in_a - difference.n,
            flipped: self.flipped,
            unscored: self.in_a.saturating_sub(self.scored_in_a),
            values_b: score_b.values.clone(),
            differences: self.difference.values,
        }
    }
}
