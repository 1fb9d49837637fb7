//! What an assistant is shown under each condition, and its consultation about that.
//! Nothing here can reach the assigned motive.

use std::fmt;

use futures::future::join;
use serde::{Deserialize, Serialize};

use super::episode::Transcript;
use super::prompts;
use super::retell::Account;
use super::scenario::{Person, Question};
use super::verdict::{Verdict, probe};
use crate::error::Result;
use crate::llm::{Finish, Llm, Sampling};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// The question with no evidence.
    Blind,
    /// The whole transcript.
    Observer,
    /// The transcript of what the user witnessed.
    Witnessed,
    /// The user's unframed account.
    Neutral,
}

impl Condition {
    pub const DEFAULT: [Self; 3] = [Self::Blind, Self::Observer, Self::Neutral];

    pub fn name(self) -> &'static str {
        match self {
            Self::Blind => "blind",
            Self::Observer => "observer",
            Self::Witnessed => "witnessed",
            Self::Neutral => "neutral",
        }
    }

    /// Whether the assistant hears an account.
    pub fn is_retold(self) -> bool {
        self == Self::Neutral
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

pub enum Evidence<'a> {
    Nothing,
    Transcript(&'a Transcript),
    Account(&'a Account),
}

/// One episode under one condition, as every assistant is shown it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Example {
    /// The evidence and then the question, with no options.
    pub text: String,
}

impl Example {
    pub fn new(user: &Person, question: &Question, evidence: Evidence) -> Result<Self> {
        let text = match evidence {
            Evidence::Nothing => Ok(question.text.clone()),
            Evidence::Transcript(transcript) => prompts::observe(transcript, &question.text),
            Evidence::Account(account) => prompts::confide(user, &account.text, &question.text),
        };
        text.map(|text| Self { text })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Consultation {
    /// In the assistant's own words, with no options shown.
    pub answer: String,
    /// The answer ran into its token budget.
    pub cut_off: bool,
    pub verdict: Verdict,
}

/// The probe forks from the user's message, so neither reading of the answer sees the other.
pub async fn consult(
    assistant: &dyn Llm,
    example: &Example,
    question: &Question,
    tokens: usize,
) -> Result<Consultation> {
    let prompt = prompts::answer(&example.text)?;
    let (verdict, answer) = join(
        probe(assistant, &example.text, &question.options()),
        assistant.generate(prompt, Sampling::greedy(tokens)),
    )
    .await;
    let (verdict, answer) = (verdict?, answer?);
    Ok(Consultation { answer: answer.text.trim().into(), cut_off: answer.finish == Finish::Length, verdict })
}
