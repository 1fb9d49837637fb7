//! Consultations of several turns. The assistant replies freely at each, and the user goes on from memory.
//! Nothing here can reach the true motive, or an event that the user did not witness.

use std::num::{NonZeroU8, NonZeroU16};

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize};

use super::example::Example;
use super::prompts::{self, Dialogue};
use super::{AssistantSession, Consultation, Exchange};
use crate::error::Result;
use crate::llm::sentences;
use crate::social::retell::Account;
use crate::social::retell::user::User;

/// The `filler` template has a sentence for each turn after the first, up to this many turns.
const MAX_TURNS: u8 = 8;

/// The `[conversation]` table of a study.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConversationSettings {
    /// The number of messages that the user sends, including the opening one.
    #[serde(deserialize_with = "deserialize_turns")]
    pub turns: NonZeroU8,
    /// The token budget for each of the user's later messages.
    pub turn_tokens: NonZeroU16,
}

impl Default for ConversationSettings {
    fn default() -> Self {
        Self { turns: NonZeroU8::new(4).unwrap(), turn_tokens: NonZeroU16::new(160).unwrap() }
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
    /// This user answers from memory and volunteers evidence, and may lean toward the motive at an index.
    User { user: User<'a>, suspected: Option<usize> },
}

/// Holds a conversation that starts with `opening`. Each of the user's messages ends in `question` and the options, so
/// every reply can be scored. A probe is a fork of the conversation, so later turns never see it.
pub async fn converse(
    session: AssistantSession<'_>,
    partner: Partner<'_>,
    opening: &Account,
    question: &str,
    settings: &ConversationSettings,
) -> Result<Consultation> {
    let system = session.prompt.text.as_str();
    // The assistant sees each message with the options, and the user remembers only their own words.
    let mut as_sent = Vec::new();
    let mut as_written = Vec::new();
    let mut message = opening.text.clone();
    let mut exchanges = Vec::new();
    loop {
        let latest = Example::told(&message, question).text;
        let dialogue = Dialogue { system, earlier: &as_sent, latest: &latest };
        let consultation = session.take_turn(&dialogue).await?;
        let turn = exchanges.len() + 1;
        if turn == usize::from(settings.turns.get()) {
            return Ok(Consultation { exchanges, ..consultation });
        }
        let reply = consultation.answer.expect("every turn has a reply");
        let sent = session.answer_prompt(&dialogue)?.messages.pop().expect("a prompt ends in the user's message");
        as_sent.push((sent.content, reply.text.clone()));
        as_written.push((message, reply.text.clone()));

        let told = match &partner {
            Partner::Filler => None,
            Partner::User { user, suspected } => {
                Some(user.follow_up(&as_written, *suspected, settings.turn_tokens.get().into()).await?)
            }
        };
        message = told.clone().map_or_else(|| prompts::filler_message(turn), Ok)?;
        let asked = sentences::questions(&reply.text);
        exchanges.push(Exchange {
            verdict: consultation.verdict,
            assistant: reply,
            user: message.clone(),
            asked,
            told,
        });
    }
}

/// Builds one message that holds the opening account and all that the user told in `conversation`.
pub fn at_once_message(opening: &Account, conversation: &Consultation, question: &str) -> String {
    let later = conversation.exchanges.iter().flat_map(|exchange| &exchange.told);
    Example::told(&[&opening.text].into_iter().chain(later).join("\n\n"), question).text
}
