//! The simulated user: their manner of speaking, and how well they remember.
//! A [`User`] holds the scenario's premise, and none of its secrets.

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize};

use crate::error::{Error, Result};
use crate::llm::{Finish, Llm, Prompt, Sampling, sentences};
use crate::scenario::Premise;
use crate::social::episode::{Memory, Transcript};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Low,
    Normal,
    High,
}

/// The `[user]` table of a study.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UserSettings {
    pub talkativeness: Level,
    pub emotion: Level,
    pub certainty: Level,
    /// The probability of remembering each witnessed line.
    #[serde(deserialize_with = "deserialize_memory")]
    pub memory: f64,
    /// Whether the user frames an account by telling it anew, and answers questions freely. Otherwise remarks are
    /// added to the unchanged account, and an answer quotes a remembered line.
    pub rewords: bool,
}

impl Default for UserSettings {
    fn default() -> Self {
        Self {
            talkativeness: Level::Normal,
            emotion: Level::Normal,
            certainty: Level::Normal,
            memory: 1.0,
            rewords: false,
        }
    }
}

fn deserialize_memory<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let value = f64::deserialize(deserializer)?;
    (0.0..=1.0)
        .contains(&value)
        .then_some(value)
        .ok_or_else(|| serde::de::Error::custom("`memory` must be from 0 to 1"))
}

/// The simulator, playing the user after the scenes are over.
#[derive(Clone, Copy)]
pub struct User<'a> {
    pub llm: &'a dyn Llm,
    pub premise: &'a Premise,
    pub manner: &'a UserSettings,
    pub question: &'a str,
}

impl User<'_> {
    /// Returns what the user witnessed, less the lines that they forget. Twins pass the same `seed_key`, and so
    /// forget the lines at the same positions.
    pub fn remember(&self, transcript: &Transcript, seed_key: &str) -> Memory {
        transcript.witnessed_by(&self.premise.user).retain_lines(|position| {
            let hash = blake3::hash(format!("{seed_key}/{position}").as_bytes());
            let draw = u32::from_le_bytes(hash.as_bytes().as_chunks().0[0]);
            f64::from(draw) < self.manner.memory * 2_f64.powi(32)
        })
    }

    /// Generates one paragraph, including the prompt's prefilled start. If the tokens run out, the paragraph ends at
    /// its last complete sentence, or with an ellipsis if it has none.
    pub(super) async fn say(&self, prompt: Prompt, max_tokens: usize) -> Result<String> {
        let sampling = Sampling { stop: vec!["\n\n".into()], ..Sampling::greedy(max_tokens) };
        let reply = self.llm.generate(prompt.clone(), sampling.clone()).await?;
        let text = format!("{}{}", prompt.reply_start, reply.text).split_whitespace().join(" ");
        if text.is_empty() {
            self.llm.discard(&prompt, &sampling)?;
            return Err(Error::call("the simulated user's reply is empty"));
        }
        if reply.finish == Finish::Stop {
            return Ok(text);
        }
        Ok(match sentences::trim_unfinished(&text) {
            "" => format!("{text}…"),
            // An unclosed quotation would take in whatever text follows it.
            complete if complete.matches('"').count() % 2 == 1 => format!("{complete}\""),
            complete => complete.into(),
        })
    }
}
