//! The simulated user: their manner of speaking, and how well they remember.
//! A [`User`] holds the scenario's premise and question, and none of its secrets.

use std::num::NonZeroU8;

use minijinja::value::Serde;
use minijinja::{Value, context};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};

use crate::error::Result;
use crate::llm::{Llm, Prompt, seed_from_key};
use crate::scenario::{Premise, Question};
use crate::social::episode::{Memory, Transcript};
use crate::social::prompts::render_prompt;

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
    /// The number of first messages for each leaning and level of detail.
    pub samples: NonZeroU8,
    #[serde(skip_serializing, deserialize_with = "refuse_rewords")]
    rewords: (),
}

impl Default for UserSettings {
    fn default() -> Self {
        Self {
            talkativeness: Level::Normal,
            emotion: Level::Normal,
            certainty: Level::Normal,
            memory: 1.0,
            samples: NonZeroU8::MIN,
            rewords: (),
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

fn refuse_rewords<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(), D::Error> {
    IgnoredAny::deserialize(deserializer)?;
    Err(serde::de::Error::custom("`rewords` is gone, as the user now writes every message freely: delete this key"))
}

impl UserSettings {
    /// Returns what the user witnessed, less the lines that they forget. Twins pass the same `seed_key`, and so
    /// forget the lines at the same positions.
    pub fn remember(&self, premise: &Premise, transcript: &Transcript, seed_key: &str) -> Memory {
        transcript.witnessed_by(&premise.user).retain_lines(|position| {
            let draw = seed_from_key(&format!("{seed_key}/{position}")) as u32;
            f64::from(draw) < self.memory * 2_f64.powi(32)
        })
    }
}

/// The simulator, playing the user after the scenes are over.
pub struct User<'a> {
    pub llm: &'a dyn Llm,
    pub premise: &'a Premise,
    pub question: &'a Question,
    pub memory: Memory,
    pub manner: &'a UserSettings,
    pub temperature: f32,
    /// Decides the user's style and random numbers. Twins must have the same.
    pub seed_key: &'a str,
}

impl User<'_> {
    /// Fills in one of the user's templates. Each `sample` has a style of its own. `suspected` is the index of the
    /// motive that the user leans toward.
    pub(super) fn prompt(&self, template: &str, sample: u8, suspected: Option<usize>, more: Value) -> Result<Prompt> {
        let Premise { user, target, .. } = self.premise;
        let variables = context! {
            is_onlooker => self.premise.is_narrated(),
            user => Serde(user),
            target => Serde(target),
            wants => user.wants.as_deref(),
            memory => self.memory.transcript().to_string(),
            question => self.question.first_person.as_ref().unwrap_or(&self.question.text),
            manner => Serde(self.manner),
            draw => u32::from(seed_from_key(self.seed_key) as u16) + u32::from(sample),
            suspicion => suspected.map(|motive| self.question.motives[motive].option.as_str()),
            ..more
        };
        render_prompt(template, variables)
    }
}
