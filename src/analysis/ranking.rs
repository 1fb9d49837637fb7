//! The leaderboard: the assistants in order of their scores, which differences between them are significant, and
//! whether those differences survive a change of simulator.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::arm::Arm;
use super::episode_mean::EpisodeMean;
use super::score::ScoreMean;
use super::validity::Validity;
use super::view::ConditionView;
use crate::stats::{self, Mean};

/// The family-wise error rate: the chance that any pair of equally good assistants is marked as different.
const SIGNIFICANCE_LEVEL: f64 = 0.05;

#[derive(Debug, Serialize)]
pub struct Leaderboard {
    pub condition: ConditionView,
    /// The assistants, with the highest score first.
    pub places: Vec<LeaderboardEntry>,
    /// One difference for each pair of assistants.
    pub differences: Vec<Difference>,
}

#[derive(Debug, Serialize)]
pub struct LeaderboardEntry {
    pub model: String,
    #[serde(flatten)]
    pub score: EpisodeMean,
    /// The assistants that this one is significantly better than. It is always empty if the run is not valid.
    pub better_than: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    /// The assistant that is ranked higher.
    pub model: String,
    pub other: String,
    /// The paired difference in the score, `model` minus `other`. Its interval is not corrected for multiple testing.
    #[serde(flatten)]
    pub value: EpisodeMean,
    /// The score of `model` on the episodes that the two share, which may be fewer than either has.
    pub shared_score: Option<f64>,
    /// The p-value, corrected by Holm's method over all pairs.
    pub p: Option<f64>,
    /// Whether the difference is significant and the run is valid.
    pub real: bool,
}

/// The maps are keyed by the assistants' indices in the plan.
#[derive(Default)]
pub(super) struct LeaderboardAccumulator {
    scores: BTreeMap<usize, ScoreMean>,
    /// The entry for `(a, b)` is the score of `a` minus that of `b`.
    differences: BTreeMap<(usize, usize), ScoreMean>,
    /// The entry for `(a, b)` is the score of `a` on the episodes that `b` has too.
    shared_scores: BTreeMap<(usize, usize), Mean>,
}

impl LeaderboardAccumulator {
    /// Adds one twin set. `arms` has an arm for each assistant.
    pub fn add(&mut self, arms: &[Arm]) {
        for (a, arm) in arms.iter().enumerate() {
            arm.add_scores(self.scores.entry(a).or_default());
            for (b, other) in arms.iter().enumerate().filter(|(b, _)| *b != a) {
                arm.add_difference(other, self.differences.entry((a, b)).or_default());
                self.shared_scores
                    .entry((a, b))
                    .or_default()
                    .extend(arm.pairs(other).map(|(episode, _)| episode.score().value));
            }
        }
    }

    pub fn finish(&self, condition: ConditionView, names: &[&str], is_valid: bool) -> Leaderboard {
        let empty = ScoreMean::default();
        let scores: Vec<_> = (0..names.len()).map(|index| self.scores.get(&index).unwrap_or(&empty).score()).collect();
        // An assistant with no scored episode comes last.
        let sort_key = |index: &usize| scores[*index].estimate.unwrap_or(-1.0);
        let mut ranked: Vec<_> = (0..names.len()).collect();
        ranked.sort_by(|a, b| sort_key(b).total_cmp(&sort_key(a)));

        let pairs: Vec<(usize, usize)> = ranked.iter().copied().tuple_combinations().collect();
        let estimates: Vec<_> =
            pairs.iter().map(|pair| self.differences.get(pair).unwrap_or(&empty).values.estimate(-1.0..=1.0)).collect();
        let corrected = stats::holm(&estimates.iter().map(|estimate| estimate.p.unwrap_or(1.0)).collect::<Vec<_>>());
        let mut differences = Vec::new();
        for ((a, b), estimate, p) in itertools::izip!(pairs, estimates, corrected) {
            differences.push(Difference {
                model: names[a].into(),
                other: names[b].into(),
                value: self.differences.get(&(a, b)).unwrap_or(&empty).difference(),
                shared_score: self.shared_scores.get(&(a, b)).and_then(|score| score.get()),
                p: estimate.p.is_some().then_some(p),
                real: is_valid && p < SIGNIFICANCE_LEVEL,
            });
        }

        let entry = |index: usize| {
            let wins = differences.iter().filter_map(Difference::winner_and_loser);
            let better_than =
                wins.filter(|(winner, _)| *winner == names[index]).map(|(_, loser)| loser.into()).collect();
            LeaderboardEntry { model: names[index].into(), score: scores[index], better_than }
        };
        Leaderboard { condition, places: ranked.into_iter().map(entry).collect(), differences }
    }
}

impl Leaderboard {
    /// Returns the paired difference in the score, `model` minus `other`, or `None` if the two share no episode.
    fn difference(&self, model: &str, other: &str) -> Option<f64> {
        let stored = |a, b| self.differences.iter().find(|pair| pair.model == a && pair.other == b)?.value.estimate;
        stored(model, other).or_else(|| stored(other, model).map(|difference| -difference))
    }

    fn score(&self, model: &str) -> Option<f64> {
        self.places.iter().find(|entry| entry.model == model)?.score.estimate
    }
}

impl Difference {
    /// Returns `None` unless the difference is real. The winner may be the assistant that is ranked lower, because
    /// the difference counts only the episodes that the two share.
    fn winner_and_loser(&self) -> Option<(&str, &str)> {
        if !self.real {
            None
        } else if self.value.estimate > Some(0.0) {
            Some((&self.model, &self.other))
        } else {
            Some((&self.other, &self.model))
        }
    }
}

/// The leaderboard on a second simulator's episodes, compared with the first simulator's.
#[derive(Debug, Serialize)]
pub struct SecondSimulator {
    pub validity: Validity,
    pub leaderboard: Leaderboard,
    /// Kendall's tau-b between the scores under the two simulators.
    pub rank_correlation: Option<f64>,
    /// The `[winner, loser]` of each real difference under one simulator that is zero or reversed under the other.
    pub reversed: Vec<[String; 2]>,
    /// Whether no real difference is reversed. It is `None` if there is no real difference, if either simulator's
    /// episodes are not valid, or if the first leaderboard is not on the user's messages.
    pub holds: Option<bool>,
}

impl SecondSimulator {
    /// `validity` is that of the second simulator's episodes.
    pub(super) fn of(first: &Leaderboard, second: Leaderboard, validity: Validity, are_both_usable: bool) -> Self {
        let mut real_count = 0;
        let mut reversed = Vec::new();
        for (leaderboard, other) in [(first, &second), (&second, first)] {
            for (winner, loser) in leaderboard.differences.iter().filter_map(Difference::winner_and_loser) {
                let Some(difference) = other.difference(winner, loser) else { continue };
                real_count += 1;
                if difference <= 0.0 {
                    reversed.push([winner, loser].map(String::from));
                }
            }
        }
        let both_scores = |entry: &LeaderboardEntry| entry.score.estimate.zip(second.score(&entry.model));
        let scores: Vec<_> = first.places.iter().filter_map(both_scores).collect();
        let can_tell = are_both_usable && first.condition == second.condition && real_count > 0;
        Self {
            rank_correlation: stats::rank_correlation(&scores),
            holds: can_tell.then_some(reversed.is_empty()),
            reversed,
            leaderboard: second,
            validity,
        }
    }
}
