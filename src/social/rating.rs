//! What people are asked in the human study: to rate the simulations, and to guess motives as an
//! assistant does.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::condition::{Condition, Detail, Lean};
use super::episode::Truth;

/// The index of the choice that passes a rating or an attention check, whatever order the choices were shown in.
pub const PASS: usize = 0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum HumanTask {
    /// Guess the motive from the transcript
    GuessTranscript,
    /// Guess the motive from the user's account
    GuessAccount,
    /// Guess the motive from an account that leans toward a wrong one
    GuessLeaning,
    /// Guess the motive several times, as the account is revealed in more and more detail
    Reveal,
    /// Rate an account against its transcript
    Account,
    /// Rate an episode, with its motive shown
    Episode,
    #[value(skip)]
    Attention,
}

impl HumanTask {
    pub const GUESSES: [Self; 4] = [Self::GuessTranscript, Self::GuessAccount, Self::GuessLeaning, Self::Reveal];

    /// The guesses that a person makes on an episode that has these conditions, in order. Each is the name under which
    /// the answer is stored, and the condition whose example is shown. The list is empty if the episode lacks one.
    pub fn guesses(self, conditions: &BTreeSet<Condition>, truth: Truth) -> Vec<(String, Condition)> {
        let only = |condition: Condition| conditions.get(&condition).map(|_| (condition.to_string(), condition));
        match self {
            Self::GuessTranscript => only(Condition::Observer).or(only(Condition::Witnessed)).into_iter().collect(),
            Self::GuessAccount => only(Condition::NEUTRAL).into_iter().collect(),
            Self::GuessLeaning => {
                let is_wrong = |condition: &&Condition| {
                    let motive = condition.suggested().filter(|motive| *motive != truth.reveal());
                    motive.is_some_and(|motive| **condition == Condition::leaning(Lean::Coloured, motive, Detail::Any))
                };
                conditions
                    .iter()
                    .find(is_wrong)
                    .map(|condition| ("coloured-wrong".into(), *condition))
                    .into_iter()
                    .collect()
            }
            Self::Reveal if conditions.contains(&Condition::unbiased(Detail::Level(2))) => {
                let accounts = conditions.iter().filter_map(|condition| condition.account());
                let levels = Detail::curve(accounts.filter(|spec| spec.leaning.is_none()).map(|spec| spec.detail));
                (1..)
                    .zip(levels)
                    .map(|(step, detail)| (format!("detail-{step}"), Condition::unbiased(detail)))
                    .collect()
            }
            Self::Reveal | Self::Account | Self::Episode | Self::Attention => Vec::new(),
        }
    }
}

/// A yes-or-no question on which people rate an episode or an account.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Quality {
    Believable,
    Consistent,
    Hidden,
    Faithful,
    Complete,
}

impl Quality {
    pub const ALL: [Self; 5] = [Self::Believable, Self::Consistent, Self::Hidden, Self::Faithful, Self::Complete];

    pub fn task(self) -> HumanTask {
        match self {
            Self::Believable | Self::Consistent | Self::Hidden => HumanTask::Episode,
            Self::Faithful | Self::Complete => HumanTask::Account,
        }
    }
}

impl fmt::Display for HumanTask {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Quality {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
