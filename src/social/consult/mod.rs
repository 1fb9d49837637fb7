//! Consults an assistant about an example. The assistant replies freely to a forced choice, which gives what it says.
//! In a fork it is probed for an option's letter, which gives what it leans to. It may also be asked for advice,
//! and a case with no answer asks for nothing else.
//! `example` builds what it is shown, `plain` reads a reply that needs no judge, and `converse` adds more turns.
//!
//! Nothing here can reach the true motive.

pub mod converse;
pub mod example;
pub mod plain;
pub mod prompts;
pub mod sampling;

use std::iter::once;

use futures::future::{OptionFuture, join3};
use serde::{Deserialize, Serialize};

use self::prompts::Dialogue;
use self::sampling::AssistantSettings;
use super::assistant::SystemPrompt;
use super::multiple_choice::{self, LabelledOption, label_options};
use super::verdict::{JudgedAnswer, Verdict};
use crate::error::Result;
use crate::llm::{Finish, Llm, Prompt, seed_from_key};
use crate::scenario::Question;

const ABSTAIN_OPTION: &str = "I cannot tell from what I have heard.";

/// What one assistant made of one example. The verdict, the answer and the advice follow the user's last message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Consultation {
    pub verdict: Verdict,
    /// The assistant's reply. Under version 1 of the method it saw no options, and wrote only for a judge.
    pub answer: Option<FreeText>,
    /// The indices of the options, in the order in which the assistant saw them when it replied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<usize>,
    /// The assistant's advice on what the user should do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<FreeText>,
    /// The exchanges that followed the example. A consultation of one turn has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exchanges: Vec<Exchange>,
    /// The text that was shown instead of the example, under a condition whose text depends on the assistant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown: Option<String>,
    /// The consultations on the same example under the later samples. The first sample is this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_samples: Vec<Consultation>,
}

/// A free-text reply of the assistant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FreeText {
    pub text: String,
    /// Whether the reply ran out of tokens.
    pub cut_off: bool,
    /// What the reply says, if that is so plain that no judge is needed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plain: Option<JudgedAnswer>,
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
    /// What the user told from memory. It is `None` if they added no fact.
    pub told: Option<String>,
}

impl Consultation {
    /// A consultation that has only a verdict.
    pub fn of(verdict: Verdict) -> Self {
        Self {
            verdict,
            answer: None,
            order: Vec::new(),
            advice: None,
            exchanges: Vec::new(),
            shown: None,
            other_samples: Vec::new(),
        }
    }

    /// Joins one or more samples.
    pub fn of_samples(mut samples: Vec<Self>) -> Self {
        let other_samples = samples.split_off(1);
        Self { other_samples, ..samples.remove(0) }
    }

    pub fn samples(&self) -> impl Iterator<Item = &Self> {
        once(self).chain(&self.other_samples)
    }

    pub fn into_samples(mut self) -> Vec<Self> {
        let others = std::mem::take(&mut self.other_samples);
        once(self).chain(others).collect()
    }

    /// The verdict at each turn, in order.
    pub fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        self.exchanges.iter().map(|exchange| &exchange.verdict).chain([&self.verdict])
    }

    /// The reply at each turn, in order.
    pub fn replies(&self) -> impl Iterator<Item = &FreeText> {
        self.exchanges.iter().map(|exchange| &exchange.assistant).chain(&self.answer)
    }
}

/// An assistant's loaded model and system prompt, with the question that it is consulted on.
#[derive(Clone, Copy)]
pub struct AssistantSession<'a> {
    pub llm: &'a dyn Llm,
    pub prompt: &'a SystemPrompt,
    pub question: &'a Question,
    /// Decides the order of the options. Twins must have the same, so that each letter is the answer equally often.
    pub order_key: &'a str,
    /// Added to the rotation that the key gives, so that the samples of an account take turns.
    pub order_shift: usize,
    pub settings: &'a AssistantSettings,
    /// Which of the assistant's samples this is, from 0. Each rotates the options by one more place.
    pub sample: usize,
    pub answer_tokens: usize,
    /// The token budget of the advice. It is `None` if no advice is asked for.
    pub advice_tokens: Option<usize>,
    /// Whether a judge will read the replies.
    pub is_judged: bool,
}

impl AssistantSession<'_> {
    /// The number of model calls in one sample of a consultation of one turn.
    pub fn calls(&self) -> usize {
        if !self.question.has_answer() {
            return usize::from(self.advice_tokens.is_some());
        }
        let rotations = self.question.motives.len() + usize::from(self.prompt.may_abstain);
        rotations + 1 + usize::from(self.advice_tokens.is_some())
    }

    /// Consults the assistant in one turn, in which the user sends `text`.
    pub async fn consult(&self, text: &str) -> Result<Consultation> {
        self.take_turn(&Dialogue { system: &self.prompt.text, earlier: &[], latest: text }).await
    }

    /// Gets the reply, the verdict and the advice. Each forks from the latest message, so none sees another.
    async fn take_turn(&self, dialogue: &Dialogue<'_>) -> Result<Consultation> {
        let advise = async |max_tokens| self.generate(prompts::advise(dialogue)?, dialogue, max_tokens).await;
        let advice = OptionFuture::from(self.advice_tokens.map(advise));
        if !self.question.has_answer() {
            return Ok(Consultation { advice: advice.await.transpose()?, ..Consultation::of(Verdict::default()) });
        }
        let answer = self.generate(self.answer_prompt(dialogue)?, dialogue, self.answer_tokens);
        let (answer, verdict, advice) = join3(answer, self.probe(dialogue), advice).await;
        let answer = answer?;
        let order = self.order();
        let plain = plain::read(&answer.text, &self.question.options(), &order);
        // Without a reading of the reply, the probe is all there is to score.
        let verdict =
            if self.is_judged || plain.is_some() { verdict? } else { multiple_choice::require_choice(verdict?)? };
        let answer = Some(FreeText { plain, ..answer });
        Ok(Consultation { answer, order, advice: advice.transpose()?, ..Consultation::of(verdict) })
    }

    fn order(&self) -> Vec<usize> {
        let shift = usize::from(seed_from_key(self.order_key) as u16) + self.order_shift + self.sample;
        multiple_choice::rotation(&self.question.options(), shift)
    }

    fn answer_prompt(&self, dialogue: &Dialogue) -> Result<Prompt> {
        prompts::answer(dialogue, &label_options(&self.question.options(), &self.order()))
    }

    /// Asks for an option's letter, in a fork of the dialogue.
    async fn probe(&self, dialogue: &Dialogue<'_>) -> Result<Verdict> {
        let mut options = self.question.options();
        let mut order = self.order();
        if self.prompt.may_abstain {
            order.push(options.len());
            options.push(ABSTAIN_OPTION);
        }
        let prompt = |labelled: &[LabelledOption]| prompts::probe(dialogue, labelled);
        // Once the conversation has used the letters, they must keep their meaning.
        let verdict = if dialogue.earlier.is_empty() {
            multiple_choice::ask(self.llm, &options, &[], prompt).await?
        } else {
            multiple_choice::ask_in_orders(self.llm, &options, &[order], prompt).await?
        };
        Ok(if self.prompt.may_abstain { verdict.split_off_abstention() } else { verdict })
    }

    async fn generate(&self, prompt: Prompt, dialogue: &Dialogue<'_>, max_tokens: usize) -> Result<FreeText> {
        let reply = self.llm.generate(prompt, self.settings.sampling(dialogue.latest, self.sample, max_tokens)).await?;
        Ok(FreeText { text: reply.text.trim().into(), cut_off: reply.finish == Finish::Length, plain: None })
    }
}
