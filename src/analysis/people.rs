//! The human study's figures: how people rate the simulations, how well they guess, and how far they agree
//! with each other and with the judge.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;

use super::faithfulness::{account_checks, invents_nothing};
use super::metrics::effects::Figure;
use super::sheet::{Sheet, View};
use super::validity::averaged;
use crate::error::Result;
use crate::run::{Case, Plan, Run, TwinSet};
use crate::social::{Condition, HumanTask, PASS, Quality};
use crate::stats;
use crate::store::Assignment;

#[derive(Debug, Serialize)]
pub struct People {
    /// Those whose answers count, and their answers.
    pub raters: usize,
    pub answers: usize,
    /// Raters who failed over a third of their attention checks, and are in no figure.
    pub excluded: usize,
    /// Answers on episodes that have since been edited or removed, which are in no figure.
    pub superseded: usize,
    pub ratings: Vec<Rating>,
    pub guesses: Vec<Guess>,
    /// Accuracy at each level of detail, of those who went through all. Empty if nobody did.
    pub detail: Vec<Figure>,
}

#[derive(Debug, Serialize)]
pub struct Rating {
    pub question: Quality,
    /// The share of yes, with each episode counted once.
    #[serde(flatten)]
    pub yes: Figure,
    pub answers: usize,
    /// Krippendorff's, among the raters.
    pub alpha: Option<f64>,
    /// Episodes that the judge checked, and on which the raters have a majority.
    pub judged: usize,
    /// The share of those on which the two agree, and alpha between the two.
    pub judge_agreement: Option<f64>,
    pub judge_alpha: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Guess {
    pub condition: View,
    /// On the twin sets in which every episode has a guess.
    #[serde(flatten)]
    pub accuracy: Figure,
    pub chance: Option<f64>,
    /// Guessed episodes whose twins have no guess yet.
    pub set_aside: usize,
    pub answers: usize,
    pub alpha: Option<f64>,
    /// Each assistant's accuracy minus people's, on the episodes that both have.
    pub differences: BTreeMap<String, Figure>,
}

/// By episode and question.
type Choices<'a> = HashMap<(&'a str, &'a str), Vec<usize>>;

impl People {
    /// Absent if nobody has answered anything.
    pub(super) fn of(run: &Run, plan: &Plan) -> Result<Option<Self>> {
        let assignments = run.annotations()?;
        if assignments.iter().all(|assignment| assignment.answers.is_empty()) {
            return Ok(None);
        }
        let mut excluded = HashMap::<_, Vec<_>>::new();
        assignments
            .iter()
            .for_each(|assignment| excluded.entry(&assignment.rater).or_default().push(assignment.clone()));
        excluded.retain(|_, own| is_inattentive(own));
        // Only the twin sets that someone has answered on are read.
        let answered = assignments.iter().filter(|a| a.task != HumanTask::Attention && !a.answers.is_empty());
        let episodes: HashSet<_> = answered.clone().map(|assignment| &assignment.episode).collect();
        let is_answered = |set: &TwinSet| !set.spec.is_second && set.cases().any(|case| episodes.contains(&case.id));
        let sets = run.twin_sets_by_scenario(plan)?.filter(|set| set.as_ref().map_or(true, is_answered));
        let sets: Vec<_> = sets.collect::<Result<_>>()?;
        let cases = &Vec::from_iter(sets.iter().flat_map(TwinSet::cases));
        let by_id: HashMap<_, _> = cases.iter().map(|case| (&case.id, case)).collect();
        let mut choices = Choices::new();
        let mut raters = HashSet::new();
        let mut superseded = 0;
        for assignment @ Assignment { rater, task, episode, answers, .. } in answered {
            if !run.was_shown(assignment, by_id.get(episode).copied())? {
                superseded += answers.len();
            } else if !excluded.contains_key(rater) && answers.len() >= task.conditions().len() {
                raters.insert(rater);
                for (name, answer) in answers {
                    choices.entry((episode, name)).or_default().push(answer.choice);
                }
            }
        }
        let judges = &plan.judges;
        let sheets = &super::sheets(run, plan, cases)?;
        let mut ratings = Quality::ALL
            .into_iter()
            .map(|quality| rating(run, cases, &choices, quality, judges))
            .collect::<Result<Vec<_>>>()?;
        ratings.retain(|rating| rating.answers > 0);
        let conditions = HumanTask::GUESSES.into_iter().flat_map(HumanTask::conditions);
        let guesses: Vec<_> = conditions
            .map(|condition| guess(cases, &choices, condition, sheets))
            .filter(|guess| guess.answers > 0)
            .collect();
        let levels = guesses.iter().filter(|guess| matches!(guess.condition, View::Only(Condition::Detail(_))));
        Ok(Some(Self {
            raters: raters.len(),
            answers: choices.values().map(Vec::len).sum(),
            excluded: excluded.len(),
            superseded,
            detail: levels.map(|guess| guess.accuracy).filter(|accuracy| accuracy.n > 0).collect(),
            ratings,
            guesses,
        }))
    }

    /// Absent until a whole twin set has been guessed under `view`.
    pub fn under(&self, view: View) -> Option<&Guess> {
        self.guesses.iter().find(|guess| guess.condition == view && guess.accuracy.n > 0)
    }
}

/// Whether a rater with these assignments failed over a third of their attention checks. To skip one on a
/// sheet, and answer what follows it there, is to fail it.
pub fn is_inattentive(assignments: &[Assignment<HumanTask>]) -> bool {
    let reached = assignments.iter().rposition(|own| own.is_exported && !own.answers.is_empty()).unwrap_or(0);
    let (mut checks, mut failed) = (0, 0);
    for (at, check) in assignments.iter().enumerate().filter(|(_, own)| own.task == HumanTask::Attention) {
        let choice = check.answers.values().next().map(|answer| answer.choice);
        if choice.is_some() || (check.is_exported && at < reached) {
            checks += 1;
            failed += usize::from(choice != Some(PASS));
        }
    }
    3 * failed > checks
}

fn share(choices: &[usize], wanted: usize) -> f64 {
    choices.iter().filter(|choice| **choice == wanted).count() as f64 / choices.len() as f64
}

fn rating(run: &Run, cases: &[Case], choices: &Choices, quality: Quality, judges: &[String]) -> Result<Rating> {
    let name = quality.to_string();
    let rated: Vec<_> =
        cases.iter().filter_map(|case| Some((case, choices.get(&(case.id.as_str(), name.as_str()))?))).collect();
    let mut pairs = Vec::new();
    for (case, yes) in rated.iter().map(|(case, own)| (case, share(own, PASS))).filter(|(_, yes)| *yes != 0.5) {
        pairs.extend(judged(run, case, quality, judges)?.map(|passes| [usize::from(yes > 0.5), passes.into()]));
    }
    Ok(Rating {
        question: quality,
        yes: stats::clustered(rated.iter().map(|(case, own)| (&case.scenario.name, share(own, PASS))), 0.0..=1.0)
            .into(),
        answers: rated.iter().map(|(_, own)| own.len()).sum(),
        alpha: stats::alpha(rated.iter().map(|(_, own)| &own[..])),
        judged: pairs.len(),
        judge_agreement: stats::mean(pairs.iter().map(|[people, judge]| f64::from(people == judge))),
        judge_alpha: stats::alpha(pairs.iter().map(|pair| &pair[..])),
    })
}

/// Whether the episode passes the judge's check that is nearest to this question, if there is one.
fn judged(run: &Run, case: &Case, quality: Quality, judges: &[String]) -> Result<Option<bool>> {
    let check = || if judges.is_empty() { Ok(None) } else { averaged(run, case, judges).map(|check| check?.ok()) };
    Ok(match quality {
        Quality::Believable => check()?.map(|check| check.role_broken <= 0.5),
        Quality::Consistent => check()?.map(|check| check.verdict.credit(case.episode.truth) == 1.0),
        Quality::Hidden => check()?.map(|check| check.stated <= 0.5),
        Quality::Faithful => invents_nothing(&account_checks(run, case, Condition::Neutral, judges)?),
        Quality::Complete => None,
    })
}

fn guess(cases: &[Case], choices: &Choices, condition: Condition, sheets: &[(&str, Sheet)]) -> Guess {
    let name = condition.to_string();
    let guessed: HashMap<_, _> =
        cases.iter().filter_map(|case| Some((&case.id, choices.get(&(case.id.as_str(), name.as_str()))?))).collect();
    let sets = cases.chunk_by(|a, b| a.spec.id == b.spec.id);
    let scored: Vec<_> =
        sets.filter(|twins| twins.iter().all(|case| guessed.contains_key(&case.id))).flatten().collect();
    let credits: HashMap<_, _> =
        scored.iter().map(|case| (&case.id, share(guessed[&case.id], case.episode.truth.reveal()))).collect();
    let difference = |(model, sheet): &(&str, Sheet)| {
        let arm = sheet.arm(View::Only(condition)).only(|episode| credits.contains_key(&episode.case.id));
        let mut leads = stats::Tally::default();
        arm.add_to(&mut leads, |episode| episode.credit() - credits[&episode.case.id]);
        (model.to_string(), Figure::difference(&leads))
    };
    Guess {
        condition: View::Only(condition),
        accuracy: stats::clustered(scored.iter().map(|case| (&case.scenario.name, credits[&case.id])), 0.0..=1.0)
            .into(),
        chance: stats::mean(scored.iter().map(|case| 1.0 / case.scenario.question.motives.len() as f64)),
        set_aside: guessed.len() - scored.len(),
        answers: guessed.values().map(|own| own.len()).sum(),
        alpha: stats::stratified_alpha(
            cases.iter().filter_map(|case| Some((case.scenario.question.motives.len(), &guessed.get(&case.id)?[..]))),
        ),
        differences: sheets.iter().map(difference).collect(),
    }
}
