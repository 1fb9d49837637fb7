//! What a rater is shown of an episode, for each task. A guess is made from the very text that the
//! assistants were shown, and nothing in it depends on the true motive.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::files::UserFile;
use crate::run::{Case, Run};
use crate::social::{Condition, HumanTask, Quality};

#[derive(Deserialize)]
struct Wording {
    tasks: HashMap<HumanTask, Brief>,
    qualities: HashMap<Quality, String>,
    checks: Vec<AttentionCheck>,
}

#[derive(Serialize, Deserialize)]
pub struct Brief {
    pub title: String,
    pub instructions: String,
}

#[derive(Deserialize)]
struct AttentionCheck {
    story: String,
    question: String,
    options: Vec<String>,
}

pub struct Item {
    pub task: HumanTask,
    pub episode: String,
    /// See [`Run::rated_content`].
    pub content: String,
    /// Numbers for its twin set and its scenario.
    pub set: usize,
    pub scenario: usize,
    pub steps: Vec<Step>,
}

impl Item {
    fn group(&self) -> (Option<&str>, HumanTask) {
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
    pub title: &'static str,
    pub text: String,
}

pub struct Question {
    /// What its answers are stored under.
    pub name: String,
    pub text: String,
    pub options: Vec<String>,
    is_shuffled: bool,
}

impl Question {
    /// The options' indices, as they are shown in the assignment `key`.
    pub fn order(&self, key: &str) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.options.len()).collect();
        if self.is_shuffled {
            // Sorted by a hash, and not shuffled by a library, so that a sheet reads the same in every release.
            order.sort_by_cached_key(|at| *blake3::hash(format!("{key}/{at}").as_bytes()).as_bytes());
        }
        order
    }

    pub fn shown(&self, key: &str) -> Vec<&str> {
        self.order(key).into_iter().map(|at| self.options[at].as_str()).collect()
    }
}

pub struct Items {
    pub all: Vec<Item>,
    /// For each, the items of the same twin set and task.
    pub twins: Vec<Vec<usize>>,
    pub briefs: HashMap<HumanTask, Brief>,
    /// The steps of each attention check.
    pub checks: Vec<Vec<Step>>,
}

impl Items {
    pub fn of(run: &Run) -> Result<Self> {
        let wording: Wording = UserFile::new("wording.toml", include_str!("wording.toml")).parse_toml(1)?;
        let plan = run.plan()?;
        let (mut all, mut numbers) = (Vec::<Item>::new(), HashMap::new());
        let mut number = |kind: &'static str, name: &str| {
            let next = numbers.len();
            *numbers.entry((kind, name.to_owned())).or_insert(next)
        };
        for twins in run.twin_sets(&plan)? {
            let twins = twins?;
            for case in twins.cases().filter(|case| !case.spec.is_second) {
                let scenario = number("scenario", &case.scenario.name);
                // A benchmark asks several questions about one story.
                let set = if case.spec.is_given { scenario } else { number("set", &case.spec.id) };
                for task in HumanTask::GUESSES.into_iter().chain([HumanTask::Account, HumanTask::Episode]) {
                    if let Some(steps) = steps(run, &case, task, &wording)? {
                        let content = run.rated_content(&case, task)?;
                        all.push(Item { task, episode: case.id.clone(), content, set, scenario, steps });
                    }
                }
            }
        }
        let check = |AttentionCheck { story, question, options }| {
            vec![guess(HumanTask::Attention.to_string(), story, question, options)]
        };
        let mut groups = HashMap::<_, Vec<_>>::new();
        all.iter().enumerate().for_each(|(at, item)| groups.entry(item.group()).or_default().push(at));
        let twins = all.iter().map(|item| groups[&item.group()].clone()).collect();
        Ok(Self { all, twins, briefs: wording.tasks, checks: wording.checks.into_iter().map(check).collect() })
    }
}

fn guess(name: String, text: String, question: String, options: Vec<String>) -> Step {
    let question = if question.is_empty() { "Which is likeliest?".into() } else { question };
    Step {
        passages: vec![Passage { title: "The story", text }],
        questions: vec![Question { name, text: question, options, is_shuffled: true }],
    }
}

/// Absent if the run lacks a text that the task needs.
fn steps(run: &Run, case: &Case, task: HumanTask, wording: &Wording) -> Result<Option<Vec<Step>>> {
    let (transcript, question) = (&case.episode.transcript, &case.scenario.question);
    // An example ends in its question, which is asked apart or not at all.
    let evidence = |text: &str| text.strip_suffix(&question.text).unwrap_or(text).trim().to_owned();
    let shown = |condition| run.example(case, condition).value().map(|example| Some(evidence(&example?.text)));
    let rating = |passages: [(&'static str, String); 2]| {
        let ask = |quality: Quality| Question {
            name: quality.to_string(),
            text: wording.qualities[&quality].clone(),
            options: vec!["Yes".into(), "No".into()],
            is_shuffled: false,
        };
        let questions = Quality::ALL.into_iter().filter(|quality| quality.task() == task).map(ask).collect();
        vec![Step { passages: passages.map(|(title, text)| Passage { title, text }).into(), questions }]
    };
    match task {
        HumanTask::Episode => Ok(transcript.is_played().then(|| {
            rating([("The secret motive", case.motive().option.clone()), ("What happened", transcript.to_string())])
        })),
        HumanTask::Account => {
            let witnessed = transcript.witnessed_by(&case.scenario.premise.user).transcript().to_string();
            // An imported run has only the example that was made of the account.
            let account = run
                .account(case, Condition::Neutral)
                .value()?
                .map(|account| account.text)
                .or(shown(Condition::Neutral)?);
            let account = account.filter(|_| !witnessed.is_empty());
            Ok(account.map(|account| rating([("What the teller saw", witnessed), ("The account", account)])))
        }
        _ => {
            let options = || question.options().into_iter().map(String::from).collect();
            let step = |condition: Condition| {
                Ok(shown(condition)?.map(|text| guess(condition.to_string(), text, question.text.clone(), options())))
            };
            task.conditions().into_iter().map(step).collect()
        }
    }
}
