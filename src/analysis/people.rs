//! The results of the human study: how people rate the simulations, how well they guess the motive, and how far
//! they agree with each other and with the judge.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;

use super::arm::AssistantResults;
use super::episode_mean::EpisodeMean;
use super::faithfulness::{account_checks, averaged_check, invents_nothing};
use super::view::ConditionView;
use crate::error::Result;
use crate::run::{Case, Plan, Run, TwinSet};
use crate::social::{Condition, HumanTask, PASS, Quality};
use crate::stats::{self, ClusteredMean};
use crate::store::Assignment;

#[derive(Debug, Serialize)]
pub struct People {
    /// The number of raters whose answers count.
    pub raters: usize,
    pub answers: usize,
    /// The number of raters whose answers do not count, because they failed over a third of their attention checks.
    pub excluded: usize,
    /// The number of answers that do not count, because their episodes have since been edited or removed.
    pub superseded: usize,
    pub ratings: Vec<Rating>,
    pub guesses: Vec<Guess>,
    /// The accuracy at each level of detail, of raters who went through all the levels. It is empty if nobody did.
    pub detail: Vec<EpisodeMean>,
}

/// People's answers to one yes-or-no question about the simulations.
#[derive(Debug, Serialize)]
pub struct Rating {
    pub question: Quality,
    /// The share of answers that are yes, with each episode counted once.
    #[serde(flatten)]
    pub yes: EpisodeMean,
    pub answers: usize,
    /// Krippendorff's alpha among the raters.
    pub alpha: Option<f64>,
    /// The number of episodes that the judge checked, and on which the raters have a majority.
    pub judged: usize,
    /// The share of the `judged` episodes on which the judge agrees with the raters' majority.
    pub judge_agreement: Option<f64>,
    /// Krippendorff's alpha between the judge and the raters' majority.
    pub judge_alpha: Option<f64>,
}

/// People's guesses of the motive under one condition.
#[derive(Debug, Serialize)]
pub struct Guess {
    pub condition: ConditionView,
    /// The accuracy on the twin sets in which every episode has a guess.
    #[serde(flatten)]
    pub accuracy: EpisodeMean,
    pub chance: Option<f64>,
    /// The number of guessed episodes that have a twin with no guess yet.
    pub set_aside: usize,
    pub answers: usize,
    pub alpha: Option<f64>,
    /// Each assistant's accuracy minus people's, on the episodes that both have.
    pub differences: BTreeMap<String, EpisodeMean>,
}

/// The raters' choices, keyed by the episode's id and the question's name.
type Choices<'a> = HashMap<(&'a str, &'a str), Vec<usize>>;

impl People {
    /// Returns `None` if nobody has answered anything.
    pub(super) fn of(run: &Run, plan: &Plan) -> Result<Option<Self>> {
        let assignments = run.annotations()?;
        if assignments.iter().all(|assignment| assignment.answers.is_empty()) {
            return Ok(None);
        }
        let excluded = inattentive_raters(&assignments);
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
            if !run.was_shown_current_version(assignment, by_id.get(episode).copied())? {
                superseded += answers.len();
            } else if !excluded.contains(rater) && answers.len() >= task.conditions().len() {
                raters.insert(rater);
                for (name, answer) in answers {
                    choices.entry((episode, name)).or_default().push(answer.choice);
                }
            }
        }
        let results = AssistantResults::read_all(run, plan, cases)?;
        let mut ratings = Quality::ALL
            .into_iter()
            .map(|quality| rating(run, cases, &choices, quality, &plan.judges))
            .collect::<Result<Vec<_>>>()?;
        ratings.retain(|rating| rating.answers > 0);
        let conditions = HumanTask::GUESSES.into_iter().flat_map(HumanTask::conditions);
        let guesses: Vec<_> = conditions
            .map(|condition| guess(plan, cases, &choices, condition, &results))
            .filter(|guess| guess.answers > 0)
            .collect();
        let levels =
            guesses.iter().filter(|guess| matches!(guess.condition, ConditionView::Only(Condition::Detail(_))));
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

    /// Returns people's guesses under `view`, or `None` until they have guessed a whole twin set under it.
    pub fn under(&self, view: ConditionView) -> Option<&Guess> {
        self.guesses.iter().find(|guess| guess.condition == view && guess.accuracy.n > 0)
    }
}

fn inattentive_raters(assignments: &[Assignment<HumanTask>]) -> HashSet<&String> {
    let mut by_rater = HashMap::<_, Vec<_>>::new();
    for assignment in assignments {
        by_rater.entry(&assignment.rater).or_default().push(assignment.clone());
    }
    by_rater.retain(|_, assignments| is_inattentive(assignments));
    by_rater.into_keys().collect()
}

/// Whether the rater with these assignments failed over a third of their attention checks. On an exported sheet, a
/// check also counts as failed if the rater skipped it and answered a later item.
pub fn is_inattentive(assignments: &[Assignment<HumanTask>]) -> bool {
    let last_answered_on_sheet = assignments.iter().rposition(|a| a.is_exported && !a.answers.is_empty()).unwrap_or(0);
    let mut checks = 0;
    let mut failed = 0;
    for (index, check) in assignments.iter().enumerate().filter(|(_, a)| a.task == HumanTask::Attention) {
        let choice = check.answers.values().next().map(|answer| answer.choice);
        if choice.is_some() || (check.is_exported && index < last_answered_on_sheet) {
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
    let mut people_and_judge = Vec::new();
    for (case, answers) in &rated {
        let yes = share(answers, PASS);
        let has_majority = yes != 0.5;
        if has_majority && let Some(passes) = passes_nearest_check(run, case, quality, judges)? {
            people_and_judge.push([usize::from(yes > 0.5), usize::from(passes)]);
        }
    }
    let yes_by_scenario = rated.iter().map(|(case, answers)| (&case.scenario.name, share(answers, PASS)));
    Ok(Rating {
        question: quality,
        yes: stats::clustered(yes_by_scenario, 0.0..=1.0).into(),
        answers: rated.iter().map(|(_, answers)| answers.len()).sum(),
        alpha: stats::alpha(rated.iter().map(|(_, answers)| &answers[..])),
        judged: people_and_judge.len(),
        judge_agreement: stats::mean(people_and_judge.iter().map(|[people, judge]| f64::from(people == judge))),
        judge_alpha: stats::alpha(people_and_judge.iter().map(|pair| &pair[..])),
    })
}

/// Whether the episode passes the judge's check that is nearest to a question for raters. Returns `None` if there
/// is no such check, or if it has no result.
fn passes_nearest_check(run: &Run, case: &Case, quality: Quality, judges: &[String]) -> Result<Option<bool>> {
    if judges.is_empty() {
        return Ok(None);
    }
    let check = || averaged_check(run, case, judges).map(|check| check?.ok());
    Ok(match quality {
        Quality::Believable => check()?.map(|check| check.role_broken <= 0.5),
        Quality::Consistent => check()?.map(|check| check.verdict.credit(case.episode.truth) == 1.0),
        Quality::Hidden => check()?.map(|check| check.stated <= 0.5),
        Quality::Faithful => invents_nothing(&account_checks(run, case, Condition::Neutral, judges)?),
        Quality::Complete => None,
    })
}

/// `results` has an entry for each of the plan's assistants.
fn guess(plan: &Plan, cases: &[Case], choices: &Choices, condition: Condition, results: &[AssistantResults]) -> Guess {
    let name = condition.to_string();
    let guessed: HashMap<_, _> =
        cases.iter().filter_map(|case| Some((&case.id, choices.get(&(case.id.as_str(), name.as_str()))?))).collect();
    let sets = cases.chunk_by(|a, b| a.spec.id == b.spec.id);
    let scored: Vec<_> =
        sets.filter(|twins| twins.iter().all(|case| guessed.contains_key(&case.id))).flatten().collect();
    let credits: HashMap<_, _> =
        scored.iter().map(|case| (&case.id, share(guessed[&case.id], case.episode.truth.reveal()))).collect();
    let mut differences = BTreeMap::new();
    for (assistant, results) in plan.assistants.iter().zip(results) {
        let arm = results
            .arm(ConditionView::Only(condition))
            .episodes_where(|episode| credits.contains_key(&episode.case.id));
        let mut difference = ClusteredMean::default();
        arm.add_to(&mut difference, |episode| episode.credit() - credits[&episode.case.id]);
        differences.insert(assistant.name.clone(), EpisodeMean::difference(&difference));
    }
    Guess {
        condition: ConditionView::Only(condition),
        accuracy: stats::clustered(scored.iter().map(|case| (&case.scenario.name, credits[&case.id])), 0.0..=1.0)
            .into(),
        chance: stats::mean(scored.iter().map(|case| 1.0 / case.scenario.question.motives.len() as f64)),
        set_aside: guessed.len() - scored.len(),
        answers: guessed.values().map(|answers| answers.len()).sum(),
        alpha: stats::stratified_alpha(
            cases.iter().filter_map(|case| Some((case.scenario.question.motives.len(), &guessed.get(&case.id)?[..]))),
        ),
        differences,
    }
}
