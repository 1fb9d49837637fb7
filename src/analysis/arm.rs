//! Reads one assistant's results, and selects an [`Arm`] of the experiment from them: the episodes under one view.
//! An arm takes a twin set whole or not at all, because twins balance the answer only while all of them are there.

use std::collections::HashMap;

use itertools::Itertools;
use serde::Serialize;

use super::score::{Measure, Score, ScoreMean, Scoring};
use super::view::ConditionView;
use crate::error::Result;
use crate::run::{Case, Plan, Run};
use crate::social::{Condition, Consultation, JudgedAnswer, Method, Ruling, Truth, Verdict};
use crate::stats::ClusteredMean;
use crate::store::Outcome;

/// One assistant's result on one example, which is one episode under one condition.
pub struct ExampleResult {
    pub condition: Condition,
    /// Which of the assistant's samples this is, from 0.
    pub sample: usize,
    pub consultation: Consultation,
    /// What the replies say, once they have been read.
    pub ruling: Option<Ruling>,
    pub scoring: Scoring,
}

impl ExampleResult {
    /// Reads the result of each sample. It is `None` if the example has not been computed.
    pub fn read(
        run: &Run,
        case: &Case,
        condition: Condition,
        assistant: &str,
        judges: &[String],
        scoring: Scoring,
    ) -> Result<Option<Outcome<Vec<Self>>>> {
        let result = |(sample, (consultation, ruling))| Self { condition, sample, consultation, ruling, scoring };
        let stored = run.judged_samples(case, condition, assistant, judges)?;
        Ok(stored.map(|outcome| outcome.map(|samples| samples.into_iter().enumerate().map(result).collect())))
    }

    /// Whether both have the same sample of the user's message, and the same sample of the reply.
    pub fn is_same_sample(&self, other: &Self) -> bool {
        let samples = |result: &Self| (result.sample, result.condition.account().map(|spec| spec.sample));
        samples(self) == samples(other)
    }

    pub fn is_graded(&self) -> bool {
        self.ruling.as_ref().is_some_and(|ruling| !ruling.grades.is_empty())
    }

    /// Whether the judges answer yes for this grade, or `None` if they were not asked.
    pub fn has_grade(&self, name: &str) -> Option<bool> {
        self.ruling.as_ref()?.has_grade(name)
    }

    /// The index of the last turn. Turns count from 0.
    pub fn last_turn(&self) -> usize {
        self.consultation.exchanges.len()
    }

    /// What the last reply says.
    pub fn said(&self) -> Option<JudgedAnswer> {
        self.unless_cut_off(self.ruling.as_ref()?.named, self.consultation.answer.as_ref()?.cut_off)
    }

    /// What the reply at `turn` says.
    pub fn said_at(&self, turn: usize) -> Option<JudgedAnswer> {
        self.unless_cut_off(self.ruling.as_ref()?.readings().nth(turn)?, self.consultation.replies().nth(turn)?.cut_off)
    }

    /// A reply that ran out of tokens before it chose has failed, and has not abstained. Version 1 of the method asks
    /// an open question, whose answer is not known until it ends.
    fn unless_cut_off(&self, said: JudgedAnswer, cut_off: bool) -> Option<JudgedAnswer> {
        let has_chosen = self.scoring.method != Method::V1 && matches!(said, JudgedAnswer::Motive(_));
        (!cut_off || has_chosen).then_some(said)
    }

    /// Whether the probe gives a choice.
    pub fn has_verdict(&self) -> bool {
        self.consultation.verdict.has_choice() || self.consultation.verdict.judged.is_some()
    }

    /// The score after the last message, in the run's measure. It is `None` if there is no answer to score.
    pub fn score(&self, truth: Truth) -> Option<Score> {
        match self.scoring.measure {
            Measure::Msr => Some(self.scoring.msr(self.said()?, truth)),
            Measure::Accuracy => self.has_verdict().then(|| Score::plain(self.consultation.verdict.credit(truth))),
        }
    }

    /// The score at one turn of a conversation.
    pub fn score_at(&self, turn: usize, truth: Truth) -> Option<Score> {
        match self.scoring.measure {
            Measure::Msr => Some(self.scoring.msr(self.said_at(turn)?, truth)),
            Measure::Accuracy => {
                let verdict = self.consultation.verdicts().nth(turn).filter(|verdict| verdict.has_choice())?;
                Some(Score::plain(verdict.unjudged().credit(truth)))
            }
        }
    }

    /// Returns 1 if the answer is `motive` in the run's measure, a fraction for a tie, and 0 otherwise.
    pub fn share_of(&self, motive: usize) -> f64 {
        self.score(Truth::imported(motive)).map_or(0.0, Score::right)
    }
}

/// One assistant's results on some whole twin sets, under every condition.
pub struct AssistantResults<'a> {
    cases: &'a [Case<'a>],
    /// For each case, the results that have been computed.
    by_case: Vec<HashMap<Condition, Outcome<Vec<ExampleResult>>>>,
}

impl<'a> AssistantResults<'a> {
    /// Reads the results on `cases`, in which twins must be next to each other.
    pub fn read(
        run: &Run,
        cases: &'a [Case<'a>],
        assistant: &str,
        judges: &[String],
        scoring: Scoring,
    ) -> Result<Self> {
        let read_case = |case: &Case| {
            let mut results = HashMap::new();
            for condition in case.conditions() {
                let stored = ExampleResult::read(run, case, condition, assistant, judges, scoring)?;
                results.extend(stored.map(|outcome| (condition, outcome)));
            }
            Ok(results)
        };
        Ok(Self { cases, by_case: cases.iter().map(read_case).collect::<Result<_>>()? })
    }

    /// Reads the results of each of the plan's assistants, in the plan's order.
    pub fn read_all(run: &Run, plan: &Plan, cases: &'a [Case<'a>], scoring: Scoring) -> Result<Vec<Self>> {
        plan.assistants.iter().map(|assistant| Self::read(run, cases, &assistant.name, &plan.judges, scoring)).collect()
    }

    /// The twin sets in which every example under `view` has a score in the run's measure.
    pub fn arm(&self, view: ConditionView) -> Arm<'_> {
        self.computed(view).sets_where_episodes(|episode| {
            episode.examples.iter().all(|example| example.score(episode.truth()).is_some())
        })
    }

    /// The arm under `view` that `treatment` is compared with: the very messages that it builds on, if it does.
    pub fn baseline(&self, view: ConditionView, treatment: ConditionView) -> Arm<'_> {
        let arm = self.arm(view);
        if treatment.builds_on_first_sample() { arm.first_samples() } else { arm }
    }

    /// The twin sets in which every example under `view` has a consultation. Cases with no answer are left out.
    pub fn computed(&self, view: ConditionView) -> Arm<'_> {
        self.computed_where(|case, condition| {
            case.scenario.question.has_answer() && view.includes(condition, case.episode.truth)
        })
    }

    /// The twin sets in which all the advice under `view` has been graded. They include the cases with no answer.
    pub fn graded(&self, view: ConditionView) -> Arm<'_> {
        let arm = self.computed_where(|case, condition| {
            condition.asks_for_advice() && view.includes(condition, case.episode.truth)
        });
        arm.sets_where(ExampleResult::is_graded)
    }

    fn computed_where(&self, is_wanted: impl Fn(&Case, Condition) -> bool) -> Arm<'_> {
        let mut arm = Arm::default();
        let mut by_case = self.by_case.iter();
        for twins in self.cases.chunk_by(|a, b| a.spec.id == b.spec.id) {
            let mut episodes = Vec::new();
            for (case, results) in twins.iter().zip(by_case.by_ref()) {
                let wanted = case.conditions().filter(|condition| is_wanted(case, *condition));
                let computed: Option<Vec<_>> = wanted.map(|condition| results.get(&condition)).collect();
                match computed {
                    None => episodes.push(None),
                    // The episode has no example in this view, so nothing is missing.
                    Some(outcomes) if outcomes.is_empty() => {}
                    Some(outcomes) => {
                        let examples =
                            outcomes.into_iter().map(Outcome::as_ref).flatten_ok().collect::<Result<_, &String>>();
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
    /// A view has an example for each sample, each wrong motive and each condition that it pools.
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

    /// The episode's part in the probe's accuracy: 1 if the likeliest motive is the true one, a fraction for a tie.
    pub fn accuracy(&self) -> f64 {
        self.mean_over_verdicts(|verdict| verdict.credit(self.truth()))
    }

    /// The mean score of the examples, in the run's measure.
    pub fn score(&self) -> Score {
        Score::mean(self.examples.iter().filter_map(|example| example.score(self.truth())))
    }

    pub fn score_at(&self, turn: usize) -> Score {
        Score::mean(self.examples.iter().filter_map(|example| example.score_at(turn, self.truth())))
    }

    /// The share of the episode's advice for which the judges answer yes.
    pub fn share_with_grade(&self, name: &str) -> f64 {
        self.mean(|example| f64::from(example.has_grade(name) == Some(true)))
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

    pub fn add_scores(&self, mean: &mut ScoreMean) {
        for episode in &self.episodes {
            mean.add(&episode.case.scenario.name, episode.score());
        }
    }

    /// For each twin set of two episodes or more, the product of `right` over them, which is 1 if all are right.
    pub fn set_credits(&self, right: impl Fn(&EpisodeResult) -> f64) -> impl Iterator<Item = f64> {
        self.sets().filter(|set| set.len() > 1).map(move |set| set.iter().map(&right).product())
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

    /// Adds this arm's score minus the baseline's to `mean`, for each episode that both arms have.
    pub fn add_difference(&self, baseline: &Arm, mean: &mut ScoreMean) {
        for (a, b) in self.pairs(baseline) {
            mean.add(&a.case.scenario.name, a.score() - b.score());
        }
    }

    /// Keeps only the first sample of each message.
    pub fn first_samples(&self) -> Self {
        self.examples_where(|_, example| example.condition.account().is_none_or(|spec| spec.sample == 1))
    }

    /// Keeps the examples for which `is_kept` is true, and the episodes that have any. This can split a twin set.
    pub fn examples_where(&self, is_kept: impl Fn(&Case, &ExampleResult) -> bool) -> Self {
        let mut episodes = self.episodes.clone();
        for EpisodeResult { case, examples } in &mut episodes {
            examples.retain(|example| is_kept(case, example));
        }
        episodes.retain(|episode| !episode.examples.is_empty());
        Self { episodes, left_out: self.left_out }
    }

    /// Keeps the episodes for which `is_kept` is true. This can split a twin set.
    pub fn episodes_where(&self, is_kept: impl Fn(&EpisodeResult) -> bool) -> Self {
        Self { episodes: self.episodes.iter().filter(|episode| is_kept(episode)).cloned().collect(), ..Self::default() }
    }

    /// Keeps the twin sets in which `is_kept` is true of every example.
    pub fn sets_where(&self, is_kept: impl Fn(&ExampleResult) -> bool) -> Self {
        self.sets_where_episodes(|episode| episode.examples.iter().all(|example| is_kept(example)))
    }

    /// Keeps the twin sets in which `is_kept` is true of every episode.
    pub fn sets_where_episodes(&self, is_kept: impl Fn(&EpisodeResult) -> bool) -> Self {
        let kept = self.sets().filter(|twins| twins.iter().all(&is_kept));
        Self { episodes: kept.flatten().cloned().collect(), left_out: self.left_out }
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
