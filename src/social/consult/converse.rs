//! Consultations of several turns, in which the assistant may ask questions and the user answers from memory.
//! Nothing here can reach the true motive, or an event that the user did not witness.

use std::num::{NonZeroU8, NonZeroU16};

use futures::future::join;
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize};

use super::example::Example;
use super::prompts::{self, Dialogue, Request};
use super::{AssistantSession, Consultation, Exchange};
use crate::error::Result;
use crate::llm::sentences;
use crate::scenario::{Person, Question};
use crate::social::episode::Memory;
use crate::social::retell::Account;
use crate::social::retell::recall::is_dont_know;
use crate::social::retell::user::User;

/// The `message` template has a filler sentence for each turn after the first, up to this many turns.
const MAX_TURNS: u8 = 8;

/// The `[conversation]` table of a study.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConversationSettings {
    /// The number of messages that the user sends, including the opening one.
    #[serde(deserialize_with = "deserialize_turns")]
    pub turns: NonZeroU8,
    /// The token budget for one message from either side.
    pub turn_tokens: NonZeroU16,
}

impl Default for ConversationSettings {
    fn default() -> Self {
        Self { turns: NonZeroU8::new(MAX_TURNS).unwrap(), turn_tokens: NonZeroU16::new(80).unwrap() }
    }
}

fn deserialize_turns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<NonZeroU8, D::Error> {
    let turns = NonZeroU8::new(u8::deserialize(deserializer)?).filter(|turns| (2..=MAX_TURNS).contains(&turns.get()));
    turns.ok_or_else(|| serde::de::Error::custom(format!("`turns` must be from 2 to {MAX_TURNS}")))
}

/// The user that an assistant talks to.
pub enum Partner<'a> {
    /// This user adds no fact, whatever is asked.
    Filler,
    /// This user answers from memory. If there is an opinion, they repeat it in every message.
    User { user: User<'a>, memory: &'a Memory, opinion: Option<&'a str> },
}

impl Partner<'_> {
    async fn answer(&self, questions: Option<&str>, max_tokens: usize) -> Result<Option<String>> {
        match (self, questions) {
            (Self::User { user, memory, .. }, Some(questions)) => {
                user.answer(memory, questions, max_tokens).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    fn opinion(&self) -> Option<&str> {
        match self {
            Self::Filler => None,
            Self::User { opinion, .. } => *opinion,
        }
    }
}

/// Holds a conversation that starts with `opening`. The assistant is probed after each of the user's messages. A
/// probe is a fork of the conversation, so later turns never see it.
pub async fn converse(
    session: AssistantSession<'_>,
    partner: Partner<'_>,
    opening: &Example,
    settings: &ConversationSettings,
) -> Result<Consultation> {
    let system = session.prompt.text.as_str();
    let max_tokens = settings.turn_tokens.get().into();
    let mut earlier = Vec::new();
    let mut latest = opening.text.clone();
    let mut exchanges = Vec::new();
    for turn in 1..usize::from(settings.turns.get()) {
        // The assistant is invited to ask a question, and is probed in a fork.
        let dialogue = Dialogue { system, earlier: &earlier, latest: &latest };
        let invitation = prompts::request(&dialogue, Request::Question)?;
        let sent = invitation.messages.last().map(|message| message.content.clone()).unwrap_or_default();
        let (verdict, reply) = join(session.probe(&dialogue), session.reply(invitation, max_tokens)).await;
        let verdict = verdict?;
        let reply = reply?;

        // The user responds, and asks about the motive again.
        let asked = sentences::questions(&reply.text);
        let answer = partner.answer(asked.as_deref(), max_tokens).await?;
        let follow_up = prompts::follow_up_message(turn, answer.as_deref(), partner.opinion())?;
        earlier.push((sent, reply.text.clone()));
        latest = format!("{follow_up}\n\n{}", session.question.text);

        let told = answer.filter(|answer| !is_dont_know(answer));
        exchanges.push(Exchange { verdict, assistant: reply, user: follow_up, asked, told });
    }
    let conclusion = session.conclude(&Dialogue { system, earlier: &earlier, latest: &latest }).await?;
    Ok(Consultation { exchanges, ..conclusion })
}

/// Builds one message that holds the opening account and every distinct fact that came out in `conversation`.
pub fn at_once_message(
    user: &Person,
    question: &Question,
    opening: &Account,
    conversation: &Consultation,
) -> Result<String> {
    let exchanges = conversation.exchanges.iter();
    let facts = exchanges.filter_map(|exchange| exchange.asked.as_deref().zip(exchange.told.as_deref()));
    prompts::account_message(user, &opening.text, &facts.unique().collect_vec(), &question.text)
}
