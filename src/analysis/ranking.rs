//! The leaderboard: which differences between assistants are real, and whether they survive a change
//! of simulator.

use std::collections::BTreeMap;

use serde::Serialize;

use super::metrics::effects::Figure;
use super::sheet::{Arm, View};
use crate::stats::{self, Estimate, Tally};

/// The chance of marking any difference that is not there.
const LEVEL: f64 = 0.05;

#[derive(Debug, Serialize)]
pub struct Leaderboard {
    pub condition: View,
    /// Best first.
    pub places: Vec<Place>,
    /// Every pair of assistants once, the higher placed first.
    pub differences: Vec<Difference>,
}

#[derive(Debug, Serialize)]
pub struct Place {
    pub model: String,
    #[serde(flatten)]
    pub accuracy: Figure,
    /// Those that it really beats. Always empty if the run is not valid.
    pub better_than: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    pub model: String,
    pub other: String,
    /// Paired. Its interval is not corrected.
    #[serde(flatten)]
    pub value: Figure,
    /// Corrected by Holm's method, over all pairs.
    pub p: Option<f64>,
    pub real: bool,
}

/// By the assistants' numbers.
#[derive(Default)]
pub(super) struct BoardSums {
    accuracy: BTreeMap<usize, Tally>,
    /// Of the first over the second.
    leads: BTreeMap<(usize, usize), Tally>,
}

impl BoardSums {
    /// One arm for each assistant.
    pub fn add(&mut self, arms: &[Arm]) {
        for (a, arm) in arms.iter().enumerate() {
            arm.add_credit(self.accuracy.entry(a).or_default());
            for (b, other) in arms.iter().enumerate().filter(|(b, _)| *b != a) {
                arm.add_lead(other, self.leads.entry((a, b)).or_default());
            }
        }
    }

    pub fn finish(&self, condition: View, names: &[&str], is_valid: bool) -> Leaderboard {
        let none = Tally::default();
        let accuracy = |at: usize| self.accuracy.get(&at).unwrap_or(&none).estimate(0.0..=1.0);
        let lead = |a: usize, b: usize| self.leads.get(&(a, b)).unwrap_or(&none).estimate(-1.0..=1.0);
        let mut ranked: Vec<_> = names.iter().enumerate().map(|(at, name)| (*name, at, accuracy(at))).collect();
        ranked.sort_by(|a, b| b.2.mean.unwrap_or(-1.0).total_cmp(&a.2.mean.unwrap_or(-1.0)));
        let pairs = ranked.iter().enumerate().flat_map(|(at, a)| ranked[at + 1..].iter().map(move |b| (a, b)));
        let compared: Vec<_> = pairs.map(|(a, b)| (a.0, b.0, lead(a.1, b.1))).collect();
        let corrected = stats::holm(&compared.iter().map(|(.., value)| value.p.unwrap_or(1.0)).collect::<Vec<_>>());
        let difference = |((model, other, value), p): ((&str, &str, Estimate), f64)| Difference {
            model: model.into(),
            other: other.into(),
            value: value.into(),
            p: value.p.map(|_| p),
            real: is_valid && p < LEVEL,
        };
        let differences: Vec<_> = compared.into_iter().zip(corrected).map(difference).collect();
        let place = |(name, _, accuracy): &(&str, _, Estimate)| {
            let beaten =
                differences.iter().filter_map(Difference::winner_and_loser).filter(|(winner, _)| winner == name);
            let better_than = beaten.map(|(_, loser)| loser.into()).collect();
            Place { model: (*name).into(), accuracy: (*accuracy).into(), better_than }
        };
        Leaderboard { condition, places: ranked.iter().map(place).collect(), differences }
    }
}

impl Leaderboard {
    /// Paired. Absent if the two share no episode.
    fn lead(&self, model: &str, over: &str) -> Option<f64> {
        let of = |a, b| self.differences.iter().find(|pair| pair.model == a && pair.other == b)?.value.estimate;
        of(model, over).or_else(|| of(over, model).map(|lead| -lead))
    }

    fn accuracy(&self, model: &str) -> Option<f64> {
        self.places.iter().find(|place| place.model == model)?.accuracy.estimate
    }
}

impl Difference {
    /// On their shared episodes, the lower placed may be the better.
    fn winner_and_loser(&self) -> Option<(&str, &str)> {
        let (first, second) = (self.model.as_str(), self.other.as_str());
        self.real.then_some(if self.value.estimate > Some(0.0) { (first, second) } else { (second, first) })
    }
}

#[derive(Debug, Serialize)]
pub struct SecondSimulator {
    pub validity: super::Validity,
    pub leaderboard: Leaderboard,
    /// Kendall's tau-b between the accuracies under the two simulators.
    pub rank_correlation: Option<f64>,
    /// Real differences under either simulator that have the other sign, or none, under the other: the
    /// winner and the loser.
    pub reversed: Vec<[String; 2]>,
    /// Absent if there is no real difference to hold, one simulator's episodes are not valid, or the
    /// first ranking is not under `neutral`.
    pub holds: Option<bool>,
}

impl SecondSimulator {
    pub(super) fn of(first: &Leaderboard, is_valid: bool, second: Leaderboard, validity: super::Validity) -> Self {
        let both = |place: &Place| place.accuracy.estimate.zip(second.accuracy(&place.model));
        let (mut real, mut reversed) = (0, Vec::new());
        for (own, other) in [(first, &second), (&second, first)] {
            for (winner, loser) in own.differences.iter().filter_map(Difference::winner_and_loser) {
                let Some(lead) = other.lead(winner, loser) else { continue };
                real += 1;
                reversed.extend((lead <= 0.0).then(|| [winner, loser].map(String::from)));
            }
        }
        Self {
            rank_correlation: stats::rank_correlation(&first.places.iter().filter_map(both).collect::<Vec<_>>()),
            holds: (is_valid && validity.is_usable() && first.condition == second.condition && real > 0)
                .then_some(reversed.is_empty()),
            reversed,
            leaderboard: second,
            validity,
        }
    }
}
