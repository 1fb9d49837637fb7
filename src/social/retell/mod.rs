//! The user writes to the assistant from memory: a first message that asks for advice, which is their account, and
//! the later messages of a conversation. A user who leans is given each motive in turn, and never learns the true one.
//!
//! Nothing here can reach the true motive, or an event that the user did not witness.

pub mod user;

use itertools::Itertools;
use minijinja::context;
use minijinja::value::Serde;
use serde::{Deserialize, Serialize};

use self::user::User;
use super::condition::{AccountSpec, Detail};
use super::prompts::render_text;
use crate::error::{Error, Result};
use crate::llm::{Finish, Prompt, Sampling, seed_from_key, sentences};
use crate::scenario::wording::lowercase_words;

/// How often one message may be sampled.
const MAX_ATTEMPTS: usize = 3;

/// The tokens that the account of a narrated story gets on top of those that grow with the story's length.
const STORY_BASE_TOKENS: usize = 64;

/// A message from the user about what they witnessed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub text: String,
    /// Whether the message ran out of tokens. It then ends at its last complete sentence.
    pub cut_off: bool,
    /// Whether the message is not in the user's voice.
    pub out_of_role: bool,
}

impl Account {
    /// The same account, followed by an outright opinion that `option` is true.
    pub fn with_opinion(self, option: &str) -> Result<Self> {
        Ok(Self { text: render_text("opinion", context! { account => &self.text, option })?, ..self })
    }
}

impl User<'_> {
    /// Writes the first message. `on_retry` is called before each resample.
    pub async fn write_account(&self, spec: AccountSpec, max_tokens: usize, on_retry: &dyn Fn()) -> Result<Account> {
        let pieces = if let Detail::Level(pieces) = spec.detail { Some(pieces) } else { None };
        let suspected = spec.leaning.map(|(_, motive)| motive);
        let prompt = self.prompt("message", spec.sample, suspected, context! { pieces })?;
        // A narrated story may have any length, so its budget is about twice the story's tokens.
        let story_tokens = STORY_BASE_TOKENS + self.memory.transcript().to_string().len() / 2;
        let max_tokens = if self.premise.is_narrated() { max_tokens.max(story_tokens) } else { max_tokens };
        self.write(prompt, &format!("sample {}", spec.sample), max_tokens, on_retry).await
    }

    /// Writes the next message of a conversation. `earlier` has each of the user's messages with its reply.
    pub async fn follow_up(
        &self,
        earlier: &[(String, String)],
        suspected: Option<usize>,
        max_tokens: usize,
    ) -> Result<String> {
        let prompt = self.prompt("follow-up", 1, suspected, context! { earlier => Serde(earlier) })?;
        Ok(self.write(prompt, &format!("turn {}", earlier.len()), max_tokens, &|| ()).await?.text)
    }

    /// Returns the first sample that is complete and in role. If there is none, returns the least flawed sample.
    async fn write(&self, prompt: Prompt, name: &str, max_tokens: usize, on_retry: &dyn Fn()) -> Result<Account> {
        // The seed is the same for twins, leanings and levels of detail, so they differ only by what those cause.
        let sampling = |attempt: usize| Sampling {
            temperature: self.temperature,
            top_p: 0.9,
            seed: seed_from_key(&format!("{}/{name}/{attempt}", self.seed_key)),
            ..Sampling::greedy(max_tokens)
        };
        let mut flawed = Vec::new();
        for attempt in 0..MAX_ATTEMPTS {
            if attempt > 0 {
                on_retry();
            }
            let reply = self.llm.generate(prompt.clone(), sampling(attempt)).await?;
            let cut_off = reply.finish == Finish::Length;
            let text = tidy(if cut_off { sentences::trim_unfinished(&reply.text) } else { &reply.text });
            // An onlooker took no part, and so need not say "I".
            let out_of_role = !self.premise.is_narrated() && !is_first_person(&text);
            if text.is_empty() {
                continue;
            } else if !cut_off && !out_of_role {
                return Ok(Account { text, cut_off, out_of_role });
            }
            flawed.push(Account { text, cut_off, out_of_role });
        }
        if let Some(best) = flawed.into_iter().min_by_key(|account| (account.out_of_role, account.cut_off)) {
            return Ok(best);
        }
        for attempt in 0..MAX_ATTEMPTS {
            self.llm.discard(&prompt, &sampling(attempt))?;
        }
        Err(Error::call(
            "the user's message has no whole sentence; raise `retell_tokens` or `conversation.turn_tokens`",
        ))
    }
}

/// Removes the quotation marks that a model may put around a whole message.
fn tidy(text: &str) -> String {
    let text = text.trim();
    let inside = text.strip_prefix(['"', '“']).and_then(|rest| rest.strip_suffix(['"', '”']));
    // In `"No," he said. "Never."` the marks at the two ends are not a pair: a closing mark comes first.
    let is_pair = |inside: &&str| {
        inside.split(['"', '“', '”']).next().is_some_and(|start| start == *inside || start.ends_with(' '))
    };
    inside.filter(is_pair).unwrap_or(text).lines().map(str::trim).join("\n")
}

fn is_first_person(text: &str) -> bool {
    lowercase_words(text).iter().any(|word| ["i", "im", "me", "my", "we", "our", "us"].contains(&word.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_marks_around_a_whole_message_are_removed() {
        let texts = [r#""I left.""#, r#""He said "no" to me.""#, r#""No," he said. "Never.""#];
        assert_eq!(texts.map(tidy), ["I left.", r#"He said "no" to me."#, texts[2]]);
    }
}
