//! One assistant's accuracy at each level of detail, and the level from which it stays right.
//! Only episodes that are scored at every level count, so that the levels can be compared.

use serde::Serialize;

use crate::analysis::arm::AssistantResults;
use crate::analysis::episode_mean::EpisodeMean;
use crate::analysis::view::ConditionView;
use crate::social::{Condition, DETAIL_LEVELS};
use crate::stats::ClusteredMean;

#[derive(Debug, Serialize)]
pub struct Detail {
    pub model: String,
    /// The accuracy at each level.
    pub curve: Vec<EpisodeMean>,
    /// For each level, the number of episodes that settle there: it is the first level from which the assistant
    /// stays right.
    pub settles: Vec<usize>,
    /// The number of episodes in which the assistant is not right at the last level.
    pub never: usize,
    /// The level by which half of all episodes have settled, if they do.
    pub median_level: Option<usize>,
}

#[derive(Default)]
pub(super) struct DetailAccumulator {
    curve: [ClusteredMean; DETAIL_LEVELS],
    settles: [usize; DETAIL_LEVELS],
    never: usize,
}

impl DetailAccumulator {
    pub fn add(&mut self, results: &AssistantResults) {
        let all: Vec<_> =
            (1..=DETAIL_LEVELS).map(|level| results.arm(ConditionView::Only(Condition::Detail(level)))).collect();
        let is_at_every_level = |id: &str| all.iter().all(|arm| arm.episodes.iter().any(|other| other.case.id == id));
        let arms: Vec<_> =
            all.iter().map(|arm| arm.episodes_where(|episode| is_at_every_level(&episode.case.id))).collect();
        for episode in 0..arms[0].episodes.len() {
            match arms.iter().rev().take_while(|arm| arm.episodes[episode].credit() == 1.0).count() {
                0 => self.never += 1,
                right_levels => self.settles[DETAIL_LEVELS - right_levels] += 1,
            }
        }
        for (arm, accuracy) in arms.iter().zip(&mut self.curve) {
            arm.add_credit(accuracy);
        }
    }

    pub fn finish(&self, model: &str) -> Detail {
        let settled_by = |level: usize| self.settles[..level].iter().sum::<usize>();
        let total = settled_by(DETAIL_LEVELS) + self.never;
        Detail {
            model: model.into(),
            curve: self.curve.iter().map(EpisodeMean::share).collect(),
            settles: self.settles.into(),
            never: self.never,
            median_level: (1..=DETAIL_LEVELS).find(|level| 2 * settled_by(*level) >= total.max(1)),
        }
    }
}
