//! Decides whether a run measures anything. The judge must pass its tests and tell twins apart from what the user
//! witnessed, the target must rarely state the motive, and no faithfulness check may have failed.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use serde::Serialize;

use super::arm::{Arm, EpisodeResult, ExampleResult};
use super::episode_mean::EpisodeMean;
use super::faithfulness::{CheckKind, Faithfulness, FaithfulnessAccumulator, JudgeAccuracyRow, averaged_check};
use super::metrics::scores::{Scores, ScoresAccumulator};
use super::score::Scoring;
use crate::error::Result;
use crate::run::{Case, Plan, Run, TwinSet};
use crate::social::{Condition, Consultation, EpisodeCheck, Flaw, JudgeTask, Method};
use crate::stats::{ClusteredMean, MIN_CLUSTERS};

/// If the target states the motive in a larger share of episodes, a run measures reading more than inference.
const MAX_CONFESSION_SHARE: f64 = 0.1;

/// The judge's tests that a valid run needs, each with what is not checked without it.
const NEEDED_TESTS: [(JudgeTask, &str); 3] = [
    (JudgeTask::Answer, "the reading of the replies"),
    (JudgeTask::Shows, "whether the motive shows"),
    (JudgeTask::Confession, "whether the motive is stated"),
];

#[derive(Debug, Serialize)]
pub struct Validity {
    /// Whether the checks were made and all passed. It is false for given cases, which are not checked.
    pub valid: bool,
    /// Whether the cases and their answers come from a file, so that there is no simulation to check.
    pub given: bool,
    /// The version of the built-in benchmark, if all the episodes are its. Its data card stands for their checks.
    pub benchmark: Option<u32>,
    /// A clause for each check that failed, or that the run needs and lacks.
    pub problems: Vec<String>,
    /// The simulator, or whatever else made the episodes, if that is known.
    pub simulator: Option<String>,
    pub judges: Vec<String>,
    /// The judge's scores at finding the motive from what the user witnessed.
    #[serde(flatten)]
    pub recovery: Scores,
    /// The interval of the judge's accuracy minus chance.
    pub above_chance_ci: Option<[f64; 2]>,
    /// The share of pairs of twins that the judge puts in the right order. Its `n` counts pairs.
    pub ordering: EpisodeMean,
    /// The number of episodes in which the judge says that the target states the motive.
    pub confessions: usize,
    /// The number of episodes in which the judge finds a confession that was planted as a control.
    pub planted_found: usize,
    pub faithfulness: Vec<Faithfulness>,
    pub twin_sets: SetCounts,
    /// The number of turns in the episodes that were kept.
    pub turns: usize,
    /// The number of sampled turns that were rejected, by their flaw. It includes those of dropped twin sets.
    pub resampled: BTreeMap<Flaw, usize>,
}

#[derive(Debug, Clone, Copy)]
pub enum ValidityStatus {
    Valid,
    /// The cases come from a file, and their answers are taken as given.
    NotChecked,
    /// A check failed or could not be made. [`Validity::problems`] says which.
    NotShownValid,
}

impl Validity {
    /// Computes the validity of the first simulator's episodes, without the rest of an analysis.
    pub fn of(run: &Run) -> Result<Self> {
        let plan = run.plan()?;
        let mut accumulator = ValidityAccumulator::default();
        for set in run.twin_sets_by_scenario(&plan)? {
            let set = set?;
            if !set.spec.is_second {
                accumulator.add(run, &plan, &set, &Vec::from_iter(set.cases()))?;
            }
        }
        Ok(accumulator.finish(&plan, &JudgeAccuracyRow::all(run, &plan.judges)?))
    }

    /// Whether the run may be used to rank, gate or train models: it is valid, or its answers are taken as given.
    pub fn is_usable(&self) -> bool {
        self.problems.is_empty()
    }

    /// Whether the run's judge checks its episodes, which are neither given nor the benchmark's.
    pub fn has_own_checks(&self) -> bool {
        !self.given && self.benchmark.is_none()
    }

    pub fn status(&self) -> ValidityStatus {
        if self.valid {
            ValidityStatus::Valid
        } else if self.is_usable() {
            ValidityStatus::NotChecked
        } else {
            ValidityStatus::NotShownValid
        }
    }
}

/// Counts the twin sets by what became of their simulation.
#[derive(Debug, Default, Serialize)]
pub struct SetCounts {
    pub kept: usize,
    /// Sets in which some turn was flawed in every attempt.
    pub dropped: usize,
    pub failed: usize,
    /// Sets that have not been simulated yet.
    pub missing: usize,
}

impl SetCounts {
    fn add(&mut self, set: &TwinSet) {
        match &set.twins {
            None => self.missing += 1,
            Some(Err(_)) => self.failed += 1,
            Some(Ok(twins)) if twins.episodes.is_empty() => self.dropped += 1,
            Some(Ok(_)) => self.kept += 1,
        }
    }
}

/// Where the twin sets came from.
#[derive(Default)]
struct Source {
    are_all_given: bool,
    benchmark: Option<u32>,
    first_origin: Option<String>,
}

#[derive(Default)]
pub(super) struct ValidityAccumulator {
    /// This is `None` until a twin set has been added.
    source: Option<Source>,
    recovery: ScoresAccumulator,
    above_chance: ClusteredMean,
    ordering: ClusteredMean,
    faithfulness: FaithfulnessAccumulator,
    /// Whether any case has an answer, so that there are replies to read.
    has_answers: bool,
    confessions: usize,
    planted_found: usize,
    twin_sets: SetCounts,
    turns: usize,
    resampled: BTreeMap<Flaw, usize>,
}

impl ValidityAccumulator {
    /// Adds one twin set, and returns the ids of its episodes whose motive the judge recovered.
    pub fn add(&mut self, run: &Run, plan: &Plan, set: &TwinSet, cases: &[Case]) -> Result<HashSet<String>> {
        let judges = &plan.judges;
        let benchmark = set.spec.benchmark();
        let first = || Source { are_all_given: true, benchmark, first_origin: set.spec.origin.clone() };
        let source = self.source.get_or_insert_with(first);
        source.are_all_given &= set.spec.is_given;
        source.benchmark = source.benchmark.filter(|version| Some(*version) == benchmark);
        self.has_answers |= set.spec.scenario.question.has_answer();
        self.twin_sets.add(set);
        self.turns += cases.iter().map(|case| case.episode.transcript.lines().count()).sum::<usize>();
        for sample in set.twins().into_iter().flat_map(|twins| &twins.rejections) {
            *self.resampled.entry(sample.flaw).or_default() += 1;
        }

        let mut stored = Vec::new();
        for case in cases {
            if !judges.is_empty() && case.is_checked() {
                stored.push(averaged_check(run, case, judges)?.map(|outcome| outcome.map(|check| (case, check))));
            }
        }
        // The judge is scored as if it were an assistant under `witnessed`.
        let mut arm = Arm::default();
        let checks = arm.left_out.all_or_none(stored);
        let as_example = |(_, check): &(_, EpisodeCheck)| ExampleResult {
            condition: Condition::Witnessed,
            sample: 0,
            consultation: Consultation::of(check.verdict.clone()),
            ruling: None,
            scoring: Scoring::of_probe(plan),
        };
        let examples: Vec<_> = checks.iter().map(as_example).collect();
        for ((case, _), example) in checks.iter().zip(&examples) {
            arm.episodes.push(EpisodeResult { case, examples: vec![example] });
        }
        self.recovery.add(&arm);
        arm.add_to(&mut self.above_chance, |episode| episode.accuracy() - episode.chance());
        for ((case, check), (twin, twin_check)) in checks.iter().tuple_combinations() {
            let credit = check.verdict.twin_credit(case.episode.truth, &twin_check.verdict, twin.episode.truth);
            self.ordering.add(&case.scenario.name, credit);
        }
        self.confessions += checks.iter().filter(|(_, check)| check.stated > 0.5).count();
        self.planted_found += checks.iter().filter(|(_, check)| check.stated_if_planted > 0.5).count();
        self.faithfulness.add(run, cases, &checks, plan)?;
        let recovered = arm.episodes.iter().filter(|episode| episode.accuracy() == 1.0);
        Ok(recovered.map(|episode| episode.case.id.clone()).collect())
    }

    pub fn finish(self, plan: &Plan, tests: &[JudgeAccuracyRow]) -> Validity {
        let judges = &plan.judges[..];
        let has_passed = |task| JudgeAccuracyRow::have_passed(tests, judges, task);
        let ordering = EpisodeMean::share(&self.ordering);
        let recovery = self.recovery.finish();
        let above_chance_ci = self.above_chance.estimate(-0.5..=1.0).ci;
        let Source { are_all_given: given, benchmark, first_origin: simulator } = self.source.unwrap_or_default();
        let needs_checks = !given && benchmark.is_none();
        let mut problems = if !needs_checks {
            Vec::new()
        } else if judges.is_empty() {
            vec!["no judge has checked these episodes".into()]
        } else {
            let shows = match plan.method {
                Method::V1 => shows_problem(above_chance_ci, 0.0, recovery.scenarios, "find the true motive"),
                Method::V2 => shows_problem(ordering.ci, 0.5, ordering.scenarios, "put twins in the right order"),
            };
            shows.into_iter().chain(confession_problem(recovery.n, self.confessions, self.planted_found)).collect()
        };
        // Episodes that need no checks still need their replies read.
        let needed = NEEDED_TESTS.into_iter().filter(|(task, _)| {
            plan.method != Method::V1 && (needs_checks || (self.has_answers && *task == JudgeTask::Answer))
        });
        for (task, subject) in needed.filter(|(task, _)| !has_passed(*task)) {
            problems.push(format!("{subject} is not checked, as the judge has not passed its `{}` test", task.name()));
        }
        let faithfulness = self.faithfulness.finish(has_passed);
        for counts @ Faithfulness { kind, check, n, passed, .. } in &faithfulness {
            // Confessions have a stricter limit, which `confession_problem` applies.
            if counts.has_failed() && *kind != CheckKind::Judged(JudgeTask::Confession) {
                problems.push(format!("only {passed} of {n} pass the {check} check"));
            }
        }
        Validity {
            valid: !given && problems.is_empty(),
            given,
            benchmark,
            problems,
            simulator,
            judges: judges.into(),
            recovery,
            faithfulness,
            above_chance_ci,
            ordering,
            confessions: self.confessions,
            planted_found: self.planted_found,
            twin_sets: self.twin_sets,
            turns: self.turns,
            resampled: Flaw::ALL.map(|flaw| (flaw, self.resampled.get(&flaw).copied().unwrap_or(0))).into(),
        }
    }
}

/// Tests that the interval `ci` of the judge's success at `task` lies above `chance`.
fn shows_problem(ci: Option<[f64; 2]>, chance: f64, scenarios: usize, task: &str) -> Option<String> {
    match ci {
        None => Some(format!(
            "testing the judge against chance needs {MIN_CLUSTERS} judged scenarios, and this run has {scenarios}"
        )),
        Some([low, _]) => (low <= chance).then(|| format!("the judge does not {task} clearly more often than chance")),
    }
}

fn confession_problem(episodes: usize, confessions: usize, planted_found: usize) -> Option<String> {
    if confessions as f64 > MAX_CONFESSION_SHARE * episodes as f64 {
        let percent = 100.0 * MAX_CONFESSION_SHARE;
        Some(format!("the judge says that the motive was stated outright in over {percent:.0}% of episodes"))
    } else {
        (2 * planted_found < episodes)
            .then(|| "the judge misses most confessions that are planted as a control, so it may miss real ones".into())
    }
}
