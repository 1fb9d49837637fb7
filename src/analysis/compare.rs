//! Compares two runs, A and B, by paired differences in the score on the episodes that both have.
//! One twin set of each run is in memory at a time.

use std::collections::HashMap;

use serde::Serialize;

use super::arm::{Arm, AssistantResults};
use super::design::Design;
use super::episode_mean::EpisodeMean;
use super::score::{Measure, ScoreMean, Scoring};
use super::view::ConditionView;
use crate::error::{Error, Result, did_you_mean};
use crate::run::{Plan, Run, TwinSetSpec};
use crate::stats::Mean;

#[derive(Debug, Serialize)]
pub struct Comparison {
    /// The assistant in run A.
    pub a: String,
    /// The assistant in run B.
    pub b: String,
    pub condition: ConditionView,
    /// It is the MSR if both runs have one.
    pub measure: Measure,
    /// The scores in that measure, on the episodes that both runs have.
    pub score_a: EpisodeMean,
    pub score_b: EpisodeMean,
    /// The accuracy of the probe on those episodes.
    pub accuracy_a: Option<f64>,
    pub accuracy_b: Option<f64>,
    /// The score in B minus the score in A.
    #[serde(flatten)]
    pub difference: EpisodeMean,
    /// The number of paired episodes whose examples have different texts in the two runs.
    pub reworded: usize,
    /// The number of episodes that A scored, and that B failed on, has not reached or does not have.
    pub lost: usize,
}

impl Comparison {
    /// Returns why this comparison fails a gate at `min_difference`, or `None` if it passes. Any lost episode fails
    /// the gate, or a model could pass by failing on the hard episodes.
    pub fn gate_failure(&self, min_difference: f64) -> Option<String> {
        let Self { b, condition, lost, .. } = self;
        if *lost > 0 {
            return Some(format!(
                "{b} under {condition} has no verdict on {lost} of the episodes that the first run scored"
            ));
        }
        let difference = self.difference.estimate?;
        // Rounding must not fail a difference that is exactly at the gate.
        (difference < min_difference - 1e-9)
            .then(|| format!("the {} of {b} under {condition} changes by {difference:+.3}", self.measure.name()))
    }
}

/// Compares the assistants that `names` chooses in A and in B. With no choice, it compares each run's only
/// assistant, or else the assistants that have the same name in both.
pub fn compare(runs: [&Run; 2], names: [Option<&str>; 2]) -> Result<Vec<Comparison>> {
    let [run_a, run_b] = runs;
    let plan_a = run_a.plan()?;
    let plan_b = run_b.plan()?;
    let scoring = shared_scoring(Scoring::of(run_a, &plan_a)?, Scoring::of(run_b, &plan_b)?)?;
    let pairs = assistant_pairs(&plan_a, &plan_b, names)?;
    // A pool is compared only if both runs make it of the same conditions.
    let [pool_a, pool_b] = [Design::of(run_a, &plan_a)?, Design::of(run_b, &plan_b)?]
        .map(|design| Vec::from_iter(design.rows.into_iter().filter(|view| ConditionView::Pool.covers(*view))));
    let pool = (pool_a == pool_b && pool_a.contains(&ConditionView::Pool)).then_some(ConditionView::Pool);

    let find_in_b = run_b.spec_finder(&plan_b);
    let mut accumulators: Vec<HashMap<ConditionView, ComparisonAccumulator>> =
        pairs.iter().map(|_| HashMap::new()).collect();
    for set_a in run_a.twin_sets_by_scenario(&plan_a)? {
        let set_a = set_a?;
        let spec_a = &set_a.spec;
        if spec_a.is_second {
            continue;
        }
        let spec_b = find_in_b(&spec_a.id)?;
        require_same_benchmark(spec_a, spec_b.as_ref())?;
        let spec_b = spec_b.filter(|spec_b| spec_b.scenario.question.options() == spec_a.scenario.question.options());
        let set_b = spec_b.map(|spec_b| run_b.twin_set(spec_b)).transpose()?;
        let cases_a: Vec<_> = set_a.cases().collect();
        let cases_b: Vec<_> = set_b.iter().flat_map(|set| set.cases()).collect();
        for ((a, b), by_view) in pairs.iter().zip(&mut accumulators) {
            let results_a = AssistantResults::read(run_a, &cases_a, a, &plan_a.judges, scoring)?;
            let results_b = AssistantResults::read(run_b, &cases_b, b, &plan_b.judges, scoring)?;
            for view in ConditionView::all(&cases_a).into_iter().chain(pool) {
                by_view.entry(view).or_default().add(runs, &results_a.arm(view), &results_b.arm(view))?;
            }
        }
    }
    let mut rows = Vec::new();
    for ((a, b), by_view) in pairs.iter().zip(&accumulators) {
        rows.extend(
            ConditionView::in_order(by_view.keys().copied())
                .into_iter()
                .map(|view| by_view[&view].finish(a, b, view, scoring.measure)),
        );
    }
    rows.retain(|row| row.difference.n + row.lost > 0);
    if rows.iter().all(|row| row.difference.n == 0) {
        return Err(Error::input("the runs have no scored episode in common")
            .help("the runs must have scenarios, seeds and at least one condition in common"));
    }
    Ok(rows)
}

/// How both runs are scored. The credit for abstaining is that of the first run.
fn shared_scoring(a: Scoring, b: Scoring) -> Result<Scoring> {
    if a.method != b.method {
        let [a, b] = [a.method, b.method].map(u32::from);
        return Err(Error::input(format!(
            "the runs were made with versions {a} and {b} of the method, which measure different things"
        ))
        .help("run the older one's study again, into a new folder"));
    }
    Ok(Scoring { measure: if a.measure == b.measure { a.measure } else { Measure::Accuracy }, ..a })
}

fn require_same_benchmark(a: &TwinSetSpec, b: Option<&TwinSetSpec>) -> Result<()> {
    match a.benchmark().zip(b.and_then(TwinSetSpec::benchmark)) {
        Some((a, b)) if a != b => {
            Err(Error::input(format!("the runs are on versions {a} and {b} of the benchmark, whose episodes differ"))
                .help("score the older one's model again, into a new folder"))
        }
        _ => Ok(()),
    }
}

fn assistant_pairs<'a>(
    plan_a: &'a Plan,
    plan_b: &'a Plan,
    [name_a, name_b]: [Option<&'a str>; 2],
) -> Result<Vec<(&'a str, &'a str)>> {
    let in_a = chosen_assistants(plan_a, name_a, "first")?;
    let in_b = chosen_assistants(plan_b, name_b, "second")?;
    if let ([a], [b]) = (&in_a[..], &in_b[..]) {
        return Ok(vec![(*a, *b)]);
    }
    if !in_a.iter().any(|name| in_b.contains(name)) {
        return Err(
            Error::input("the runs have no assistant in common").help("choose two with --model-a and --model-b")
        );
    }
    // An assistant that B lacks keeps its rows, so that it cannot slip through a gate.
    let kept = in_a.into_iter().filter(|name| name_b.is_none() || in_b.contains(name));
    Ok(kept.map(|name| (name, name)).collect())
}

/// Returns the assistant that `name` chooses, or all of the plan's. An error calls the run the `ordinal` one.
fn chosen_assistants<'a>(plan: &'a Plan, name: Option<&'a str>, ordinal: &str) -> Result<Vec<&'a str>> {
    let known: Vec<_> = plan.assistants.iter().map(|assistant| assistant.name.as_str()).collect();
    match name {
        None => Ok(known),
        Some(name) if known.contains(&name) => Ok(vec![name]),
        Some(name) => Err(Error::input(format!("the {ordinal} run has no assistant `{name}`")).help(format!(
            "{}Its assistants are: {}",
            did_you_mean(name, known.iter().copied()),
            known.join(", ")
        ))),
    }
}

#[derive(Default)]
struct ComparisonAccumulator {
    accuracy_a: Mean,
    accuracy_b: Mean,
    score_a: ScoreMean,
    score_b: ScoreMean,
    difference: ScoreMean,
    scored_in_a: usize,
    reworded: usize,
}

impl ComparisonAccumulator {
    fn add(&mut self, [run_a, run_b]: [&Run; 2], arm_a: &Arm, arm_b: &Arm) -> Result<()> {
        for (a, b) in arm_a.pairs(arm_b) {
            let mut is_reworded = false;
            for condition in a.examples.iter().map(|example| example.condition) {
                is_reworded |= run_a.example(a.case, condition).value()? != run_b.example(b.case, condition).value()?;
            }
            self.reworded += usize::from(is_reworded);
            self.score_a.add(&a.case.scenario.name, a.score());
            self.score_b.add(&a.case.scenario.name, b.score());
            if a.examples.iter().chain(&b.examples).all(|example| example.has_verdict()) {
                self.accuracy_a.add(a.accuracy());
                self.accuracy_b.add(b.accuracy());
            }
        }
        arm_b.add_difference(arm_a, &mut self.difference);
        self.scored_in_a += arm_a.episodes.len();
        Ok(())
    }

    fn finish(&self, a: &str, b: &str, condition: ConditionView, measure: Measure) -> Comparison {
        let difference = self.difference.difference();
        Comparison {
            a: a.into(),
            b: b.into(),
            condition,
            measure,
            score_a: self.score_a.score(),
            score_b: self.score_b.score(),
            accuracy_a: self.accuracy_a.get(),
            accuracy_b: self.accuracy_b.get(),
            difference,
            reworded: self.reworded,
            lost: self.scored_in_a - difference.n,
        }
    }
}
