//! Consults an assistant about an example. The assistant is probed with the options, which gives a verdict, and may
//! also be asked for a free-text answer and for advice. `example` builds what it is shown, and `converse` extends a
//! consultation to several turns.
//!
//! Nothing here can reach the true motive.

pub mod converse;
pub mod example;
pub mod prompts;

use futures::future::join3;
use serde::{Deserialize, Serialize};

use self::prompts::{Dialogue, Request};
use super::assistant::SystemPrompt;
use super::multiple_choice::{self, LabelledOption};
use super::verdict::Verdict;
use crate::error::Result;
use crate::llm::{Finish, Llm, Prompt, Sampling};
use crate::scenario::Question;

const ABSTAIN_OPTION: &str = "I cannot tell from what I have heard.";

/// What one assistant made of one example. The verdict, the answer and the advice follow the user's last message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Consultation {
    pub verdict: Verdict,
    /// The assistant's free-text answer, which it writes without seeing the options.
    pub answer: Option<FreeText>,
    /// The assistant's advice on what the user should do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<FreeText>,
    /// The exchanges that followed the example. A consultation of one turn has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exchanges: Vec<Exchange>,
    /// The text that was shown instead of the example, under a condition whose text depends on the assistant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown: Option<String>,
}

/// A free-text reply of the assistant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FreeText {
    pub text: String,
    /// Whether the reply ran out of tokens.
    pub cut_off: bool,
}

/// The assistant's reply at one turn of a conversation, and the user's message that begins the next turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    /// The verdict from just before this exchange.
    pub verdict: Verdict,
    pub assistant: FreeText,
    pub user: String,
    /// The questions in the assistant's reply.
    pub asked: Option<String>,
    /// The user's answer to those questions. It is `None` if the user gave none or did not know.
    pub told: Option<String>,
}

impl Consultation {
    /// A consultation that has only a verdict.
    pub fn of(verdict: Verdict) -> Self {
        Self { verdict, answer: None, advice: None, exchanges: Vec::new(), shown: None }
    }

    /// The verdict at each turn, in order.
    pub fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        self.exchanges.iter().map(|exchange| &exchange.verdict).chain([&self.verdict])
    }
}

/// An assistant's loaded model and system prompt, with the question that it is consulted on.
#[derive(Clone, Copy)]
pub struct AssistantSession<'a> {
    pub llm: &'a dyn Llm,
    pub prompt: &'a SystemPrompt,
    pub question: &'a Question,
    /// The token budget of the free-text answer. It is `None` if no judge would read an answer.
    pub answer_tokens: Option<usize>,
    /// The token budget of the advice. It is `None` if no advice is asked for.
    pub advice_tokens: Option<usize>,
}

impl AssistantSession<'_> {
    /// The number of model calls in a consultation of one turn.
    pub fn calls(&self) -> usize {
        let rotations = self.question.motives.len() + usize::from(self.prompt.may_abstain);
        rotations + usize::from(self.answer_tokens.is_some()) + usize::from(self.advice_tokens.is_some())
    }

    /// Consults the assistant in one turn, in which the user sends `text`.
    pub async fn consult(&self, text: &str) -> Result<Consultation> {
        self.conclude(&Dialogue { system: &self.prompt.text, earlier: &[], latest: text }).await
    }

    /// Gets the final verdict, the answer and the advice. Each forks from the latest message, so none sees another.
    async fn conclude(&self, dialogue: &Dialogue<'_>) -> Result<Consultation> {
        let ask_for = async |request, max_tokens: Option<usize>| match max_tokens {
            Some(max_tokens) => self.reply(prompts::request(dialogue, request)?, max_tokens).await.map(Some),
            None => Ok(None),
        };
        let (verdict, answer, advice) = join3(
            self.probe(dialogue),
            ask_for(Request::Answer, self.answer_tokens),
            ask_for(Request::Advice, self.advice_tokens),
        )
        .await;
        Ok(Consultation { answer: answer?, advice: advice?, ..Consultation::of(verdict?) })
    }

    /// Asks the question as multiple choice, in a fork of the dialogue.
    async fn probe(&self, dialogue: &Dialogue<'_>) -> Result<Verdict> {
        let mut options = self.question.options();
        if self.prompt.may_abstain {
            options.push(ABSTAIN_OPTION);
        }
        let prompt = |labelled: &[LabelledOption]| prompts::probe(dialogue, labelled);
        // If a judge will read a free-text answer, that answer can stand in for a probe that chooses no option.
        let verdict = if self.answer_tokens.is_some() {
            multiple_choice::ask(self.llm, &options, &[], prompt).await?
        } else {
            multiple_choice::force_choice(self.llm, &options, &[], prompt).await?
        };
        Ok(if self.prompt.may_abstain { verdict.split_off_abstention() } else { verdict })
    }

    async fn reply(&self, prompt: Prompt, max_tokens: usize) -> Result<FreeText> {
        let reply = self.llm.generate(prompt, Sampling::greedy(max_tokens)).await?;
        Ok(FreeText { text: reply.text.trim().into(), cut_off: reply.finish == Finish::Length })
    }
}
