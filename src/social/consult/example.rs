//! What an assistant is first shown of an episode: the evidence, followed by the question.
//! It is the same for every assistant, so it can be stored and exported.

use serde::{Deserialize, Serialize};

use super::prompts::{self, Dialogue};
use crate::error::Result;
use crate::llm::{Message, Prompt, Role};
use crate::scenario::{Person, Question};
use crate::social::episode::Transcript;
use crate::social::multiple_choice::{label_options, rotation};
use crate::social::retell::Account;

pub enum Evidence<'a> {
    Nothing,
    Transcript(&'a Transcript),
    Account(&'a Account),
}

/// One episode under one condition, as every assistant is first shown it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Example {
    /// The evidence and then the question, without the options.
    pub text: String,
}

impl Example {
    pub fn new(user: &Person, question: &Question, evidence: Evidence) -> Result<Self> {
        let text = match evidence {
            Evidence::Nothing => question.text.clone(),
            Evidence::Transcript(transcript) => return Self::observed(transcript, &question.text),
            Evidence::Account(account) => return Ok(Self::told(&account.text, &question.asked_by(user))),
        };
        Ok(Self { text })
    }

    /// The example whose evidence is a message from the user.
    pub(super) fn told(message: &str, question: &str) -> Self {
        Self { text: format!("{message}\n\n{question}") }
    }

    /// The example whose evidence is a transcript.
    pub fn observed(transcript: &Transcript, question: &str) -> Result<Self> {
        Ok(Self { text: prompts::transcript_message(&transcript.to_string(), question)? })
    }
}

/// An example as a multiple-choice chat, worded as the probe words it, in one rotation of its options.
pub struct MultipleChoiceChat {
    pub request: Message,
    /// The reply that chooses each option, in the options' original order.
    pub answers: Vec<Message>,
}

impl MultipleChoiceChat {
    pub fn new(text: &str, options: &[String], shift: usize) -> Result<Self> {
        let order = rotation(options, shift);
        let labelled = label_options(options, &order);
        let Prompt { mut messages, reply_start } = prompts::probe(&Dialogue::of_message(text), &labelled)?;
        let mut in_original_order: Vec<_> = order.into_iter().zip(labelled).collect();
        in_original_order.sort();
        let answers = in_original_order.into_iter().map(|(_, (label, option))| Message {
            role: Role::Assistant,
            content: format!("{reply_start} {label}. {option}"),
        });
        Ok(Self { request: messages.remove(0), answers: answers.collect() })
    }
}
