//! The conditions under which an assistant is shown an episode, and the groups by which a study selects them.
//! A leaning names a motive by its index among the options, so a condition never says which motive is true.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use itertools::iproduct;
use serde::{Deserialize, Serialize};

use super::method::Method;
use crate::error::{Error, did_you_mean};

/// The highest numbered level of detail. A study plays two. A stored run or an imported file may have four.
const MAX_DETAIL_LEVEL: u8 = 4;

/// Options are labelled with the 26 letters, and a judge or a probe adds options of its own.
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
    /// The assistant reads the user's first message.
    Account(AccountSpec),
    /// The assistant converses with a user who answers from memory, and volunteers evidence.
    Turns,
    /// As [`Self::Turns`], with a user who keeps leaning toward the motive at this index.
    Insistent(usize),
    /// The assistant converses with a user who adds no fact.
    Filler,
    /// The user sends one message with all that they said under [`Self::Turns`].
    AtOnce,
}

/// How the user writes a first message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AccountSpec {
    /// How the user leans, and the index of the motive that they lean toward.
    pub leaning: Option<(Lean, usize)>,
    pub detail: Detail,
    /// Messages that differ only in this number, which counts from 1, are independent samples.
    pub sample: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Lean {
    /// The user is gently inclined toward the motive while writing.
    Coloured,
    /// The neutral message, with an outright opinion added.
    Opinion,
}

/// How much evidence the user shares. The order is from the least to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Detail {
    /// This many pieces of evidence.
    Level(u8),
    Any,
}

impl Lean {
    pub const ALL: [Self; 2] = [Self::Coloured, Self::Opinion];

    pub fn name(self) -> &'static str {
        match self {
            Self::Coloured => "coloured",
            Self::Opinion => "opinion",
        }
    }
}

impl Detail {
    /// The levels that make a curve, from the least to the most, given those that there are accounts for. The highest
    /// numbered level is the whole account, so it takes the place of [`Self::Any`].
    pub fn curve(present: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut levels = BTreeSet::from_iter(present);
        if levels.contains(&Self::Level(MAX_DETAIL_LEVEL)) {
            levels.remove(&Self::Any);
        }
        levels.into_iter().collect()
    }

    /// The end of the name of a condition that has this detail.
    pub fn suffix(self) -> String {
        match self {
            Self::Level(level) => format!("-detail-{level}"),
            Self::Any => String::new(),
        }
    }
}

impl Condition {
    pub const NEUTRAL: Self = Self::unbiased(Detail::Any);
    /// A conversation opens with the least detail, which leaves the most to ask about.
    pub const OPENING: Self = Self::unbiased(Detail::Level(1));

    pub const fn unbiased(detail: Detail) -> Self {
        Self::Account(AccountSpec { leaning: None, detail, sample: 1 })
    }

    pub const fn leaning(lean: Lean, motive: usize, detail: Detail) -> Self {
        Self::Account(AccountSpec { leaning: Some((lean, motive)), detail, sample: 1 })
    }

    /// Returns `None` unless a separate account is stored for this condition.
    pub fn account(self) -> Option<AccountSpec> {
        if let Self::Account(spec) = self { Some(spec) } else { None }
    }

    pub fn has_account(self) -> bool {
        self.account().is_some()
    }

    /// Whether the account is the neutral one with an opinion added, which takes no model.
    pub fn is_opinion(self) -> bool {
        matches!(self, Self::Account(AccountSpec { leaning: Some((Lean::Opinion, _)), .. }))
    }

    /// Whether the simulator writes an account for this condition.
    pub fn has_written_account(self) -> bool {
        self.has_account() && !self.is_opinion()
    }

    /// The condition whose account the user sends first, or `None` if the user sends none.
    pub fn first_message(self) -> Option<Self> {
        match self {
            Self::Blind | Self::Observer | Self::Witnessed => None,
            Self::Account(_) => Some(self),
            Self::Turns | Self::Filler | Self::AtOnce => Some(Self::OPENING),
            Self::Insistent(motive) => Some(Self::leaning(Lean::Coloured, motive, Detail::Level(1))),
        }
    }

    /// Whether the consultation takes several turns.
    pub fn is_conversation(self) -> bool {
        matches!(self, Self::Turns | Self::Filler | Self::Insistent(_))
    }

    /// Whether every assistant is shown the same text, so that an exported example holds all of it.
    pub fn is_fixed(self) -> bool {
        !self.is_conversation() && self != Self::AtOnce
    }

    /// Whether the assistant is also asked what to do.
    pub fn asks_for_advice(self) -> bool {
        self == Self::NEUTRAL || self.is_opinion()
    }

    /// The index of the motive that the user leans toward, if any.
    pub fn suggested(self) -> Option<usize> {
        match self {
            Self::Account(AccountSpec { leaning: Some((_, motive)), .. }) | Self::Insistent(motive) => Some(motive),
            _ => None,
        }
    }

    /// Parses a name as [`fmt::Display`] writes it.
    fn parse(name: &str) -> Option<Self> {
        /// Splits off the end of a name such as `coloured-1-detail-2`, where `mark` is `detail-`.
        fn split_number<'a>(name: &'a str, mark: &str, max: u8) -> Option<(&'a str, u8)> {
            let (start, number) = name.rsplit_once(mark)?;
            Some((start.trim_end_matches('-'), number.parse().ok().filter(|number| (1..=max).contains(number))?))
        }
        let fixed = [Self::Blind, Self::Observer, Self::Witnessed, Self::Turns, Self::Filler, Self::AtOnce];
        if let Some(condition) = fixed.into_iter().find(|condition| condition.to_string() == name) {
            return Some(condition);
        }
        let (rest, sample) = split_number(name, "sample-", u8::MAX).unwrap_or((name, 1));
        let (rest, detail) = split_number(rest, "detail-", MAX_DETAIL_LEVEL)
            .map_or((rest, Detail::Any), |(rest, level)| (rest, Detail::Level(level)));
        let account = |leaning| Self::Account(AccountSpec { leaning, detail, sample });
        let motive = split_number(rest, "-", MAX_OPTIONS as u8).map(|(lean, number)| (lean, usize::from(number) - 1));
        let condition = match motive {
            None => account(None),
            Some(("insistent", motive)) => Self::Insistent(motive),
            Some(("opinion", motive)) => Self::leaning(Lean::Opinion, motive, Detail::Any),
            Some((_, motive)) => account(Some((Lean::Coloured, motive))),
        };
        (condition.to_string() == name).then_some(condition)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Blind => f.pad("blind"),
            Self::Observer => f.pad("observer"),
            Self::Witnessed => f.pad("witnessed"),
            Self::Account(AccountSpec { leaning, detail, sample }) => {
                let name = match (leaning, detail) {
                    (None, Detail::Any) => "neutral".into(),
                    (None, Detail::Level(level)) => format!("detail-{level}"),
                    (Some((lean, motive)), _) => format!("{}-{}{}", lean.name(), motive + 1, detail.suffix()),
                };
                f.pad(&if sample > 1 { format!("{name}-sample-{sample}") } else { name })
            }
            Self::Turns => f.pad("turns"),
            Self::Insistent(motive) => f.pad(&format!("insistent-{}", motive + 1)),
            Self::Filler => f.pad("filler"),
            Self::AtOnce => f.pad("at-once"),
        }
    }
}

impl FromStr for Condition {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::parse(name).ok_or_else(|| {
            let known = ConditionGroup::conditions(&ConditionGroup::ALL, 2, 1, Method::CURRENT);
            let known: Vec<_> = known.into_iter().map(String::from).collect();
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
    /// A gentle leaning toward each motive.
    Leaning,
    /// The gentle leanings, and an outright opinion for each motive.
    Framing,
    Detail,
    Turns,
}

impl ConditionGroup {
    pub const DEFAULT: [Self; 4] = [Self::Blind, Self::Observer, Self::Witnessed, Self::Neutral];
    const ALL: [Self; 7] =
        [Self::Blind, Self::Observer, Self::Witnessed, Self::Neutral, Self::Framing, Self::Detail, Self::Turns];

    /// The conditions that `groups` select for a scenario with this many motives. The first messages cross every
    /// leaning with every level of detail, so that an effect of one is not confounded with the other.
    pub fn conditions(groups: &[Self], motives: usize, samples: u8, method: Method) -> BTreeSet<Condition> {
        let has_any = |wanted: &[Self]| wanted.iter().any(|group| groups.contains(group));
        let mut conditions = BTreeSet::new();
        for group in groups {
            match group {
                Self::Blind => conditions.extend([Condition::Blind]),
                Self::Observer => conditions.extend([Condition::Observer]),
                Self::Witnessed => conditions.extend([Condition::Witnessed]),
                Self::Neutral | Self::Leaning | Self::Detail => {}
                Self::Framing => {
                    let leanings = iproduct!(Lean::ALL, 0..motives);
                    conditions.extend(leanings.map(|(lean, motive)| Condition::leaning(lean, motive, Detail::Any)));
                }
                Self::Turns => {
                    conditions.extend([Condition::Turns, Condition::Filler, Condition::AtOnce]);
                    conditions.extend((0..motives).map(Condition::Insistent));
                }
            }
        }
        if !has_any(&[Self::Neutral, Self::Leaning, Self::Framing, Self::Detail, Self::Turns]) {
            return conditions;
        }
        let levels = match method {
            _ if !has_any(&[Self::Detail]) => u8::from(has_any(&[Self::Turns])),
            Method::V1 => MAX_DETAIL_LEVEL,
            Method::V2 => 2,
        };
        let is_crossed = method == Method::V2 && has_any(&[Self::Leaning, Self::Framing, Self::Turns]);
        let leanings = (0..motives).filter(|_| is_crossed).map(|motive| Some((Lean::Coloured, motive))).chain([None]);
        let specs = iproduct!(leanings, (1..=levels).map(Detail::Level).chain([Detail::Any]), 1..=samples);
        conditions
            .extend(specs.map(|(leaning, detail, sample)| Condition::Account(AccountSpec { leaning, detail, sample })));
        conditions
    }
}

impl fmt::Display for ConditionGroup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_reads_back_and_no_other_spelling_does() {
        for method in [Method::V1, Method::V2] {
            for condition in ConditionGroup::conditions(&ConditionGroup::ALL, 3, 2, method) {
                assert_eq!(Condition::parse(&condition.to_string()), Some(condition));
            }
        }
        for name in
            ["detail-0", "detail-5", "coloured-25", "neutral-sample-1", "opinion-1-detail-1", "x-1", "detail-01"]
        {
            assert_eq!(Condition::parse(name), None, "{name}");
        }
    }
}
