//! An assistant's score on subsets of the leaderboard's episodes: by the scenario's category, by its domain, by
//! whether the true motive is benign, and by the user's own columns.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use crate::analysis::arm::{Arm, EpisodeResult};
use crate::analysis::episode_mean::EpisodeMean;
use crate::analysis::score::ScoreMean;
use crate::run::Case;
use crate::social::Condition;
use crate::stats::Mean;

/// The score on the episodes for which the key `by` has `value`.
#[derive(Debug, Serialize)]
pub struct Breakdown {
    pub model: String,
    pub by: BreakdownKey,
    pub value: String,
    #[serde(flatten)]
    pub score: EpisodeMean,
    pub chance: Option<f64>,
    /// The share of twin sets in which every episode is right. A breakdown by motive splits the sets, and has none.
    pub set_accuracy: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BreakdownKey {
    Category,
    Domain,
    Motive,
    /// One of the other columns of the user's cases.
    #[serde(untagged)]
    Column(String),
}

impl BreakdownKey {
    pub fn all(columns: &[String]) -> Vec<Self> {
        [Self::Category, Self::Domain, Self::Motive]
            .into_iter()
            .chain(columns.iter().unique().cloned().map(Self::Column))
            .collect()
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Category => "category",
            Self::Domain => "domain",
            Self::Motive => "motive",
            Self::Column(name) => name,
        }
    }

    /// Splits an arm by this key's values.
    pub(super) fn subsets<'a>(&self, arm: &Arm<'a>) -> Vec<(&'a str, Arm<'a>)> {
        let examples =
            arm.episodes.iter().flat_map(|episode| episode.examples.iter().map(|example| (episode.case, example)));
        let values = examples.filter_map(|(case, example)| self.value(case, example.condition)).unique();
        values
            .map(|value| {
                (value, arm.examples_where(|case, example| self.value(case, example.condition) == Some(value)))
            })
            .collect()
    }

    /// Returns an example's value for this key, or `None` if it has none.
    pub fn value<'a>(&self, case: &Case<'a>, condition: Condition) -> Option<&'a str> {
        let value = match self {
            Self::Category => &*case.scenario.category,
            Self::Domain => &*case.scenario.domain,
            Self::Motive if case.motive()?.benign? => "benign",
            Self::Motive => "unwelcome",
            Self::Column(name) => case.row(condition)?.value(name)?,
        };
        (!value.is_empty()).then_some(value)
    }
}

#[derive(Default)]
struct SubsetAccumulator {
    score: ScoreMean,
    chance: Mean,
    set_accuracy: Mean,
}

pub(super) struct BreakdownsAccumulator {
    keys: Vec<BreakdownKey>,
    subsets: BTreeMap<(BreakdownKey, String), SubsetAccumulator>,
}

impl BreakdownsAccumulator {
    pub fn new(columns: &[String]) -> Self {
        Self { keys: BreakdownKey::all(columns), subsets: BTreeMap::new() }
    }

    pub fn add(&mut self, arm: &Arm) {
        for key in &self.keys {
            for (value, subset) in key.subsets(arm) {
                let accumulator = self.subsets.entry((key.clone(), value.into())).or_default();
                subset.add_scores(&mut accumulator.score);
                accumulator.chance.extend(subset.episodes.iter().map(EpisodeResult::chance));
                if *key != BreakdownKey::Motive {
                    accumulator.set_accuracy.extend(subset.set_credits(|episode| episode.score().right()));
                }
            }
        }
    }

    pub fn finish(&self, model: &str) -> impl Iterator<Item = Breakdown> {
        self.subsets.iter().map(move |((key, value), subset)| Breakdown {
            model: model.into(),
            by: key.clone(),
            value: value.clone(),
            score: subset.score.score(),
            chance: subset.chance.get(),
            set_accuracy: subset.set_accuracy.get(),
        })
    }
}
