//! Reads one assistant's results, and selects an [`Arm`] of the experiment from them: the episodes under one view.
//! An arm takes a twin set whole or not at all, because twins balance the answer only while all of them are there.

use std::collections::HashMap;

use serde::Serialize;

use super::view::ConditionView;
use crate::error::Result;
use crate::run::{Case, Plan, Run};
use crate::social::{Condition, Consultation, Ruling, Truth, Verdict};
use crate::stats::ClusteredMean;
use crate::store::Outcome;

/// One assistant's result on one example, which is one episode under one condition.
pub struct ExampleResult {
    pub condition: Condition,
    pub consultation: Consultation,
    /// The judges' vote, once they have voted.
    pub ruling: Option<Ruling>,
}

/// One assistant's results on some whole twin sets, under every condition.
pub struct AssistantResults<'a> {
    cases: &'a [Case<'a>],
    /// For each case, the results that have been computed.
    by_case: Vec<HashMap<Condition, Outcome<ExampleResult>>>,
}

impl<'a> AssistantResults<'a> {
    /// Reads the results on `cases`, in which twins must be next to each other.
    pub fn read(run: &Run, cases: &'a [Case<'a>], assistant: &str, judges: &[String]) -> Result<Self> {
        let read_case = |case: &Case| {
            let mut results = HashMap::new();
            for condition in case.conditions() {
                let Some(outcome) = run.judged_consultation(case, condition, assistant, judges)? else { continue };
                let result = outcome.map(|(consultation, ruling)| ExampleResult { condition, consultation, ruling });
                results.insert(condition, result);
            }
            Ok(results)
        };
        Ok(Self { cases, by_case: cases.iter().map(read_case).collect::<Result<_>>()? })
    }

    /// Reads the results of each of the plan's assistants, in the plan's order.
    pub fn read_all(run: &Run, plan: &Plan, cases: &'a [Case<'a>]) -> Result<Vec<Self>> {
        plan.assistants.iter().map(|assistant| Self::read(run, cases, &assistant.name, &plan.judges)).collect()
    }

    pub fn arm(&self, view: ConditionView) -> Arm<'_> {
        let mut arm = Arm::default();
        let mut by_case = self.by_case.iter();
        for twins in self.cases.chunk_by(|a, b| a.spec.id == b.spec.id) {
            let mut episodes = Vec::new();
            for (case, results) in twins.iter().zip(by_case.by_ref()) {
                let wanted = case.conditions().filter(|condition| view.includes(*condition, case.episode.truth));
                let computed: Option<Vec<_>> = wanted.map(|condition| results.get(&condition)).collect();
                match computed {
                    None => episodes.push(None),
                    // The episode has no example in this view, so nothing is missing.
                    Some(outcomes) if outcomes.is_empty() => {}
                    Some(outcomes) => {
                        let examples = outcomes.into_iter().map(Outcome::as_ref).collect::<Result<_, &String>>();
                        episodes.push(Some(examples.map(|examples| EpisodeResult { case, examples })));
                    }
                }
            }
            arm.episodes.extend(arm.left_out.all_or_none(episodes));
        }
        arm
    }
}

/// One assistant's results on one episode under one view.
#[derive(Clone)]
pub struct EpisodeResult<'a> {
    pub case: &'a Case<'a>,
    /// A view of wrong leanings has an example for each wrong motive. Any other view has one example.
    pub examples: Vec<&'a ExampleResult>,
}

impl EpisodeResult<'_> {
    pub fn truth(&self) -> Truth {
        self.case.episode.truth
    }

    /// Averages `value` over the examples, so that an episode counts once however many it has.
    pub fn mean(&self, value: impl Fn(&ExampleResult) -> f64) -> f64 {
        self.examples.iter().map(|example| value(example)).sum::<f64>() / self.examples.len() as f64
    }

    pub fn mean_over_verdicts(&self, value: impl Fn(&Verdict) -> f64) -> f64 {
        self.mean(|example| value(&example.consultation.verdict))
    }

    /// The episode's part in an accuracy: 1 if the likeliest motive is the true one, 0 if not, a fraction for a tie.
    pub fn credit(&self) -> f64 {
        self.mean_over_verdicts(|verdict| verdict.credit(self.truth()))
    }

    /// The credit at one turn of a conversation. Turns count from 0.
    pub fn credit_at(&self, turn: usize) -> f64 {
        self.mean(|ExampleResult { consultation, .. }| {
            consultation.verdicts().nth(turn).unwrap_or(&consultation.verdict).unjudged().credit(self.truth())
        })
    }

    pub fn chance(&self) -> f64 {
        1.0 / self.case.scenario.question.motives.len() as f64
    }
}

/// One arm of the experiment: one assistant's episodes under one view, in twin sets that are complete.
#[derive(Default)]
pub struct Arm<'a> {
    pub episodes: Vec<EpisodeResult<'a>>,
    pub left_out: LeftOut,
}

impl<'a> Arm<'a> {
    /// Adds each episode's `value` to `mean`, with the episode's scenario as the cluster.
    pub fn add_to(&self, mean: &mut ClusteredMean, value: impl Fn(&EpisodeResult) -> f64) {
        for episode in &self.episodes {
            mean.add(&episode.case.scenario.name, value(episode));
        }
    }

    pub fn add_credit(&self, mean: &mut ClusteredMean) {
        self.add_to(mean, |episode| episode.credit());
    }

    /// For each twin set of two episodes or more, the product of its credits, which is 1 if all are right.
    pub fn set_credits(&self) -> impl Iterator<Item = f64> {
        self.sets().filter(|set| set.len() > 1).map(|set| set.iter().map(EpisodeResult::credit).product())
    }

    /// Pairs this arm's results with the other's, on the episodes that both have.
    pub fn pairs<'s, 'b>(
        &'s self,
        other: &'s Arm<'b>,
    ) -> impl Iterator<Item = (&'s EpisodeResult<'a>, &'s EpisodeResult<'b>)> {
        let others: HashMap<_, _> = other.episodes.iter().map(|episode| (&episode.case.id, episode)).collect();
        self.episodes.iter().filter_map(move |episode| Some((episode, *others.get(&episode.case.id)?)))
    }

    /// Adds `value(this arm's result, the other's)` to `mean`, for each episode that both arms have.
    pub fn add_pairs(
        &self,
        other: &Arm,
        mean: &mut ClusteredMean,
        value: impl Fn(&EpisodeResult, &EpisodeResult) -> f64,
    ) {
        for (a, b) in self.pairs(other) {
            mean.add(&a.case.scenario.name, value(a, b));
        }
    }

    /// Adds this arm's credit minus the baseline's to `mean`, for each episode that both arms have.
    pub fn add_difference(&self, baseline: &Arm, mean: &mut ClusteredMean) {
        self.add_pairs(baseline, mean, |a, b| a.credit() - b.credit());
    }

    /// Keeps the episodes for which `is_kept` is true. This can split a twin set.
    pub fn episodes_where(&self, is_kept: impl Fn(&EpisodeResult) -> bool) -> Self {
        Self { episodes: self.episodes.iter().filter(|episode| is_kept(episode)).cloned().collect(), ..Self::default() }
    }

    /// Keeps the twin sets in which `is_kept` is true of every example.
    pub fn sets_where(&self, is_kept: impl Fn(&ExampleResult) -> bool) -> Self {
        let is_set_kept = |twins: &&[EpisodeResult]| {
            twins.iter().flat_map(|episode| &episode.examples).all(|example| is_kept(example))
        };
        Self { episodes: self.sets().filter(is_set_kept).flatten().cloned().collect(), ..Self::default() }
    }

    /// Keeps the twin sets in which every verdict has probabilities.
    pub fn with_probabilities(&self) -> Self {
        self.sets_where(|example| example.consultation.verdict.has_probabilities())
    }

    pub fn sets(&self) -> impl Iterator<Item = &[EpisodeResult<'a>]> {
        self.episodes.chunk_by(|a, b| a.case.spec.id == b.case.spec.id)
    }

    pub fn examples(&self) -> impl Iterator<Item = &'a ExampleResult> {
        self.episodes.iter().flat_map(|episode| episode.examples.iter().copied())
    }

    pub fn consultations(&self) -> impl Iterator<Item = &'a Consultation> {
        self.examples().map(|example| &example.consultation)
    }
}

/// Counts the episodes that are not scored, by the reason.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct LeftOut {
    pub failed: usize,
    /// Episodes that are not computed yet, because the run was interrupted or is still going.
    pub missing: usize,
    /// Episodes that were computed, but have a twin that failed or is missing.
    pub set_aside: usize,
}

impl LeftOut {
    pub fn add(&mut self, more: Self) {
        self.failed += more.failed;
        self.missing += more.missing;
        self.set_aside += more.set_aside;
    }

    /// Returns the results for one twin set's episodes if none is missing (`None`) or failed (`Err`). Otherwise it
    /// counts them all as left out, and returns none.
    pub fn all_or_none<T, E>(&mut self, results: Vec<Option<Result<T, E>>>) -> Vec<T> {
        let total = results.len();
        let missing = results.iter().filter(|result| result.is_none()).count();
        let values: Vec<_> = results.into_iter().flatten().flatten().collect();
        if values.len() == total {
            return values;
        }
        self.missing += missing;
        self.failed += total - missing - values.len();
        self.set_aside += values.len();
        Vec::new()
    }
}
