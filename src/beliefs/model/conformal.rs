//! Prediction intervals by adaptive conformal inference (Gibbs and Candès, 2021).
//!
//! Split conformal prediction holds its level only while new errors are like those of the calibration days, and
//! markets drift. So each outcome joins the scores once it is known, and the quantile that is taken of them rises
//! after a day with too many misses and falls after one with too few.

use serde::{Deserialize, Serialize};

use crate::beliefs::input::ForecastInput;
use crate::beliefs::record::Point;
use crate::beliefs::time::day_of;

/// γ, the size of the daily step of the quantile's level. A day is one step however many markets it has, because they
/// share their news. Over T days, the miss rate differs from its target by the level's net change divided by γT. So a
/// net change of 0.1 costs 3 points of coverage over about two months.
const STEP_SIZE: f64 = 0.05;

/// Half a cent, which is added to a history's volatility so that a flat market still gets an interval.
const MIN_SCALE: f64 = 0.005;

/// Allows for rounding, as when a price lies exactly at an end of its interval.
const TOLERANCE: f64 = 1e-9;

/// The unit in which a market's errors are scored, so that a calm market gets a narrow interval.
pub fn error_scale(input: &ForecastInput) -> f64 {
    input.volatility() + MIN_SCALE
}

pub fn covers([low, high]: [f64; 2], price: f64) -> bool {
    (low - TOLERANCE..=high + TOLERANCE).contains(&price)
}

/// Nonconformity scores in ascending order. Each is an absolute error from a day that nothing was fitted to, divided by
/// its [`error_scale`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ConformalScores(Vec<f64>);

/// A predicted price that needs an interval.
#[derive(Debug, Clone, Copy)]
pub struct Prediction {
    /// The time of the last known price. No later outcome reaches this interval.
    pub issued_at: f64,
    pub price: f64,
    pub scale: f64,
    /// The realised price, if later intervals may learn from it. Its time is after `issued_at`.
    pub outcome: Option<Point>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Interval {
    pub bounds: [f64; 2],
    /// The time of the newest outcome that the interval has adapted to.
    pub adapted_until: Option<f64>,
}

impl ConformalScores {
    pub fn of<'a>(errors: impl Iterator<Item = (&'a ForecastInput, f64)>) -> Self {
        let mut scores: Vec<_> = errors.map(|(input, error)| error.abs() / error_scale(input)).collect();
        scores.sort_by(f64::total_cmp);
        Self(scores)
    }

    /// Returns each prediction's interval. The predictions may come in any order, and are replayed in order of time.
    pub fn intervals(&self, predictions: &[Prediction], level: f64) -> Vec<Interval> {
        let mut issued: Vec<_> = predictions.iter().enumerate().collect();
        issued.sort_by(|(_, a), (_, b)| a.issued_at.total_cmp(&b.issued_at));
        let mut outcomes: Vec<_> =
            issued.iter().filter_map(|(index, prediction)| Some((*index, prediction.outcome?))).collect();
        outcomes.sort_by(|(_, a), (_, b)| a.t.total_cmp(&b.t));
        let mut outcomes = outcomes.into_iter().peekable();

        let mut state = State { scores: self.0.clone(), target: level, level, day: Tally::default(), newest: None };
        let mut intervals = vec![Interval::default(); predictions.len()];
        for (index, prediction) in issued {
            while let Some((earlier, outcome)) = outcomes.next_if(|(_, outcome)| outcome.t <= prediction.issued_at) {
                state.observe(&predictions[earlier], intervals[earlier].bounds, outcome);
            }
            intervals[index] = state.interval(prediction);
        }
        intervals
    }
}

struct State {
    /// The nonconformity scores so far, in ascending order.
    scores: Vec<f64>,
    /// The coverage to aim at, 1 − α.
    target: f64,
    /// The quantile's level 1 − αₜ, before the step for the newest outcome's day.
    level: f64,
    /// The outcomes so far of the newest outcome's day.
    day: Tally,
    /// The time of the newest outcome.
    newest: Option<f64>,
}

#[derive(Default)]
struct Tally {
    outcomes: u32,
    covered: u32,
}

impl State {
    fn observe(&mut self, prediction: &Prediction, bounds: [f64; 2], outcome: Point) {
        if self.newest.is_some_and(|newest| day_of(newest) < day_of(outcome.t)) {
            self.level = self.adapted_level();
            self.day = Tally::default();
        }
        self.newest = Some(outcome.t);
        self.day.outcomes += 1;
        self.day.covered += u32::from(covers(bounds, outcome.p));
        let score = (outcome.p - prediction.price).abs() / prediction.scale;
        self.scores.insert(self.scores.partition_point(|other| *other < score), score);
    }

    /// αₜ₊₁ = αₜ + γ(α − errₜ), where errₜ is the share of the day's prices that were missed.
    fn adapted_level(&self) -> f64 {
        if self.day.outcomes == 0 {
            return self.level;
        }
        let coverage = f64::from(self.day.covered) / f64::from(self.day.outcomes);
        // A price that never moves is covered at any level, and would push it down without end.
        (self.level + STEP_SIZE * (self.target - coverage)).max(0.0)
    }

    /// The interval is all of 0 to 1 if there are too few scores for the target. Otherwise it reaches no further than
    /// the largest score: the paper's infinite interval would raise the coverage and tell the user nothing.
    fn interval(&self, prediction: &Prediction) -> Interval {
        let count = self.scores.len();
        // The tolerance keeps 0.9 × 10 from rounding up past 9.
        let rank = |level: f64| (((count + 1) as f64 * level - TOLERANCE).ceil() as usize).max(1);
        let radius = if rank(self.target) > count {
            1.0
        } else {
            self.scores[rank(self.adapted_level()).min(count) - 1] * prediction.scale
        };
        let bounds = [(prediction.price - radius).max(0.0), (prediction.price + radius).min(1.0)];
        Interval { bounds, adapted_until: self.newest }
    }
}
