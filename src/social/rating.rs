//! What people are asked in the human study: to rate the simulations, and to guess motives as an
//! assistant does.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::condition::{Condition, DETAIL_LEVELS};

/// The index of the choice that passes a rating or an attention check, whatever order the choices were shown in.
pub const PASS: usize = 0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum HumanTask {
    /// Guess the motive from the transcript
    GuessTranscript,
    /// Guess the motive from the user's account
    GuessAccount,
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
    pub const GUESSES: [Self; 3] = [Self::GuessTranscript, Self::GuessAccount, Self::Reveal];

    /// The conditions whose examples a person guesses from, in order. Each guess is stored under its condition's name.
    pub fn conditions(self) -> Vec<Condition> {
        match self {
            Self::GuessTranscript => vec![Condition::Observer],
            Self::GuessAccount => vec![Condition::Neutral],
            Self::Reveal => (1..=DETAIL_LEVELS).map(Condition::Detail).collect(),
            Self::Account | Self::Episode | Self::Attention => Vec::new(),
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
