//! Computes a report's numbers from a run folder.
//! A [`Verdict`](crate::social::Verdict) scores one answer against the truth, and this module aggregates those scores.
//!
//! Start at [`Analysis::of`]. It reads one twin set at a time, so memory stays small, and adds each set to
//! accumulators. An accumulator has an `add`, which takes an `arm::Arm` (one assistant's episodes under one
//! [`ConditionView`]), and a `finish`, which returns the struct that `hearsay report --json` prints. `metrics` has the
//! accumulators of one assistant, `ranking` compares assistants, `validity` checks the simulations, `people` scores
//! the human study, and `compare` compares two runs and gates a release.
//!
//! **To add a metric** with one value for each assistant and condition, edit `metrics/scores.rs`: add a field to
//! `Scores` and to `ScoresAccumulator`, and a line to that accumulator's `add` and `finish`. It is then in the JSON.
//! To show it, add a heading and a cell in `all_results` in `report/sections/results.rs`. For the terminal, add a
//! heading in `summary` and a cell in `scores_row` and `guess_row`, in `report/terminal/summary.rs`. Define it in
//! `docs/method.md`.
//!
//! **To add a metric of another shape**, copy `metrics/advice.rs`. Add its accumulator to `AssistantAccumulator` in
//! `metrics/mod.rs`, and call it from that struct's `add` and `finish`. Add a list for its results to [`Analysis`].
//!
//! **To add an effect**, which is a paired difference between two views, add an entry to the list in
//! `design.rs`. It is then in the JSON and in the terminal summary. To show it on the page, name it in a
//! section in `report/sections/effects.rs`.

mod arm;
pub mod compare;
mod design;
mod episode_mean;
mod faithfulness;
mod illustration;
mod metrics;
mod people;
mod ranking;
mod score;
mod validity;
mod view;
mod warnings;
mod worst;

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value};

use self::arm::{AssistantResults, EpisodeResult};
pub use self::arm::{ExampleResult, LeftOut};
pub use self::design::Design;
pub use self::episode_mean::{EpisodeMean, Shares};
pub use self::faithfulness::{CheckKind, JudgeAccuracyRow};
use self::illustration::IllustrationAccumulator;
pub use self::illustration::{Answer, Illustration};
use self::metrics::AssistantAccumulator;
pub use self::metrics::advice::{Advice, AdviceBreakdown};
pub use self::metrics::breakdowns::{Breakdown, BreakdownKey};
pub use self::metrics::calibration::Calibration;
pub use self::metrics::detail::Detail;
pub use self::metrics::effects::Effect;
pub use self::metrics::framing::Framing;
pub use self::metrics::scores::ResultRow;
pub use self::metrics::turns::Turns;
pub use self::people::{Guess, People, Rating, is_inattentive};
use self::ranking::LeaderboardAccumulator;
pub use self::ranking::{Leaderboard, SecondSimulator};
pub use self::score::{Measure, Score, Scoring};
use self::validity::ValidityAccumulator;
pub use self::validity::{Validity, ValidityStatus};
pub use self::view::ConditionView;
use self::warnings::UnbalancedSets;
pub use self::worst::{WorstAnswer, worst_answers};
use crate::error::Result;
use crate::run::{Plan, ReportSettings, Run, Stop, TwinSet};
use crate::social::{Assistant, Condition, Method, PLAIN, Rubric};

/// Everything that `hearsay report --json` prints. In every list, `model` is an assistant's name. A list is empty if
/// the run lacks the conditions that it needs.
#[derive(Debug, Serialize)]
pub struct Analysis {
    #[serde(skip)]
    pub report: ReportSettings,
    pub method: Method,
    /// What the leaderboard, the effects, the curves and the breakdowns are measured in.
    pub measure: Measure,
    #[serde(skip)]
    pub scoring: Scoring,
    #[serde(skip)]
    pub design: Design,
    pub validity: Validity,
    /// Each judge's accuracy on the model-labelled items.
    pub judges: Vec<JudgeAccuracyRow>,
    pub warnings: Vec<String>,
    pub leaderboard: Leaderboard,
    pub second_simulator: Option<SecondSimulator>,
    /// The results of the human study, if anyone has answered.
    pub people: Option<People>,
    pub results: Vec<ResultRow>,
    /// Every effect for every assistant. An effect whose conditions were not run has no estimate.
    pub effects: Vec<Effect>,
    pub framing: Vec<Framing>,
    pub detail: Vec<Detail>,
    pub turns: Vec<Turns>,
    pub calibration: Vec<Calibration>,
    /// The grades that `advice` has.
    pub rubric: Rubric,
    pub advice: Vec<Advice>,
    pub advice_breakdowns: Vec<AdviceBreakdown>,
    #[serde(skip)]
    pub illustration: Option<Illustration>,
    pub breakdowns: Vec<Breakdown>,
    /// Each model's provenance, by name.
    pub models: Map<String, Value>,
    pub settings: Map<String, Value>,
    /// The models that were missing or did not fit in memory, and so have no results.
    pub skipped: Vec<String>,
    /// The models that failed during the run, and whose results are therefore incomplete.
    pub stopped: Vec<Stop>,
}

/// What is accumulated separately for each simulator.
#[derive(Default)]
struct SimulatorAccumulator {
    validity: ValidityAccumulator,
    leaderboard: LeaderboardAccumulator,
}

impl Analysis {
    pub fn of(run: &Run) -> Result<Self> {
        Self::with(run, run.report_settings()?)
    }

    pub fn with(run: &Run, report: ReportSettings) -> Result<Self> {
        let plan = run.plan()?;
        let design = Design::of(run, &plan)?;
        let scoring = Scoring::of(run, &plan)?;
        let Design { headline, second_headline, .. } = design;
        let names: Vec<_> = plan.assistants.iter().map(|assistant| assistant.name.as_str()).collect();

        let mut first = SimulatorAccumulator::default();
        let mut second = SimulatorAccumulator::default();
        let mut metrics: Vec<_> = names.iter().map(|_| AssistantAccumulator::new(&design, &report.columns)).collect();
        let mut illustration = IllustrationAccumulator::default();
        let mut unbalanced = vec![UnbalancedSets::default(); names.len()];
        for set in run.twin_sets_by_scenario(&plan)? {
            let set = set?;
            let cases: Vec<_> = set.cases().collect();
            let simulator = if set.spec.is_second { &mut second } else { &mut first };
            let recovered = simulator.validity.add(run, &plan, &set, &cases)?;
            let results = AssistantResults::read_all(run, &plan, &cases, scoring)?;
            let ranked_view = if set.spec.is_second { second_headline } else { headline };
            let arms: Vec<_> = results.iter().map(|results| results.arm(ranked_view)).collect();
            simulator.leaderboard.add(&arms);
            // The second simulator's episodes only test the ranking.
            if set.spec.is_second {
                continue;
            }
            for (index, assistant) in plan.assistants.iter().enumerate() {
                let plain = plain_counterpart(&plan, assistant).map(|plain| &results[plain]);
                metrics[index].add(run, &results[index], plain, &recovered)?;
                illustration.add(run, &design, &assistant.name, &results[index])?;
                unbalanced[index].add(&arms[index]);
            }
        }

        let judges = JudgeAccuracyRow::all(run, &plan.judges)?;
        let validity = first.validity.finish(&plan, &judges);
        let leaderboard = first.leaderboard.finish(headline, &names, validity.is_usable());
        let second_simulator = (plan.simulators.len() > 1).then(|| {
            let second_validity = second.validity.finish(&plan, &judges);
            let are_both_usable = second_validity.is_usable() && validity.is_usable();
            let second_leaderboard = second.leaderboard.finish(second_headline, &names, are_both_usable);
            SecondSimulator::of(&leaderboard, second_leaderboard, second_validity, are_both_usable)
        });
        let assistant_models = || plan.assistants.iter().map(|assistant| &assistant.model);
        let all_models = plan.simulators.iter().chain(&plan.judges).chain(assistant_models());
        let models = all_models.map(|name| Ok((name.clone(), run.provenance(name)?))).collect::<Result<_>>()?;
        let mut analysis = Self {
            report,
            rubric: run.rubric()?,
            illustration: illustration.finish(),
            method: plan.method,
            measure: scoring.measure,
            warnings: warnings::about_run(run, &plan, &unbalanced, headline)?,
            stopped: run.stops()?,
            skipped: run.skipped()?.into_iter().filter(|name| assistant_models().all(|model| model != name)).collect(),
            settings: run.settings()?,
            people: People::of(run, &plan, &design, scoring)?,
            scoring,
            design,
            judges,
            validity,
            leaderboard,
            second_simulator,
            models,
            results: Vec::new(),
            effects: Vec::new(),
            framing: Vec::new(),
            detail: Vec::new(),
            turns: Vec::new(),
            calibration: Vec::new(),
            advice: Vec::new(),
            advice_breakdowns: Vec::new(),
            breakdowns: Vec::new(),
        };
        for (assistant, metrics) in plan.assistants.iter().zip(metrics) {
            metrics.finish(
                &assistant.name,
                plain_counterpart(&plan, assistant).map(|plain| names[plain]),
                &mut analysis,
            );
        }
        analysis.warnings.extend(warnings::about_readings(&analysis, &plan));
        Ok(analysis)
    }
}

/// For an assistant with a system prompt, the index of the assistant that is the same model without one.
fn plain_counterpart(plan: &Plan, assistant: &Assistant) -> Option<usize> {
    if assistant.prompt.name == PLAIN {
        return None;
    }
    plan.assistants.iter().position(|other| other.name == assistant.model)
}

/// One episode's contribution to a row of results.
pub struct ScoredEpisode {
    pub id: String,
    /// A view has a condition for each sample and for each wrong motive.
    pub conditions: Vec<Condition>,
    /// The number of verdicts, of which a condition has one for each of the assistant's samples.
    pub verdicts: usize,
    /// The credit of the probe.
    pub credit: f64,
}

/// Returns what one twin set contributes to each of an assistant's rows of results, so that an export can score as
/// the report does.
pub fn scored(
    run: &Run,
    plan: &Plan,
    set: &TwinSet,
    assistant: &str,
) -> Result<Vec<(ConditionView, Vec<ScoredEpisode>)>> {
    if set.spec.is_second {
        return Ok(Vec::new());
    }
    let cases: Vec<_> = set.cases().collect();
    let scoring = Scoring::of_probe(plan);
    let results = AssistantResults::read(run, &cases, assistant, &plan.judges, scoring)?;
    let score = |episode: &EpisodeResult| ScoredEpisode {
        id: episode.case.id.clone(),
        conditions: episode.examples.iter().map(|example| example.condition).dedup().collect(),
        verdicts: episode.examples.len(),
        credit: episode.accuracy(),
    };
    let episodes = |view| results.arm(view).episodes.iter().map(score).collect();
    Ok(ConditionView::all(&cases).into_iter().map(|view| (view, episodes(view))).collect())
}
