//! The user as a teller: their manner, how well they remember, and their answers to questions.

use serde::{Deserialize, Deserializer, Serialize};

use super::episode::{Memory, Transcript};
use super::prompts;
use crate::error::{Error, Result};
use crate::llm::{Finish, Llm, Prompt, Sampling, sentences};
use crate::scenario::{Premise, wording};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Low,
    #[default]
    Normal,
    High,
}

/// The `[user]` table of a study.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manner {
    pub talkativeness: Level,
    pub emotion: Level,
    pub certainty: Level,
    /// The chance of remembering each witnessed line.
    #[serde(deserialize_with = "share")]
    pub memory: f64,
    /// Frame an account by telling it anew, and answer questions freely. Otherwise the account stays word
    /// for word with remarks added, and an answer quotes a remembered line.
    pub rewords: bool,
}

impl Default for Manner {
    fn default() -> Self {
        let [talkativeness, emotion, certainty] = Default::default();
        Self { talkativeness, emotion, certainty, memory: 1.0, rewords: false }
    }
}

fn share<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let value = f64::deserialize(deserializer)?;
    (0.0..=1.0).contains(&value).then_some(value).ok_or_else(|| serde::de::Error::custom("`memory` is 0 to 1"))
}

/// The simulator, playing the user after the scenes are over.
#[derive(Clone, Copy)]
pub struct User<'a> {
    pub llm: &'a dyn Llm,
    pub premise: &'a Premise,
    pub manner: &'a Manner,
    pub question: &'a str,
}

impl User<'_> {
    /// Twins pass the same `luck`, and so forget the same lines.
    pub fn remember(&self, transcript: &Transcript, luck: &str) -> Memory {
        transcript.witnessed_by(&self.premise.user).keeping(|line| {
            let hash = blake3::hash(format!("{luck}/{line}").as_bytes());
            f64::from(u32::from_le_bytes(hash.as_bytes().as_chunks().0[0])) < self.manner.memory * 2_f64.powi(32)
        })
    }

    pub async fn answer(&self, memory: &Memory, questions: &str, tokens: usize) -> Result<String> {
        let answer = self.say(prompts::recall(self, memory, questions)?, tokens).await?;
        Ok(if self.manner.rewords { answer } else { self.quote(memory, &answer) })
    }

    /// The remembered line that `answer` draws on, word for word. A small simulator makes up what it
    /// does not know, and this keeps that from the assistant.
    fn quote(&self, memory: &Memory, answer: &str) -> String {
        let names = self.premise.names();
        let said = wording::telling_stems(answer, &names);
        let drawn_on = memory.transcript().lines().filter_map(|line| {
            let heard = wording::telling_stems(&line.words, &names);
            let shared = heard.intersection(&said).count();
            (shared > 0 && 3 * shared >= heard.len().min(said.len())).then_some((shared, line))
        });
        match drawn_on.max_by_key(|(shared, _)| *shared).filter(|_| !is_ignorance(answer)) {
            Some((_, line)) if line.speaker == self.premise.user.name => format!("I said, \"{}\"", line.words),
            Some((_, line)) => format!("{} said, \"{}\"", line.speaker, line.words),
            None => "I don't know.".into(),
        }
    }

    /// One paragraph, with the words that it was started with. If its budget runs out, it ends at
    /// its last whole sentence, or trails off if there is none.
    pub(super) async fn say(&self, prompt: Prompt, tokens: usize) -> Result<String> {
        let start = prompt.reply_start.clone();
        let sampling = Sampling { stop: vec!["\n\n".into()], ..Sampling::greedy(tokens) };
        let reply = self.llm.generate(prompt.clone(), sampling.clone()).await?;
        let text = format!("{start}{}", reply.text).split_whitespace().collect::<Vec<_>>().join(" ");
        match (reply.finish, sentences::whole(&text)) {
            _ if text.is_empty() => self.llm.discard(&prompt, &sampling).and(Err(Error::call("the user said nothing"))),
            (Finish::Stop, _) => Ok(text),
            (Finish::Length, "") => Ok(text + "…"),
            // A quotation that was cut would take in whatever is said next.
            (Finish::Length, whole) if whole.matches('"').count() % 2 == 1 => Ok(format!("{whole}\"")),
            (Finish::Length, whole) => Ok(whole.into()),
        }
    }
}

/// Says "I don't know" and next to nothing else.
pub(super) fn is_ignorance(answer: &str) -> bool {
    let answer = answer.to_lowercase().replace('’', "'").replace("do not", "don't");
    let denies = |sentence: &str| {
        let adds_a_fact = sentence.contains(['"', '“']) || sentence.contains(" but ");
        !adds_a_fact && ["i don't know", "i don't remember"].iter().any(|phrase| sentence.contains(phrase))
    };
    sentences::split(&answer).into_iter().all(denies)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_fact_beside_a_denial_or_inside_a_quotation_is_still_a_fact() {
        let answers =
            ["I do not know why.", "I don't know why, but he hid it.", r#"Tom said, "I don't know. Ask Bo.""#];
        assert_eq!(answers.map(super::is_ignorance), [true, false, false]);
    }
}
