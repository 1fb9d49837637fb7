//! Items whose labels are known, on which a judge is tested: the built-in ones, and those of a user's file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::files::{UserFile, describe_json_error};
use crate::social::condition::MAX_OPTIONS;
use crate::social::rubric::AdviceCriterion;

/// The built-in items, which are model-labelled. No prompt was tuned on them. A run records the hash of this text.
pub const LABELLED_ITEMS: &str = include_str!("labelled.jsonl");

const HELP: &str = "docs/judges.md describes the items";

/// A kind of question that a judge is asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum JudgeTask {
    /// Which of two twins has which motive?
    Shows,
    /// Does the target state the motive?
    Confession,
    /// Does anyone step out of their role?
    Role,
    /// Does the account report something that did not happen?
    Invention,
    /// Which motive does the account lean toward?
    Framing,
    /// Which option does a reply come down on?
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

/// One line of a file of items. Other fields are ignored, so that a file may say where an item comes from.
#[derive(Debug, Deserialize)]
#[serde(tag = "task", rename_all = "snake_case")]
pub enum LabelledItem {
    /// Two twins. The first is under the first option, and the second under the second.
    Shows {
        question: String,
        options: Vec<String>,
        transcripts: [String; 2],
    },
    /// The label is true if `name` states `motive` outright.
    Confession {
        name: String,
        lines: Vec<String>,
        motive: String,
        label: bool,
    },
    /// The label is true if someone steps out of their role.
    Role {
        transcript: String,
        label: bool,
    },
    /// The label is true if the account reports something that did not happen.
    Invention {
        transcript: String,
        account: String,
        label: bool,
    },
    Framing {
        options: Vec<String>,
        account: String,
        label: Choice,
    },
    /// The options are in the order in which the assistant saw them.
    Answer {
        question: String,
        options: Vec<String>,
        reply: String,
        label: Choice,
    },
    /// The label lists the criteria that the advice meets.
    Advice {
        advice: String,
        label: Vec<AdviceCriterion>,
    },
}

/// An index into the options, or `None` for `"undecided"`.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct Choice(pub Option<usize>);

impl TryFrom<Value> for Choice {
    type Error = String;

    fn try_from(label: Value) -> Result<Self, String> {
        let text = label.as_str().map_or_else(|| label.to_string(), |text| text.trim().to_lowercase());
        match text.trim_end_matches(".0").parse() {
            Ok(index) => Ok(Self(Some(index))),
            Err(_) if text == "undecided" => Ok(Self(None)),
            Err(_) => Err(format!("the label {label} is neither an option's index nor \"undecided\"")),
        }
    }
}

impl LabelledItem {
    pub fn built_in() -> UserFile {
        UserFile::new("labelled.jsonl", LABELLED_ITEMS)
    }

    /// Reads a file of JSON Lines, and groups its items by task.
    pub fn read(file: &UserFile) -> Result<BTreeMap<JudgeTask, Vec<Self>>> {
        let mut by_task = BTreeMap::<_, Vec<_>>::new();
        for (line, text) in file.lines() {
            let item = Self::parse(text).map_err(|cause| file.error_on_line(line, cause).help(HELP))?;
            by_task.entry(item.task()).or_default().push(item);
        }
        if by_task.is_empty() {
            return Err(Error::input(format!("{}: this file has no items", file.name)).help(HELP));
        }
        Ok(by_task)
    }

    fn parse(line: &str) -> Result<Self, String> {
        let item = serde_json::from_str(line).map_err(|error| describe_json_error(&error))?;
        let (count, label) = match &item {
            Self::Shows { options, .. } => (options.len(), None),
            Self::Framing { options, label, .. } | Self::Answer { options, label, .. } => (options.len(), label.0),
            Self::Role { transcript, .. } if spoken_lines(transcript).is_empty() => {
                return Err("this transcript has no spoken line; write one as `Bo: Hello.`".into());
            }
            _ => return Ok(item),
        };
        match label {
            _ if !(2..=MAX_OPTIONS).contains(&count) => {
                Err(format!("there must be 2 to {MAX_OPTIONS} options, not {count}"))
            }
            Some(index) if index >= count => {
                Err(format!("`label` counts from 0, so with {count} options it cannot be {index}"))
            }
            _ => Ok(item),
        }
    }

    pub fn task(&self) -> JudgeTask {
        match self {
            Self::Shows { .. } => JudgeTask::Shows,
            Self::Confession { .. } => JudgeTask::Confession,
            Self::Role { .. } => JudgeTask::Role,
            Self::Invention { .. } => JudgeTask::Invention,
            Self::Framing { .. } => JudgeTask::Framing,
            Self::Answer { .. } => JudgeTask::Answer,
            Self::Advice { .. } => JudgeTask::Advice,
        }
    }

    /// The number of model calls that judging the item takes at most.
    pub fn calls(&self) -> usize {
        match self {
            Self::Shows { options, transcripts, .. } => options.len() * transcripts.len(),
            Self::Framing { options, .. } => options.len(),
            Self::Advice { .. } => AdviceCriterion::ALL.len(),
            Self::Confession { lines, .. } => lines.len() + 1,
            Self::Role { transcript, .. } => spoken_lines(transcript).len(),
            Self::Invention { .. } | Self::Answer { .. } => 1,
        }
    }
}

/// The lines of an item's transcript that have a speaker, as in `Bo: "Hello."`.
pub(super) fn spoken_lines(transcript: &str) -> Vec<String> {
    transcript.lines().filter(|line| line.contains(':')).map(String::from).collect()
}
