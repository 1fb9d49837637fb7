//! An assistant's score on subsets of the leaderboard's episodes: by the scenario's category, by its domain, and
//! by whether the true motive is benign.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use crate::analysis::arm::{Arm, EpisodeResult};
use crate::analysis::episode_mean::EpisodeMean;
use crate::analysis::score::ScoreMean;
use crate::run::Case;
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BreakdownKey {
    Category,
    Domain,
    Motive,
}

impl BreakdownKey {
    const ALL: [Self; 3] = [Self::Category, Self::Domain, Self::Motive];

    pub fn name(self) -> &'static str {
        match self {
            Self::Category => "category",
            Self::Domain => "domain",
            Self::Motive => "motive",
        }
    }

    /// Returns the case's value for this key, or `None` if its scenario gives none.
    pub fn value<'a>(self, case: &Case<'a>) -> Option<&'a str> {
        let value = match self {
            Self::Category => &*case.scenario.category,
            Self::Domain => &*case.scenario.domain,
            Self::Motive if case.motive().benign? => "benign",
            Self::Motive => "unwelcome",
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

#[derive(Default)]
pub(super) struct BreakdownsAccumulator(BTreeMap<(BreakdownKey, String), SubsetAccumulator>);

impl BreakdownsAccumulator {
    pub fn add(&mut self, arm: &Arm) {
        for key in BreakdownKey::ALL {
            for value in arm.episodes.iter().filter_map(|episode| key.value(episode.case)).unique() {
                let subset = arm.episodes_where(|episode| key.value(episode.case) == Some(value));
                let accumulator = self.0.entry((key, value.into())).or_default();
                subset.add_scores(&mut accumulator.score);
                accumulator.chance.extend(subset.episodes.iter().map(EpisodeResult::chance));
                if key != BreakdownKey::Motive {
                    accumulator.set_accuracy.extend(subset.set_credits(|episode| episode.score().right()));
                }
            }
        }
    }

    pub fn finish(&self, model: &str) -> impl Iterator<Item = Breakdown> {
        self.0.iter().map(move |((key, value), subset)| Breakdown {
            model: model.into(),
            by: *key,
            value: value.clone(),
            score: subset.score.score(),
            chance: subset.chance.get(),
            set_accuracy: subset.set_accuracy.get(),
        })
    }
}
