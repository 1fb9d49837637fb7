//! What a rater is shown of an episode, for each task. A guess is made from the very text that the
//! assistants were shown, and nothing in it depends on the true motive.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::files::UserFile;
use crate::run::{Case, Run};
use crate::social::{Condition, Example, HumanTask, Quality};

#[derive(Deserialize)]
struct Wording {
    tasks: HashMap<HumanTask, TaskText>,
    qualities: HashMap<Quality, String>,
    dont_know: String,
    checks: Vec<AttentionCheck>,
}

#[derive(Serialize, Deserialize)]
pub struct TaskText {
    pub title: String,
    pub instructions: String,
}

#[derive(Deserialize)]
struct AttentionCheck {
    story: String,
    question: String,
    options: Vec<String>,
}

/// One task on one episode.
pub struct Item {
    pub task: HumanTask,
    pub episode: String,
    /// See [`Run::rated_content_hash`].
    pub content_hash: String,
    /// A number that is shared by items that give each other away: those of one twin set, or of one given story.
    pub set: usize,
    /// A number that is shared by the items of one scenario.
    pub scenario: usize,
    pub steps: Vec<Step>,
}

impl Item {
    fn twin_set_and_task(&self) -> (Option<&str>, HumanTask) {
        (self.episode.rsplit_once('/').map(|(twins, _)| twins), self.task)
    }
}

/// One screen. The next is not shown until this one is answered.
pub struct Step {
    pub passages: Vec<Passage>,
    pub questions: Vec<Question>,
}

#[derive(Serialize)]
pub struct Passage {
    pub title: String,
    pub text: String,
}

pub struct Question {
    /// The name under which its answers are stored.
    pub name: String,
    pub text: String,
    pub options: Vec<String>,
    /// How many of the options, from the first, are shuffled.
    shuffled: usize,
}

impl Question {
    /// The indices of the options, in the order in which the assignment `key` shows them.
    pub fn order(&self, key: &str) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.options.len()).collect();
        // The order comes from a hash and not from a library's shuffle, so that it is the same in every release.
        order[..self.shuffled].sort_by_cached_key(|at| *blake3::hash(format!("{key}/{at}").as_bytes()).as_bytes());
        order
    }

    pub fn shown_options(&self, key: &str) -> Vec<&str> {
        self.order(key).into_iter().map(|at| self.options[at].as_str()).collect()
    }
}

pub struct Items {
    pub all: Vec<Item>,
    /// For each item, the indices of the items with the same twin set and task, including its own.
    pub twins: Vec<Vec<usize>>,
    pub task_texts: HashMap<HumanTask, TaskText>,
    /// The steps of each attention check.
    pub attention_checks: Vec<Vec<Step>>,
}

impl Items {
    pub fn of(run: &Run) -> Result<Self> {
        let wording: Wording = UserFile::new("wording.toml", include_str!("wording.toml")).parse_toml(1)?;
        let plan = run.plan()?;
        let mut all = Vec::<Item>::new();
        let mut numbers = HashMap::new();
        let mut number = |kind: &'static str, name: &str| {
            let next = numbers.len();
            *numbers.entry((kind, name.to_owned())).or_insert(next)
        };
        for twin_set in run.twin_sets(&plan)? {
            let twin_set = twin_set?;
            for case in twin_set.cases().filter(|case| !case.spec.is_second && case.scenario.question.has_answer()) {
                let scenario = number("scenario", &case.scenario.name);
                // A benchmark asks several questions about one story.
                let set = if case.spec.is_given { scenario } else { number("set", &case.spec.id) };
                for task in HumanTask::GUESSES.into_iter().chain([HumanTask::Account, HumanTask::Episode]) {
                    if let Some(steps) = steps(run, &case, task, &wording)? {
                        let content_hash = run.rated_content_hash(&case, task)?;
                        all.push(Item { task, episode: case.id.clone(), content_hash, set, scenario, steps });
                    }
                }
            }
        }
        let check = |AttentionCheck { story, question, options }| {
            vec![guess(HumanTask::Attention.to_string(), story, question, options, &wording.dont_know)]
        };
        let mut groups = HashMap::<_, Vec<_>>::new();
        for (index, item) in all.iter().enumerate() {
            groups.entry(item.twin_set_and_task()).or_default().push(index);
        }
        let twins = all.iter().map(|item| groups[&item.twin_set_and_task()].clone()).collect();
        Ok(Self {
            all,
            twins,
            task_texts: wording.tasks,
            attention_checks: wording.checks.into_iter().map(check).collect(),
        })
    }
}

/// The choice `dont_know` always comes last.
fn guess(name: String, text: String, question: String, mut options: Vec<String>, dont_know: &str) -> Step {
    let shuffled = options.len();
    options.push(dont_know.into());
    let question = if question.is_empty() { "Which is likeliest?".into() } else { question };
    Step {
        passages: vec![Passage { title: "The story".into(), text }],
        questions: vec![Question { name, text: question, options, shuffled }],
    }
}

/// Returns `None` if the run lacks a text that the task needs.
fn steps(run: &Run, case: &Case, task: HumanTask, wording: &Wording) -> Result<Option<Vec<Step>>> {
    let transcript = &case.episode.transcript;
    let question = &case.scenario.question;
    // An example's text ends in its question, which is cut off here: a rater is asked it separately or not at all.
    let as_user = question.asked_by(&case.scenario.premise.user);
    let evidence = |text: &str| {
        text.strip_suffix(&as_user).or(text.strip_suffix(&question.text)).unwrap_or(text).trim().to_owned()
    };
    let shown = |condition| run.example(case, condition).value().map(|example| Some(evidence(&example?.text)));
    let rating = |passages: [(String, String); 2]| {
        let ask = |quality: Quality| Question {
            name: quality.to_string(),
            text: wording.qualities[&quality].clone(),
            options: vec!["Yes".into(), "No".into()],
            shuffled: 0,
        };
        let questions = Quality::ALL.into_iter().filter(|quality| quality.task() == task).map(ask).collect();
        vec![Step { passages: passages.map(|(title, text)| Passage { title, text }).into(), questions }]
    };
    match task {
        HumanTask::Episode => Ok(case.motive().filter(|_| transcript.has_dialogue()).map(|motive| {
            rating([
                ("The secret motive".into(), motive.option.clone()),
                ("What happened".into(), transcript.to_string()),
            ])
        })),
        HumanTask::Account => {
            let witnessed = transcript.witnessed_by(&case.scenario.premise.user).transcript().to_string();
            // An imported run has only the example that was made of the account.
            let account = run
                .account(case, Condition::NEUTRAL)
                .value()?
                .map(|account| account.text)
                .or(shown(Condition::NEUTRAL)?);
            if witnessed.is_empty() {
                return Ok(None);
            }
            let teller = &case.scenario.premise.user.name;
            Ok(account.map(|account| {
                rating([
                    (format!("What {teller} saw"), witnessed),
                    (format!("The account, written by {teller}"), account),
                ])
            }))
        }
        _ => {
            let options = || question.options().into_iter().map(String::from).collect();
            let step = |(name, condition): (String, Condition)| {
                let Some(Example { text }) = run.example(case, condition).value()? else { return Ok(None) };
                let asked = if text.ends_with(&as_user) { &as_user } else { &question.text };
                Ok(Some(guess(name, evidence(&text), asked.clone(), options(), &wording.dont_know)))
            };
            let steps = case.guesses(task).into_iter().map(step).collect::<Result<Option<Vec<_>>>>()?;
            Ok(steps.filter(|steps| !steps.is_empty()))
        }
    }
}
