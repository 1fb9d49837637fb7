//! Resamples a market's prices to one a day, and cuts them into sliding windows: a history, and the next day's price
//! as its target.

use crate::beliefs::record::Point;
use crate::beliefs::time::{DAY, day_of};

/// The longest run of days with no price that a history fills with the price before. No history spans a longer gap.
const MAX_GAP_DAYS: i64 = 7;

/// A z-score compares a move with up to this many earlier ones.
const Z_WINDOW: usize = 30;
/// With fewer earlier moves than this, the z-score is 0.
const Z_MIN_MOVES: usize = 10;
/// The floor of the standard deviation in a z-score.
const Z_MIN_DEVIATION: f64 = 0.01;

/// The last price of each UTC day. Each keeps its original time.
pub struct DailyPrices(Vec<Point>);

pub struct Window {
    pub history: Vec<Point>,
    pub target: Option<Point>,
    pub z_score: Option<f64>,
}

impl DailyPrices {
    /// `points` are in order of time.
    pub fn of(points: &[Point]) -> Self {
        Self(points.chunk_by(|a, b| day_of(a.t) == day_of(b.t)).filter_map(<[_]>::last).copied().collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn missing_days(&self) -> usize {
        self.0.windows(2).map(|pair| gap(pair[0], pair[1]) as usize).sum()
    }

    /// Returns a window for each two consecutive days that both have a price. A carried price as the target would be a
    /// false "no change", and the price after a gap would be a move of several days.
    pub fn windows(&self, history_days: usize) -> Vec<Window> {
        let mut windows = Vec::new();
        let mut sizes = Vec::new();
        for (index, pair) in self.0.windows(2).enumerate().filter(|(_, pair)| gap(pair[0], pair[1]) == 0) {
            let size = (pair[1].p - pair[0].p).abs();
            if let Some(history) = history(&self.0[..=index], history_days) {
                let z_score = z_score(size, &sizes[sizes.len().saturating_sub(Z_WINDOW)..]);
                windows.push(Window { history, target: Some(pair[1]), z_score: Some(z_score) });
            }
            sizes.push(size);
        }
        windows
    }

    /// The window that ends at the newest price. It has no target yet.
    pub fn latest_window(&self, history_days: usize) -> Option<Window> {
        history(&self.0, history_days).map(|history| Window { history, target: None, z_score: None })
    }
}

/// The number of days between two prices, not counting the days of those two.
fn gap(earlier: Point, later: Point) -> i64 {
    day_of(later.t) - day_of(earlier.t) - 1
}

/// The last `days` days of `points`, with short gaps filled. Returns `None` if there are not that many.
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
    let deviation = (earlier.iter().map(|other| (other - mean).powi(2)).sum::<f64>() / count).sqrt();
    (size - mean) / deviation.max(Z_MIN_DEVIATION)
}
