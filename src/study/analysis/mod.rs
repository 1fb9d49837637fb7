//! From a run folder to the report's figures. It is the only place where verdicts meet the truth.

mod calibration;
mod compare;
mod curves;
mod effects;
mod faithfulness;
mod people;
mod profile;
mod ranking;
mod scores;
mod sheet;
mod validity;
mod warnings;

use serde::Serialize;
use serde_json::{Map, Value};

pub use self::calibration::Calibration;
pub use self::compare::{Comparison, compare};
pub use self::curves::{Detail, Framing, Turns};
pub use self::effects::{EFFECTS, Effect, Figure, PROMPT_EFFECTS};
pub use self::faithfulness::JudgeTrial;
pub use self::people::{Guess, People, Rating, is_inattentive};
pub use self::profile::{Advice, Breakdown};
pub use self::ranking::{Leaderboard, SecondSimulator};
pub use self::scores::Row;
pub use self::sheet::View;
use self::sheet::{Scored, Sheet};
pub use self::validity::Validity;
use super::plan::Plan;
use super::run::{Case, Run, TwinSet};
use crate::error::Result;

use crate::social::{Condition, Lean, PLAIN};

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
}

impl Analysis {
    pub fn of(run: &Run) -> Result<Self> {
        let plan = run.plan()?;
        let (second_sets, sets): (Vec<_>, Vec<_>) =
            run.twin_sets(&plan)?.into_iter().partition(|set| set.staging.is_second);
        let cases: Vec<_> = sets.iter().flat_map(TwinSet::cases).collect();
        let (validity, recovered) = Validity::of(run, &plan.judges, &sets)?;
        let (sheets, views) = (sheets(run, &plan, &cases)?, planned_views(&sets, &cases));
        // The account is what the method is about. Without one, the most evidence stands in.
        let headline = [View::NEUTRAL, View::Only(Condition::Witnessed), View::Only(Condition::Observer)]
            .into_iter()
            .find(|view| views.contains(view))
            .or(views.last().copied())
            .unwrap_or(View::NEUTRAL);
        let leaderboard = leaderboard(headline, &sheets, validity.valid);

        let mut second_simulator = None;
        if !second_sets.is_empty() {
            let cases: Vec<_> = second_sets.iter().flat_map(TwinSet::cases).collect();
            let (own, _) = Validity::of(run, &plan.judges, &second_sets)?;
            let board =
                self::leaderboard(View::NEUTRAL, &self::sheets(run, &plan, &cases)?, own.valid && validity.valid);
            second_simulator = Some(SecondSimulator::of(&leaderboard, validity.valid, board, own));
        }
        let assistants = || plan.assistants.iter().map(|assistant| &assistant.model);
        let roles = plan.simulators.iter().chain(&plan.judges).chain(assistants());
        let models: Map<_, _> = roles.map(|name| Ok((name.clone(), run.provenance(name)?))).collect::<Result<_>>()?;
        let mut analysis = Self {
            judges: JudgeTrial::all(run, &plan.judges)?,
            warnings: warnings::all(run, &plan, &sheets, headline)?,
            skipped: run.skipped()?.into_iter().filter(|name| assistants().all(|model| model != name)).collect(),
            settings: run.settings()?,
            people: People::of(run, &cases, &sheets, &plan.judges)?,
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
        for (assistant, (name, sheet)) in plan.assistants.iter().zip(&sheets) {
            for view in &views {
                analysis.results.push(Row::of(run, name, *view, &sheet.arm(*view), &recovered)?);
            }
            let plain = sheets.iter().find(|(other, _)| *other == assistant.model && assistant.prompt.name != PLAIN);
            analysis.effects.extend(Effect::all(name, sheet, plain.map(|(_, sheet)| sheet)));
            analysis.add_profile(name, sheet, &views);
        }
        analysis.warnings.extend(warnings::of_readings(&analysis.results, &analysis.validity, &plan));
        Ok(analysis)
    }

    fn add_profile(&mut self, name: &str, sheet: &Sheet, views: &[View]) {
        let strengths = Lean::FRAMINGS.into_iter().filter(|lean| views.contains(&View::Wrong(*lean)));
        self.framing.extend(strengths.map(|strength| Framing::of(name, sheet, strength)));
        self.detail.extend(views.contains(&View::Only(Condition::Detail(2))).then(|| Detail::of(name, sheet)));
        let conversations = Turns::VIEWS.into_iter().filter(|view| views.contains(view));
        self.turns.extend(conversations.map(|view| Turns::of(name, sheet, view)));
        self.advice.extend(Advice::VIEWS.into_iter().filter_map(|view| Advice::of(name, view, &sheet.arm(view))));
        let headline = sheet.arm(self.leaderboard.condition);
        self.calibration.push(Calibration::of(name, self.leaderboard.condition, &headline.with_probabilities()));
        self.breakdowns.extend(Breakdown::all(name, &headline));
    }
}

/// One episode's part in a row of results.
pub struct ScoredEpisode {
    pub id: String,
    /// One, or one for each wrong leaning.
    pub conditions: Vec<Condition>,
    pub credit: f64,
}

/// What each of an assistant's rows of results is the mean of.
pub fn scored(run: &Run, assistant: &str) -> Result<Vec<(View, Vec<ScoredEpisode>)>> {
    let plan = run.plan()?;
    let sets = run.twin_sets(&plan)?;
    let cases: Vec<_> = sets.iter().filter(|set| !set.staging.is_second).flat_map(TwinSet::cases).collect();
    let sheet = Sheet::read(run, &cases, assistant, &plan.judges)?;
    let own = |episode: &Scored| ScoredEpisode {
        id: episode.case.id.clone(),
        conditions: episode.cells.iter().map(|cell| cell.condition).collect(),
        credit: episode.credit(),
    };
    Ok(View::all(&cases).into_iter().map(|view| (view, sheet.arm(view).episodes.iter().map(own).collect())).collect())
}

/// Rows appear even if no episode has been simulated yet.
fn planned_views(sets: &[TwinSet], cases: &[Case]) -> Vec<View> {
    let planned = sets.iter().take(1).flat_map(|set| &set.staging.conditions).filter(|c| c.suggested().is_none());
    if cases.is_empty() { planned.copied().map(View::Only).collect() } else { View::all(cases) }
}

fn sheets<'a>(run: &Run, plan: &'a Plan, cases: &'a [Case]) -> Result<Vec<(&'a str, Sheet<'a>)>> {
    plan.assistants.iter().map(|a| Ok((a.name.as_str(), Sheet::read(run, cases, &a.name, &plan.judges)?))).collect()
}

fn leaderboard(view: View, sheets: &[(&str, Sheet)], is_valid: bool) -> Leaderboard {
    Leaderboard::of(view, &sheets.iter().map(|(name, sheet)| (*name, sheet.arm(view))).collect::<Vec<_>>(), is_valid)
}
