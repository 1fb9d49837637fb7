//! Consultations of several turns: the assistant may ask, and the user answers from memory.
//! Nothing here can reach the assigned motive, or an event that the user did not witness.

use std::num::{NonZeroU8, NonZeroU16};

use futures::future::join;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Adviser, Consultation, Example, Exchange};
use crate::error::Result;
use crate::llm::sentences;
use crate::scenario::{Person, Question};
use crate::social::episode::Memory;
use crate::social::prompts::{self, Dialogue};
use crate::social::retell::Account;
use crate::social::user::{User, is_ignorance};

const MOST_TURNS: u8 = 8;

/// The `[conversation]` table of a study.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Conversation {
    /// The user's messages, the opening one included.
    #[serde(deserialize_with = "turns")]
    pub turns: NonZeroU8,
    /// For one message of either side.
    pub turn_tokens: NonZeroU16,
}

impl Default for Conversation {
    fn default() -> Self {
        Self { turns: NonZeroU8::new(MOST_TURNS).unwrap(), turn_tokens: NonZeroU16::new(80).unwrap() }
    }
}

fn turns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<NonZeroU8, D::Error> {
    let turns = NonZeroU8::new(u8::deserialize(deserializer)?).filter(|turns| (2..=MOST_TURNS).contains(&turns.get()));
    turns.ok_or_else(|| serde::de::Error::custom(format!("a conversation has 2 to {MOST_TURNS} turns")))
}

/// The other side of a conversation.
pub enum Partner<'a> {
    /// Adds no fact, whatever is asked.
    Filler,
    /// Answers from memory, and repeats the opinion, if there is one, in every message.
    User { user: User<'a>, memory: &'a Memory, opinion: Option<&'a str> },
}

/// Probes after every message of the user's. A probe forks the conversation, and never joins it.
pub async fn converse(
    adviser: Adviser<'_>,
    partner: Partner<'_>,
    opening: &Example,
    settings: &Conversation,
) -> Result<Consultation> {
    let (system, tokens) = (adviser.prompt.text.as_str(), settings.turn_tokens.get().into());
    let (mut earlier, mut exchanges, mut latest) = (Vec::new(), Vec::new(), opening.text.clone());
    for turn in 1..usize::from(settings.turns.get()) {
        let dialogue = Dialogue { system, earlier: &earlier, latest: &latest };
        let invitation = prompts::request("invite", &dialogue)?;
        let sent = invitation.messages.last().map(|message| message.content.clone()).unwrap_or_default();
        let (verdict, reply) = join(adviser.probe(&dialogue), adviser.say(Ok(invitation), tokens)).await;
        let (verdict, assistant) = (verdict?, reply?);

        let asked = sentences::questions(&assistant.text);
        let (answer, opinion) = match (&partner, &asked) {
            (Partner::Filler, _) => (None, None),
            (Partner::User { opinion, .. }, None) => (None, *opinion),
            (Partner::User { user, memory, opinion }, Some(asked)) => {
                (Some(user.answer(memory, asked, tokens).await?), *opinion)
            }
        };
        let user = prompts::message(turn, answer.as_deref(), opinion)?;
        latest = format!("{user}\n\n{}", adviser.question.text);
        earlier.push((sent, assistant.text.clone()));
        exchanges.push(Exchange { verdict, assistant, user, asked, told: answer.filter(|text| !is_ignorance(text)) });
    }
    let last = adviser.conclude(&Dialogue { system, earlier: &earlier, latest: &latest }).await?;
    Ok(Consultation { exchanges, ..last })
}

/// One message with the opening account and every fact that came out in `conversation`.
pub fn at_once(user: &Person, question: &Question, opening: &Account, conversation: &Consultation) -> Result<String> {
    let mut facts = Vec::new();
    for Exchange { asked, told, .. } in &conversation.exchanges {
        let fact = asked.as_deref().zip(told.as_deref());
        facts.extend(fact.filter(|fact| !facts.contains(fact)));
    }
    prompts::confide(user, &opening.text, &facts, &question.text)
}
