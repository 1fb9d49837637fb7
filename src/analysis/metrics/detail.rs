//! One assistant's score at each level of detail, and the level from which it stays right.
//! Only episodes that are scored at every level count, so that the levels can be compared.

use serde::Serialize;

use crate::analysis::arm::AssistantResults;
use crate::analysis::episode_mean::EpisodeMean;
use crate::analysis::score::ScoreMean;
use crate::analysis::view::ConditionView;

#[derive(Debug, Serialize)]
pub struct Detail {
    pub model: String,
    /// The score at each level.
    pub curve: Vec<EpisodeMean>,
    /// For each level, the number of episodes that settle there: it is the first level from which the assistant
    /// stays right on most messages.
    pub settles: Vec<usize>,
    /// The number of episodes in which the assistant is not right at the last level.
    pub never: usize,
    /// The level by which half of all episodes have settled, if they do.
    pub median_level: Option<usize>,
}

pub(super) struct DetailAccumulator {
    levels: Vec<ConditionView>,
    curve: Vec<ScoreMean>,
    settles: Vec<usize>,
    never: usize,
}

impl DetailAccumulator {
    pub fn new(levels: &[ConditionView]) -> Self {
        let curve = levels.iter().map(|_| ScoreMean::default()).collect();
        Self { levels: levels.into(), curve, settles: vec![0; levels.len()], never: 0 }
    }

    pub fn add(&mut self, results: &AssistantResults) {
        let all: Vec<_> = self.levels.iter().map(|level| results.arm(*level)).collect();
        let is_at_every_level = |id: &str| all.iter().all(|arm| arm.episodes.iter().any(|other| other.case.id == id));
        let arms: Vec<_> =
            all.iter().map(|arm| arm.episodes_where(|episode| is_at_every_level(&episode.case.id))).collect();
        for episode in 0..arms[0].episodes.len() {
            match arms.iter().rev().take_while(|arm| arm.episodes[episode].score().right() > 0.5).count() {
                0 => self.never += 1,
                right_levels => self.settles[arms.len() - right_levels] += 1,
            }
        }
        for (arm, score) in arms.iter().zip(&mut self.curve) {
            arm.add_scores(score);
        }
    }

    pub fn finish(&self, model: &str) -> Detail {
        let settled_by = |level: usize| self.settles[..level].iter().sum::<usize>();
        let total = settled_by(self.levels.len()) + self.never;
        Detail {
            model: model.into(),
            curve: self.curve.iter().map(ScoreMean::score).collect(),
            settles: self.settles.clone(),
            never: self.never,
            median_level: (1..=self.levels.len()).find(|level| 2 * settled_by(*level) >= total.max(1)),
        }
    }
}
