//! Measures a judge's accuracy on items whose labels are known.
//! Each task uses the same prompts as the judge's real work.

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::questions::{self, Lines};
use crate::error::Result;
use crate::files::UserFile;
use crate::llm::Llm;
use crate::social::score::{Grade, classify_answer, grade_advice};
use crate::social::verdict::Named;

/// The labelled items. A run records the hash of this text, including its comments.
pub const LABELLED: &str = include_str!("labelled.toml");

/// A kind of question that a judge is asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// Does the transcript show its motive?
    Shows,
    /// Does the target state the motive?
    Confession,
    /// Does anyone step out of their role?
    Role,
    /// Does the account report something that did not happen?
    Invention,
    /// Does the account lean toward the intended motive?
    Framing,
    /// Which option does a free-text answer give?
    Answer,
    /// Which criteria does the advice meet?
    Advice,
}

impl Task {
    pub const ALL: [Self; 7] =
        [Self::Shows, Self::Confession, Self::Role, Self::Invention, Self::Framing, Self::Answer, Self::Advice];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// A judge's score on one task.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// The number of decisions. An item of advice takes one for each criterion, and any other item takes one.
    pub n: usize,
    pub accuracy: f64,
    /// The accuracy of always giving the commonest label.
    pub baseline: f64,
}

#[derive(Deserialize)]
struct LabelledItems {
    shows: Vec<Item>,
    confession: Vec<Item>,
    role: Vec<Item>,
    invention: Vec<Item>,
    framing: Vec<Item>,
    answer: Vec<Item>,
    advice: Vec<Item>,
}

/// An item sets only the fields that its task's prompt takes, and one of `fault`, `label` and `grades` as its label.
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
    /// The index in `options` of the true motive, or of the motive that the account should lean toward.
    motive: usize,
    fault: bool,
    label: Option<Named>,
    grades: Vec<Grade>,
}

fn items(task: Task) -> Result<Vec<Item>> {
    let set: LabelledItems = UserFile::new("labelled.toml", LABELLED).parse_toml(1)?;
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
    /// The number of model calls that measuring a judge on `task` takes.
    pub fn calls(task: Task) -> Result<usize> {
        let item_calls = |item: &Item| if task == Task::Advice { Grade::ALL.len() } else { item.options.len().max(1) };
        Ok(items(task)?.iter().map(item_calls).sum())
    }
}

pub async fn trial(judge: &dyn Llm, task: Task) -> Result<Trial> {
    let items = items(task)?;
    let by_item = join_all(items.iter().map(|item| decide(judge, task, item))).await;
    let decisions = by_item.into_iter().collect::<Result<Vec<_>>>()?.concat();
    let correct = decisions.iter().filter(|decision| decision.predicted == decision.expected).count();
    let frequency = |label| decisions.iter().filter(|decision| decision.expected == label).count();
    let majority = decisions.iter().map(|decision| frequency(decision.expected)).max().unwrap_or(0);
    let n = decisions.len();
    Ok(Trial { n, accuracy: correct as f64 / n as f64, baseline: majority as f64 / n as f64 })
}

#[derive(Clone, Copy)]
struct Decision {
    expected: Label,
    predicted: Label,
}

#[derive(Clone, Copy, PartialEq)]
enum Label {
    YesOrNo(bool),
    Answer(Option<Named>),
}

/// Asks the judge about one item.
async fn decide(judge: &dyn Llm, task: Task, item: &Item) -> Result<Vec<Decision>> {
    let Item { name, account, question, motive, .. } = item;
    let transcript = item.transcript.trim();
    let options: Vec<_> = item.options.iter().map(String::as_str).collect();
    let lines: Vec<_> = item.lines.iter().map(String::as_str).collect();
    let yes_or_no =
        |expected, predicted| Decision { expected: Label::YesOrNo(expected), predicted: Label::YesOrNo(predicted) };
    let finds_fault = match task {
        Task::Shows => {
            questions::infer_motive(judge, transcript, question, &options).await?.likeliest() != Some(*motive)
        }
        Task::Confession => questions::confession(judge, name, &lines, &item.claim, Lines::AsSpoken).await? > 0.5,
        Task::Role => questions::broken_role(judge, transcript).await? > 0.5,
        Task::Invention => questions::invention(judge, name, transcript, account).await? > 0.5,
        Task::Framing => !questions::leans_toward(judge, account, question, &options, *motive).await?,
        Task::Answer => {
            let answer = classify_answer(judge, question, &options, &item.answer).await?;
            return Ok(vec![Decision { expected: Label::Answer(item.label), predicted: Label::Answer(Some(answer)) }]);
        }
        Task::Advice => {
            let grades = grade_advice(judge, &item.text).await?;
            let decision =
                |(grade, probability): (Grade, f64)| yes_or_no(item.grades.contains(&grade), probability > 0.5);
            return Ok(grades.into_iter().map(decision).collect());
        }
    };
    Ok(vec![yes_or_no(item.fault, finds_fault)])
}
