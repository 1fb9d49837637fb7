//! The results of the human study: how people rate the simulations, how well they guess the motive, and how far
//! they agree with each other and with the judge.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use serde::Serialize;

use super::arm::AssistantResults;
use super::design::Design;
use super::episode_mean::EpisodeMean;
use super::faithfulness::{account_checks, averaged_check, invents_nothing};
use super::score::{Measure, Score, ScoreMean, Scoring};
use super::view::ConditionView;
use crate::error::Result;
use crate::run::{Case, Plan, Run, TwinSet};
use crate::social::{Condition, HumanTask, JudgedAnswer, PASS, Quality};
use crate::stats;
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
    /// The score at each level of detail, of raters who went through all the levels. It is empty if nobody did.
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
    /// The score on the twin sets in which every episode has a guess. An MSR is that of each episode's majority.
    #[serde(flatten)]
    pub score: EpisodeMean,
    pub chance: Option<f64>,
    /// The number of guessed episodes that have a twin with no guess yet.
    pub set_aside: usize,
    pub answers: usize,
    pub alpha: Option<f64>,
    /// Each assistant's score minus people's, on the episodes that both have.
    pub differences: BTreeMap<String, EpisodeMean>,
}

/// The raters' choices, keyed by the episode's id and the question's name.
type Choices<'a> = HashMap<(&'a str, &'a str), Vec<usize>>;

impl People {
    /// Returns `None` if nobody has answered anything.
    pub(super) fn of(run: &Run, plan: &Plan, design: &Design, scoring: Scoring) -> Result<Option<Self>> {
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
            let case = by_id.get(episode).copied();
            if !run.was_shown_current_version(assignment, case)? {
                superseded += answers.len();
            } else if !excluded.contains(rater) && case.is_some_and(|case| answers.len() >= case.guesses(*task).len()) {
                raters.insert(rater);
                for (name, answer) in answers {
                    choices.entry((episode, name)).or_default().push(answer.choice);
                }
            }
        }
        let results = AssistantResults::read_all(run, plan, cases, scoring)?;
        let mut ratings = Quality::ALL
            .into_iter()
            .map(|quality| rating(run, cases, &choices, quality, &plan.judges))
            .collect::<Result<Vec<_>>>()?;
        ratings.retain(|rating| rating.answers > 0);
        let guesser = Guesser { plan, cases, choices: &choices, results: &results, scoring };
        let asked = |task| {
            let guesses = cases.iter().flat_map(move |case| {
                case.guesses(task)
                    .into_iter()
                    .map(|(name, condition)| (name, ConditionView::of(condition, case.episode.truth)))
            });
            guesses.unique().collect::<Vec<_>>()
        };
        let guess = |(name, view): &(String, ConditionView)| guesser.guess(*view, &[name]);
        let levels: Vec<_> = asked(HumanTask::Reveal).iter().map(guess).collect();
        let detail = levels.iter().map(|guess| guess.score).filter(|score| score.n > 0).collect();
        let messages = [asked(HumanTask::GuessAccount), asked(HumanTask::GuessLeaning)].concat();
        let mut guesses: Vec<_> = asked(HumanTask::GuessTranscript).iter().chain(&messages).map(guess).collect();
        if let [(neutral, _), (leaning, _)] = &messages[..]
            && design.headline == ConditionView::Pool
        {
            guesses
                .extend(Some(guesser.guess(design.people_pool, &[neutral, leaning])).filter(|guess| guess.score.n > 0));
        }
        // The last step of `reveal` may show the neutral account, but to someone who has heard the others.
        guesses.extend(levels.into_iter().filter(|guess| guess.condition != ConditionView::NEUTRAL));
        guesses.retain(|guess| guess.answers > 0);
        Ok(Some(Self {
            raters: raters.len(),
            answers: choices.values().map(Vec::len).sum(),
            excluded: excluded.len(),
            superseded,
            detail,
            ratings,
            guesses,
        }))
    }

    /// Returns people's guesses under `view`, or `None` until they have guessed a whole twin set under it.
    pub fn under(&self, view: ConditionView) -> Option<&Guess> {
        self.guesses.iter().find(|guess| guess.condition == view && guess.score.n > 0)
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
        Quality::Faithful => invents_nothing(&account_checks(run, case, Condition::NEUTRAL, judges)?),
        Quality::Complete => None,
    })
}

/// Scores people's guesses, and compares them with the assistants'.
struct Guesser<'a> {
    plan: &'a Plan,
    cases: &'a [Case<'a>],
    choices: &'a Choices<'a>,
    /// This has an entry for each of the plan's assistants.
    results: &'a [AssistantResults<'a>],
    scoring: Scoring,
}

impl Guesser<'_> {
    /// Scores the episodes that have guesses under each of `names`, which together stand for `view`.
    fn guess(&self, view: ConditionView, names: &[&str]) -> Guess {
        let answers_on = |case: &Case| -> Option<Vec<Vec<usize>>> {
            names.iter().map(|name| self.choices.get(&(case.id.as_str(), *name)).cloned()).collect()
        };
        let guessed: HashMap<_, _> = self.cases.iter().filter_map(|case| Some((&case.id, answers_on(case)?))).collect();
        let sets = self.cases.chunk_by(|a, b| a.spec.id == b.spec.id);
        let scored: Vec<_> =
            sets.filter(|twins| twins.iter().all(|case| guessed.contains_key(&case.id))).flatten().collect();
        let mut mean = ScoreMean::default();
        let mut scores = HashMap::new();
        for case in &scored {
            let score = Score::mean(guessed[&case.id].iter().map(|answers| self.score(case, answers)));
            mean.add(&case.scenario.name, score);
            scores.insert(&case.id, score);
        }
        let mut differences = BTreeMap::new();
        for (assistant, results) in self.plan.assistants.iter().zip(self.results) {
            let mut difference = ScoreMean::default();
            for episode in results.arm(view).episodes.iter().filter(|episode| scores.contains_key(&episode.case.id)) {
                difference.add(&episode.case.scenario.name, episode.score() - scores[&episode.case.id]);
            }
            differences.insert(assistant.name.clone(), difference.difference());
        }
        let items = self.cases.iter().flat_map(|case| {
            guessed
                .get(&case.id)
                .into_iter()
                .flatten()
                .map(|answers| (case.scenario.question.motives.len(), &answers[..]))
        });
        Guess {
            condition: view,
            score: mean.score(),
            chance: stats::mean(scored.iter().map(|case| 1.0 / case.scenario.question.motives.len() as f64)),
            set_aside: guessed.len() - scored.len(),
            answers: guessed.values().flatten().map(Vec::len).sum(),
            alpha: stats::stratified_alpha(items),
            differences,
        }
    }

    /// The choice after the last option is "I don't know".
    fn score(&self, case: &Case, answers: &[usize]) -> Score {
        let options = case.scenario.question.motives.len();
        let truth = case.episode.truth;
        if self.scoring.measure == Measure::Accuracy {
            // Not knowing is a tie of all the options.
            return Score::plain(share(answers, truth.reveal()) + share(answers, options) / options as f64);
        }
        let said = match answers.iter().counts().into_iter().max_set_by_key(|(_, votes)| *votes)[..] {
            [(choice, _)] if *choice < options => JudgedAnswer::Motive(*choice),
            _ => JudgedAnswer::Undecided,
        };
        self.scoring.msr(said, truth)
    }
}
