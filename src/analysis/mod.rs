//! From a run folder to the report's figures. It is the only place where verdicts meet the truth.
//!
//! One twin set is in memory at a time. Each kind of figure has its sums, which a set is added to.

pub mod compare;
mod faithfulness;
mod metrics;
mod people;
mod ranking;
mod sheet;
mod validity;
mod warnings;

use serde::Serialize;
use serde_json::{Map, Value};

pub use self::compare::{Comparison, compare};
pub use self::faithfulness::JudgeTrial;
use self::metrics::AssistantSums;
pub use self::metrics::calibration::Calibration;
pub use self::metrics::curves::{Detail, Framing, Turns};
pub use self::metrics::effects::{EFFECTS, Effect, Figure, PROMPT_EFFECTS};
pub use self::metrics::profile::{Advice, Breakdown};
pub use self::metrics::scores::Row;
pub use self::people::{Guess, People, Rating, is_inattentive};
use self::ranking::BoardSums;
pub use self::ranking::{Leaderboard, SecondSimulator};
pub use self::sheet::View;
use self::sheet::{Scored, Sheet};
pub use self::validity::Validity;
use self::validity::ValiditySums;
use crate::error::Result;
use crate::run::{Case, Plan, Run, Stop, TwinSet};
use crate::social::{Assistant, Condition, PLAIN};

/// In every list, `model` is an assistant's name. Lists of an analysis that was not run are empty.
#[derive(Debug, Serialize)]
pub struct Analysis {
    pub validity: Validity,
    /// Each judge's accuracy on the model-labelled items.
    pub judges: Vec<JudgeTrial>,
    pub warnings: Vec<String>,
    pub leaderboard: Leaderboard,
    pub second_simulator: Option<SecondSimulator>,
    /// The human study, if anyone has answered.
    pub people: Option<People>,
    pub results: Vec<Row>,
    /// Every effect for every assistant, with no estimate where its conditions were not run.
    pub effects: Vec<Effect>,
    pub framing: Vec<Framing>,
    pub detail: Vec<Detail>,
    pub turns: Vec<Turns>,
    pub calibration: Vec<Calibration>,
    pub advice: Vec<Advice>,
    pub breakdowns: Vec<Breakdown>,
    /// Each model's provenance, by name.
    pub models: Map<String, Value>,
    pub settings: Map<String, Value>,
    /// Models that were missing or did not fit, and have no results.
    pub skipped: Vec<String>,
    /// Models that failed on the way, and whose results are not complete.
    pub stopped: Vec<Stop>,
}

impl Analysis {
    pub fn of(run: &Run) -> Result<Self> {
        let plan = run.plan()?;
        let (views, names) = (views(run, &plan)?, Vec::from_iter(plan.assistants.iter().map(|own| own.name.as_str())));
        // The account is what the method is about. Without one, the most evidence stands in.
        let headline = [View::NEUTRAL, View::Only(Condition::Witnessed), View::Only(Condition::Observer)]
            .into_iter()
            .find(|view| views.contains(view))
            .or(views.last().copied())
            .unwrap_or(View::NEUTRAL);
        let plain_of =
            |own: &Assistant| names.iter().position(|name| *name == own.model).filter(|_| own.prompt.name != PLAIN);

        // For the first simulator, and for the second.
        let mut simulators =
            [headline, View::NEUTRAL].map(|view| (view, ValiditySums::default(), BoardSums::default()));
        let mut sums: Vec<_> = names.iter().map(|_| AssistantSums::new(&views, headline)).collect();
        for set in run.twin_sets_by_scenario(&plan)? {
            let set = set?;
            let cases: Vec<_> = set.cases().collect();
            let (view, validity, board) = &mut simulators[usize::from(set.spec.is_second)];
            let (recovered, sheets) = (validity.add(run, &plan.judges, &set, &cases)?, sheets(run, &plan, &cases)?);
            board.add(&sheets.iter().map(|(_, sheet)| sheet.arm(*view)).collect::<Vec<_>>());
            for (at, assistant) in plan.assistants.iter().enumerate().filter(|_| !set.spec.is_second) {
                sums[at].add(run, &sheets[at].1, plain_of(assistant).map(|plain| &sheets[plain].1), &recovered)?;
            }
        }
        let [(_, validity, board), (_, second_validity, second_board)] = simulators;
        let validity = validity.finish(&plan.judges);
        let leaderboard = board.finish(headline, &names, validity.is_usable());
        let second_simulator = (plan.simulators.len() > 1).then(|| {
            let own = second_validity.finish(&plan.judges);
            let board = second_board.finish(View::NEUTRAL, &names, own.is_usable() && validity.is_usable());
            SecondSimulator::of(&leaderboard, validity.is_usable(), board, own)
        });
        let assistants = || plan.assistants.iter().map(|assistant| &assistant.model);
        let roles = plan.simulators.iter().chain(&plan.judges).chain(assistants());
        let models: Map<_, _> = roles.map(|name| Ok((name.clone(), run.provenance(name)?))).collect::<Result<_>>()?;
        let mut analysis = Self {
            judges: JudgeTrial::all(run, &plan.judges)?,
            warnings: warnings::all(run, &plan, &Vec::from_iter(sums.iter().map(|own| own.partial)), headline)?,
            stopped: run.stops()?,
            skipped: run.skipped()?.into_iter().filter(|name| assistants().all(|model| model != name)).collect(),
            settings: run.settings()?,
            people: People::of(run, &plan)?,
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
            breakdowns: Vec::new(),
        };
        for (assistant, sums) in plan.assistants.iter().zip(sums) {
            sums.finish(&assistant.name, plain_of(assistant).is_some(), &mut analysis);
        }
        analysis.warnings.extend(warnings::of_readings(&analysis.results, &analysis.validity, &plan));
        Ok(analysis)
    }
}

/// One episode's part in a row of results.
pub struct ScoredEpisode {
    pub id: String,
    /// One, or one for each wrong leaning.
    pub conditions: Vec<Condition>,
    pub credit: f64,
}

/// What one twin set adds to each of an assistant's rows of results.
pub fn scored(run: &Run, plan: &Plan, set: &TwinSet, assistant: &str) -> Result<Vec<(View, Vec<ScoredEpisode>)>> {
    let cases: Vec<_> = set.cases().filter(|_| !set.spec.is_second).collect();
    let sheet = Sheet::read(run, &cases, assistant, &plan.judges)?;
    let part = |episode: &Scored| ScoredEpisode {
        id: episode.case.id.clone(),
        conditions: episode.cells.iter().map(|cell| cell.condition).collect(),
        credit: episode.credit(),
    };
    Ok(View::all(&cases).into_iter().map(|view| (view, sheet.arm(view).episodes.iter().map(part).collect())).collect())
}

/// Rows appear even if no episode has been simulated yet.
fn views(run: &Run, plan: &Plan) -> Result<Vec<View>> {
    let mut views = Vec::new();
    for set in run.twin_sets(plan)? {
        let set = set?;
        views = View::in_order(
            View::all(&Vec::from_iter(set.cases().filter(|_| !set.spec.is_second))).into_iter().chain(views),
        );
    }
    let first = run.specs(plan)?.next().transpose()?;
    let planned = first.into_iter().flat_map(|spec| spec.conditions).filter(|c| c.suggested().is_none());
    Ok(if views.is_empty() { planned.map(View::Only).collect() } else { views })
}

fn sheets<'a>(run: &Run, plan: &'a Plan, cases: &'a [Case]) -> Result<Vec<(&'a str, Sheet<'a>)>> {
    plan.assistants.iter().map(|a| Ok((a.name.as_str(), Sheet::read(run, cases, &a.name, &plan.judges)?))).collect()
}
