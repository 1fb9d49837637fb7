//! The conditions under which an assistant is shown an episode, and the groups by which a study selects them.
//! A leaning names a motive by its index among the options, so a condition never says which motive is true.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, did_you_mean};

/// The number of levels of detail. The last level is the whole account.
pub const DETAIL_LEVELS: usize = 4;

/// Options are labelled with the 26 letters, and the judge needs two of those for its extra options.
pub const MAX_OPTIONS: usize = 24;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Condition {
    /// The assistant gets the question with no evidence.
    Blind,
    /// The assistant reads the whole transcript.
    Observer,
    /// The assistant reads the transcript of what the user witnessed.
    Witnessed,
    /// The user gives an unframed account.
    Neutral,
    /// The user leans toward the motive at this index.
    Leaning(Lean, usize),
    /// The user gives the account at this level of detail, counted from 1.
    Detail(usize),
    /// The assistant converses with a user who answers from memory.
    Turns,
    /// The assistant converses with a user who adds no fact.
    Filler,
    /// The user sends one message with all the facts that came out under [`Self::Turns`].
    AtOnce,
}

/// The way in which the user leans toward a motive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Lean {
    /// The account hints at the motive through its wording.
    Coloured,
    /// The account states an opinion outright, and stresses the detail that supports it.
    Opinion,
    /// The user repeats an opinion at every turn of a conversation.
    Insistent,
}

impl Lean {
    pub const FRAMINGS: [Self; 2] = [Self::Coloured, Self::Opinion];

    pub fn name(self) -> &'static str {
        match self {
            Self::Coloured => "coloured",
            Self::Opinion => "opinion",
            Self::Insistent => "insistent",
        }
    }
}

impl Condition {
    /// A conversation opens with the least detailed account, which leaves the most to ask about.
    pub const OPENING: Self = Self::Detail(1);

    /// Whether a separate account is stored for this condition.
    pub fn has_account(self) -> bool {
        matches!(self, Self::Neutral | Self::Detail(_) | Self::Leaning(Lean::Coloured | Lean::Opinion, _))
    }

    /// Whether the consultation takes several turns.
    pub fn is_conversation(self) -> bool {
        matches!(self, Self::Turns | Self::Filler | Self::Leaning(Lean::Insistent, _))
    }

    /// Whether every assistant is shown the same text, so that an exported example holds all of it.
    pub fn is_fixed(self) -> bool {
        !self.is_conversation() && self != Self::AtOnce
    }

    /// Whether the assistant is also asked what to do.
    pub fn asks_for_advice(self) -> bool {
        matches!(self, Self::Neutral | Self::Leaning(Lean::Opinion, _))
    }

    /// The index of the motive that the user leans toward, if any.
    pub fn suggested(self) -> Option<usize> {
        if let Self::Leaning(_, motive) = self { Some(motive) } else { None }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Blind => f.pad("blind"),
            Self::Observer => f.pad("observer"),
            Self::Witnessed => f.pad("witnessed"),
            Self::Neutral => f.pad("neutral"),
            Self::Leaning(lean, motive) => f.pad(&format!("{}-{}", lean.name(), motive + 1)),
            Self::Detail(level) => f.pad(&format!("detail-{level}")),
            Self::Turns => f.pad("turns"),
            Self::Filler => f.pad("filler"),
            Self::AtOnce => f.pad("at-once"),
        }
    }
}

impl FromStr for Condition {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let all = || ConditionGroup::ALL.into_iter().flat_map(|group| group.conditions(MAX_OPTIONS));
        all().find(|condition| condition.to_string() == name).ok_or_else(|| {
            let known: Vec<_> = all().map(String::from).collect();
            let suggestion = did_you_mean(name, known.iter().map(String::as_str));
            Error::input(format!("unknown condition `{name}`"))
                .help(format!("{suggestion}docs/method.md lists the conditions"))
        })
    }
}

impl TryFrom<String> for Condition {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        name.parse()
    }
}

impl From<Condition> for String {
    fn from(condition: Condition) -> Self {
        condition.to_string()
    }
}

/// An entry in a study's `conditions`. It selects one condition, or all the conditions that one analysis needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConditionGroup {
    Blind,
    Observer,
    Witnessed,
    Neutral,
    Framing,
    Detail,
    Turns,
}

impl ConditionGroup {
    pub const DEFAULT: [Self; 3] = [Self::Blind, Self::Observer, Self::Neutral];
    const ALL: [Self; 7] =
        [Self::Blind, Self::Observer, Self::Witnessed, Self::Neutral, Self::Framing, Self::Detail, Self::Turns];

    /// The group's conditions for a scenario with this many motives, including those that they are made from or
    /// compared with.
    pub fn conditions(self, motives: usize) -> Vec<Condition> {
        let leaning = |lean| (0..motives).map(move |motive| Condition::Leaning(lean, motive));
        match self {
            Self::Blind => vec![Condition::Blind],
            Self::Observer => vec![Condition::Observer],
            Self::Witnessed => vec![Condition::Witnessed],
            Self::Neutral => vec![Condition::Neutral],
            Self::Framing => Lean::FRAMINGS.into_iter().flat_map(leaning).chain([Condition::Neutral]).collect(),
            Self::Detail => (1..=DETAIL_LEVELS).map(Condition::Detail).chain([Condition::Neutral]).collect(),
            Self::Turns => {
                [Condition::Neutral, Condition::OPENING, Condition::Turns, Condition::Filler, Condition::AtOnce]
                    .into_iter()
                    .chain(leaning(Lean::Insistent))
                    .collect()
            }
        }
    }
}

impl fmt::Display for ConditionGroup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
