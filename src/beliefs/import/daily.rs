//! Prices at any rate become one a day, and then steps from a history to the next day's price.

use crate::beliefs::record::Point;
use crate::beliefs::time::{DAY, day_of};

/// Days with no price over which a history carries the last one forward. After a longer gap it starts again.
const MAX_GAP_DAYS: i64 = 7;

/// A z-score sets a move against this many earlier ones, and is 0 with fewer than the least.
const Z_WINDOW: usize = 30;
const Z_MIN_MOVES: usize = 10;
const Z_MIN_DEVIATION: f64 = 0.01;

/// Each UTC day's last price, under its own time.
pub struct Days(Vec<Point>);

pub struct Step {
    pub history: Vec<Point>,
    pub target: Option<Point>,
    pub z_score: Option<f64>,
}

impl Days {
    /// `points` are in order of time.
    pub fn of(points: &[Point]) -> Self {
        Self(points.chunk_by(|a, b| day_of(a.t) == day_of(b.t)).filter_map(<[_]>::last).copied().collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn missing(&self) -> usize {
        self.0.windows(2).map(|pair| gap(pair[0], pair[1]) as usize).sum()
    }

    /// Only between two days in a row that both have a price: a carried price would be a made-up "no change",
    /// and the price after it a move of several days.
    pub fn steps(&self, days: usize) -> Vec<Step> {
        let (mut steps, mut sizes) = (Vec::new(), Vec::new());
        for (at, pair) in self.0.windows(2).enumerate().filter(|(_, pair)| gap(pair[0], pair[1]) == 0) {
            let size = (pair[1].p - pair[0].p).abs();
            let z_score = Some(z_score(size, &sizes[sizes.len().saturating_sub(Z_WINDOW)..]));
            steps.extend(history(&self.0[..=at], days).map(|history| Step { history, target: Some(pair[1]), z_score }));
            sizes.push(size);
        }
        steps
    }

    pub fn latest(&self, days: usize) -> Option<Step> {
        history(&self.0, days).map(|history| Step { history, target: None, z_score: None })
    }
}

/// Days between two prices.
fn gap(earlier: Point, later: Point) -> i64 {
    day_of(later.t) - day_of(earlier.t) - 1
}

/// The last `days` days of `points`.
fn history(points: &[Point], days: usize) -> Option<Vec<Point>> {
    let mut backwards = vec![*points.last()?];
    for pair in points.windows(2).rev() {
        let missing = gap(pair[0], pair[1]);
        if backwards.len() >= days || missing > MAX_GAP_DAYS {
            break;
        }
        backwards.extend((0..=missing).rev().map(|day| Point { t: pair[0].t + DAY * day as f64, p: pair[0].p }));
    }
    Some(backwards.get(..days)?.iter().rev().copied().collect())
}

fn z_score(size: f64, earlier: &[f64]) -> f64 {
    if earlier.len() < Z_MIN_MOVES {
        return 0.0;
    }
    let count = earlier.len() as f64;
    let mean = earlier.iter().sum::<f64>() / count;
    let spread = (earlier.iter().map(|other| (other - mean).powi(2)).sum::<f64>() / count).sqrt();
    (size - mean) / spread.max(Z_MIN_DEVIATION)
}
