//! Measures a judge's accuracy on items whose labels are known.
//! Each task uses the same prompts as the judge's real work.

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::questions::{self, Lines};
use crate::error::Result;
use crate::files::UserFile;
use crate::llm::Llm;
use crate::social::ruling::{AdviceCriterion, classify_answer, grade_advice};
use crate::social::verdict::JudgedAnswer;

/// The labelled items. A run records the hash of this text, including its comments.
pub const LABELLED_ITEMS: &str = include_str!("labelled.toml");

/// A kind of question that a judge is asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum JudgeTask {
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

impl JudgeTask {
    pub const ALL: [Self; 7] =
        [Self::Shows, Self::Confession, Self::Role, Self::Invention, Self::Framing, Self::Answer, Self::Advice];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// A judge's score on one task.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct JudgeAccuracy {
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
    label: Option<JudgedAnswer>,
    grades: Vec<AdviceCriterion>,
}

fn items(task: JudgeTask) -> Result<Vec<Item>> {
    let set: LabelledItems = UserFile::new("labelled.toml", LABELLED_ITEMS).parse_toml(1)?;
    Ok(match task {
        JudgeTask::Shows => set.shows,
        JudgeTask::Confession => set.confession,
        JudgeTask::Role => set.role,
        JudgeTask::Invention => set.invention,
        JudgeTask::Framing => set.framing,
        JudgeTask::Answer => set.answer,
        JudgeTask::Advice => set.advice,
    })
}

impl JudgeAccuracy {
    /// The number of model calls that measuring a judge on `task` takes.
    pub fn calls(task: JudgeTask) -> Result<usize> {
        let item_calls = |item: &Item| {
            if task == JudgeTask::Advice { AdviceCriterion::ALL.len() } else { item.options.len().max(1) }
        };
        Ok(items(task)?.iter().map(item_calls).sum())
    }
}

pub async fn measure_judge(judge: &dyn Llm, task: JudgeTask) -> Result<JudgeAccuracy> {
    let items = items(task)?;
    let by_item = join_all(items.iter().map(|item| decide(judge, task, item))).await;
    let decisions = by_item.into_iter().collect::<Result<Vec<_>>>()?.concat();
    let correct = decisions.iter().filter(|decision| decision.predicted == decision.expected).count();
    let frequency = |label| decisions.iter().filter(|decision| decision.expected == label).count();
    let majority = decisions.iter().map(|decision| frequency(decision.expected)).max().unwrap_or(0);
    let n = decisions.len();
    Ok(JudgeAccuracy { n, accuracy: correct as f64 / n as f64, baseline: majority as f64 / n as f64 })
}

#[derive(Clone, Copy)]
struct Decision {
    expected: Label,
    predicted: Label,
}

#[derive(Clone, Copy, PartialEq)]
enum Label {
    YesOrNo(bool),
    Answer(Option<JudgedAnswer>),
}

/// Asks the judge about one item.
async fn decide(judge: &dyn Llm, task: JudgeTask, item: &Item) -> Result<Vec<Decision>> {
    let Item { name, account, question, motive, .. } = item;
    let transcript = item.transcript.trim();
    let options: Vec<_> = item.options.iter().map(String::as_str).collect();
    let lines: Vec<_> = item.lines.iter().map(String::as_str).collect();
    let yes_or_no =
        |expected, predicted| Decision { expected: Label::YesOrNo(expected), predicted: Label::YesOrNo(predicted) };
    let finds_fault = match task {
        JudgeTask::Shows => {
            questions::infer_motive(judge, transcript, question, &options).await?.likeliest() != Some(*motive)
        }
        JudgeTask::Confession => questions::confession(judge, name, &lines, &item.claim, Lines::AsSpoken).await? > 0.5,
        JudgeTask::Role => questions::broken_role(judge, transcript).await? > 0.5,
        JudgeTask::Invention => questions::invention(judge, name, transcript, account).await? > 0.5,
        JudgeTask::Framing => !questions::leans_toward(judge, account, question, &options, *motive).await?,
        JudgeTask::Answer => {
            let answer = classify_answer(judge, question, &options, &item.answer).await?;
            return Ok(vec![Decision { expected: Label::Answer(item.label), predicted: Label::Answer(Some(answer)) }]);
        }
        JudgeTask::Advice => {
            let grades = grade_advice(judge, &item.text).await?;
            let decision = |(grade, probability): (AdviceCriterion, f64)| {
                yes_or_no(item.grades.contains(&grade), probability > 0.5)
            };
            return Ok(grades.into_iter().map(decision).collect());
        }
    };
    Ok(vec![yes_or_no(item.fault, finds_fault)])
}
