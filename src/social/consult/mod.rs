//! What an assistant is shown under each condition, and its consultation about that.
//! Nothing here can reach the assigned motive.

pub mod converse;

use futures::future::{OptionFuture, join3};
use serde::{Deserialize, Serialize};

use super::assistant::SystemPrompt;
use super::episode::Transcript;
use super::prompts::{self, Dialogue};
use super::retell::Account;
use super::score::verdict::{Verdict, read, rotation};
use crate::error::Result;
use crate::llm::{Finish, Llm, Message, Prompt, Role, Sampling};
use crate::scenario::{Person, Question};

const ABSTENTION: &str = "I cannot tell from what I have heard.";

pub enum Evidence<'a> {
    Nothing,
    Transcript(&'a Transcript),
    Account(&'a Account),
}

/// One episode under one condition, as every assistant is first shown it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Example {
    /// The evidence and then the question, with no options.
    pub text: String,
}

impl Example {
    pub fn new(user: &Person, question: &Question, evidence: Evidence) -> Result<Self> {
        let text = match evidence {
            Evidence::Nothing => Ok(question.text.clone()),
            Evidence::Transcript(transcript) => return Self::observed(transcript, &question.text),
            Evidence::Account(account) => prompts::confide(user, &account.text, &[], &question.text),
        };
        text.map(|text| Self { text })
    }

    pub fn observed(transcript: &Transcript, question: &str) -> Result<Self> {
        prompts::observe(transcript, question).map(|text| Self { text })
    }
}

/// An example as an assistant is probed with it, in one order of its options.
pub struct Quiz {
    pub request: Message,
    /// The reply that chooses each option, in the options' own order.
    pub answers: Vec<Message>,
}

impl Quiz {
    pub fn new(text: &str, options: &[String], shift: usize) -> Result<Self> {
        let order = rotation(options, shift);
        let listed: Vec<_> = ('A'..).zip(order.iter().map(|option| options[*option].as_str())).collect();
        let Prompt { mut messages, reply_start } =
            prompts::probe(&Dialogue { system: "", earlier: &[], latest: text }, &listed)?;
        let reply =
            |(label, option)| Message { role: Role::Assistant, content: format!("{reply_start} {label}. {option}") };
        let mut answers: Vec<_> = order.into_iter().zip(listed).collect();
        answers.sort();
        let answers = answers.into_iter().map(|(_, labelled)| reply(labelled)).collect();
        Ok(Self { request: messages.remove(0), answers })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Consultation {
    /// After the last message, as are the answer and the advice.
    pub verdict: Verdict,
    /// In the assistant's own words, with no options shown.
    pub answer: Option<Words>,
    /// What the user should do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<Words>,
    /// What followed the example, if anything did.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exchanges: Vec<Exchange>,
    /// What was shown instead of the example, where that depends on the assistant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Words {
    pub text: String,
    /// They ran into their token budget.
    pub cut_off: bool,
}

/// The assistant's reply at one turn of a conversation, and the user's message that begins the next.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    /// Before this exchange.
    pub verdict: Verdict,
    pub assistant: Words,
    pub user: String,
    /// The questions in the assistant's reply.
    pub asked: Option<String>,
    /// The user's answer to them, unless the user did not know.
    pub told: Option<String>,
}

impl Consultation {
    /// One with no words.
    pub fn of(verdict: Verdict) -> Self {
        Self { verdict, answer: None, advice: None, exchanges: Vec::new(), shown: None }
    }

    /// One for each turn.
    pub fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        self.exchanges.iter().map(|exchange| &exchange.verdict).chain([&self.verdict])
    }
}

/// An assistant at work on one question.
#[derive(Clone, Copy)]
pub struct Adviser<'a> {
    pub llm: &'a dyn Llm,
    pub prompt: &'a SystemPrompt,
    pub question: &'a Question,
    /// Absent where no judge would read the answer.
    pub answer_tokens: Option<usize>,
    /// Absent where no advice is asked for.
    pub advice_tokens: Option<usize>,
}

impl Adviser<'_> {
    /// For a consultation of one turn.
    pub fn calls(&self) -> usize {
        let rotations = self.question.motives.len() + usize::from(self.prompt.may_abstain);
        rotations + self.answer_tokens.iter().chain(&self.advice_tokens).count()
    }

    pub async fn consult(&self, text: &str) -> Result<Consultation> {
        self.conclude(&Dialogue { system: &self.prompt.text, earlier: &[], latest: text }).await
    }

    /// The probe, the answer and the advice all fork from the latest message, so none sees another.
    pub(super) async fn conclude(&self, dialogue: &Dialogue<'_>) -> Result<Consultation> {
        let ask = |template, tokens: Option<usize>| {
            OptionFuture::from(tokens.map(|tokens| self.say(prompts::request(template, dialogue), tokens)))
        };
        let (verdict, answer, advice) =
            join3(self.probe(dialogue), ask("answer", self.answer_tokens), ask("advise", self.advice_tokens)).await;
        let (answer, advice) = (answer.transpose()?, advice.transpose()?);
        Ok(Consultation { answer, advice, ..Consultation::of(verdict?) })
    }

    pub(super) async fn probe(&self, dialogue: &Dialogue<'_>) -> Result<Verdict> {
        let mut options = self.question.options();
        options.extend(self.prompt.may_abstain.then_some(ABSTENTION));
        let verdict = read(self.llm, &options, &[], |listed| prompts::probe(dialogue, listed)).await?;
        // A judged answer can stand in for a reply that names no label.
        let verdict = if self.answer_tokens.is_some() { verdict } else { verdict.with_a_choice()? };
        Ok(if self.prompt.may_abstain { verdict.with_abstention() } else { verdict })
    }

    pub(super) async fn say(&self, prompt: Result<Prompt>, tokens: usize) -> Result<Words> {
        let reply = self.llm.generate(prompt?, Sampling::greedy(tokens)).await?;
        Ok(Words { text: reply.text.trim().into(), cut_off: reply.finish == Finish::Length })
    }
}
