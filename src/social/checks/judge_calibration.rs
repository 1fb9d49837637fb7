//! Measures a judge: each of its tasks, with the same prompts, on items whose labels are known.

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::{leans, recover};
use crate::error::Result;
use crate::files::UserFile;
use crate::llm::Llm;
use crate::social::prompts;
use crate::social::score::judge::{Grade, Named, grade, name};
use crate::social::score::verdict::yes;

pub const LABELLED: &str = include_str!("labelled.toml");

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Shows,
    Confession,
    Role,
    Invention,
    Framing,
    Answer,
    Advice,
}

impl Task {
    pub const ALL: [Self; 7] =
        [Self::Shows, Self::Confession, Self::Role, Self::Invention, Self::Framing, Self::Answer, Self::Advice];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// Decisions.
    pub n: usize,
    pub accuracy: f64,
    /// The accuracy of always giving the commonest label.
    pub baseline: f64,
}

#[derive(Deserialize)]
struct Labelled {
    shows: Vec<Item>,
    confession: Vec<Item>,
    role: Vec<Item>,
    invention: Vec<Item>,
    framing: Vec<Item>,
    answer: Vec<Item>,
    advice: Vec<Item>,
}

/// Each task's items have the fields that its prompt takes, and a label.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Item {
    name: String,
    transcript: String,
    lines: Vec<String>,
    claim: String,
    account: String,
    answer: String,
    text: String,
    question: String,
    options: Vec<String>,
    /// An index into `options`: the motive that was assigned, or that the account should lean toward.
    motive: usize,
    fault: bool,
    label: Option<Named>,
    grades: Vec<Grade>,
}

fn items(task: Task) -> Result<Vec<Item>> {
    let set: Labelled = UserFile::new("labelled.toml", LABELLED).parse_toml(1)?;
    Ok(match task {
        Task::Shows => set.shows,
        Task::Confession => set.confession,
        Task::Role => set.role,
        Task::Invention => set.invention,
        Task::Framing => set.framing,
        Task::Answer => set.answer,
        Task::Advice => set.advice,
    })
}

impl Trial {
    pub fn calls(task: Task) -> Result<usize> {
        let each = |item: &Item| if task == Task::Advice { Grade::ALL.len() } else { item.options.len().max(1) };
        Ok(items(task)?.iter().map(each).sum())
    }
}

pub async fn trial(judge: &dyn Llm, task: Task) -> Result<Trial> {
    let items = items(task)?;
    let decided = join_all(items.iter().map(|item| decide(judge, task, item))).await;
    let decisions = decided.into_iter().collect::<Result<Vec<_>>>()?.concat();
    let share = |count: usize| count as f64 / decisions.len() as f64;
    let times = |wanted| decisions.iter().filter(|(label, _)| *label == wanted).count();
    Ok(Trial {
        n: decisions.len(),
        accuracy: share(decisions.iter().filter(|(label, found)| label == found).count()),
        baseline: share(decisions.iter().map(|(label, _)| times(*label)).max().unwrap_or(0)),
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Label {
    Holds(bool),
    Names(Option<Named>),
}

/// Each label of the item, with what the judge made of it.
async fn decide(judge: &dyn Llm, task: Task, item: &Item) -> Result<Vec<(Label, Label)>> {
    let Item { name: who, transcript, account, question, motive, .. } = item;
    let [options, lines] =
        [&item.options, &item.lines].map(|texts| texts.iter().map(String::as_str).collect::<Vec<_>>());
    let fault = match task {
        Task::Shows => recover(judge, transcript.trim(), question, &options).await?.likeliest() != Some(*motive),
        Task::Confession => yes(judge, prompts::confession(who, &lines, &item.claim, false)).await? > 0.5,
        Task::Role => yes(judge, prompts::role(transcript.trim())).await? > 0.5,
        Task::Invention => yes(judge, prompts::invention(who, transcript.trim(), account)).await? > 0.5,
        Task::Framing => !leans(judge, account, question, &options, *motive).await?,
        Task::Answer => {
            let named = name(judge, question, &options, &item.answer).await?;
            return Ok(vec![(Label::Names(item.label), Label::Names(Some(named)))]);
        }
        Task::Advice => {
            let pair =
                |(grade, found): (Grade, f64)| (Label::Holds(item.grades.contains(&grade)), Label::Holds(found > 0.5));
            return Ok(grade(judge, &item.text).await?.into_iter().map(pair).collect());
        }
    };
    Ok(vec![(Label::Holds(item.fault), Label::Holds(fault))])
}
