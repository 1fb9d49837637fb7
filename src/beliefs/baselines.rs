//! The baselines that a forecaster must beat: time-series methods that see prices alone, an LLM that is prompted
//! for the next price, and external forecasts from a file.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::input::ForecastInput;
use super::prompts;
use super::record::Record;
use super::time::{self, Timestamp, day_of};
use crate::error::Result;
use crate::files::{Row, UserFile, table};
use crate::llm::{Llm, Sampling};

/// The ridge penalty, which keeps the regression solvable where prices never moved.
const RIDGE: f64 = 1e-9;

/// The parameters of the baselines that see prices alone. They are fitted over all markets of the training and
/// validation days, because one record's 16 days are too few.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PriceBaselines {
    /// The newest price's weight in exponential smoothing.
    pub smoothing: f64,
    /// The weights of the last move and of the one before.
    pub autoregression: [f64; 2],
}

impl PriceBaselines {
    /// Fits by least squares. Each example is an input with its realised move.
    pub fn fit(examples: &[(&ForecastInput, f64)]) -> Self {
        let sum = |term: &dyn Fn(&ForecastInput, f64) -> f64| {
            examples.iter().map(|(input, change)| term(input, *change)).sum::<f64>()
        };
        let squared_error = |weight: f64| sum(&|input, change| (smoothing_move(input, weight) - change).powi(2));
        let weights = (1..=20).map(|step| f64::from(step) / 20.0);
        let smoothing = weights.min_by(|a, b| squared_error(*a).total_cmp(&squared_error(*b))).unwrap_or(1.0);

        // Cramer's rule solves the normal equations. `a` and `b` are the two lagged moves, and `y` is the next one.
        let lag_product = |i: usize, j: usize| sum(&|input, _| lags(input)[i] * lags(input)[j]);
        let aa = lag_product(0, 0) + RIDGE;
        let ab = lag_product(0, 1);
        let bb = lag_product(1, 1) + RIDGE;
        let ay = sum(&|input, change| lags(input)[0] * change);
        let by = sum(&|input, change| lags(input)[1] * change);
        let determinant = aa * bb - ab * ab;
        Self { smoothing, autoregression: [(bb * ay - ab * by) / determinant, (aa * by - ab * ay) / determinant] }
    }

    /// Returns each baseline's name and its predicted move.
    pub fn predict(self, input: &ForecastInput) -> [(&'static str, f64); 4] {
        [
            ("no-change", 0.0),
            ("drift", crate::stats::mean(input.changes()).unwrap_or(0.0)),
            ("smoothing", smoothing_move(input, self.smoothing)),
            ("autoregression", lags(input).iter().zip(self.autoregression).map(|(lag, weight)| lag * weight).sum()),
        ]
        .map(|(name, change)| (name, input.clamp_move(change)))
    }
}

/// The move from the last price to the exponentially smoothed level.
fn smoothing_move(input: &ForecastInput, weight: f64) -> f64 {
    let level = input.history.iter().fold(input.history[0].p, |level, point| weight * point.p + (1.0 - weight) * level);
    level - input.last().p
}

/// The last move and the one before. A move that the history lacks is 0.
fn lags(input: &ForecastInput) -> [f64; 2] {
    let mut newest_first = input.changes().rev();
    std::array::from_fn(|_| newest_first.next().unwrap_or(0.0))
}

/// The move that an LLM predicts when it is shown the prices and the news. Returns `None` if it writes no price, and
/// then discards that reply from the call cache.
pub async fn prompted(llm: &dyn Llm, input: &ForecastInput) -> Result<Option<f64>> {
    let prompt = prompts::next_price(input)?;
    let sampling = Sampling::greedy(6);
    let reply = llm.generate(prompt.clone(), sampling.clone()).await?.text;
    let number = reply.trim_start().split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
    let price = number.trim_end_matches('.').parse::<f64>().ok().filter(|price| (0.0..=1.0).contains(price));
    if price.is_none() {
        llm.discard(&prompt, &sampling)?;
    }
    // The prompt shows the last price rounded, so repeating the rounded price counts as no move.
    Ok(price.map(|price| input.clamp_move(price - prompts::round_price(input.last().p))))
}

/// Another model's predicted prices, from a file of the user's.
pub struct ExternalForecasts {
    pub name: String,
    /// The prices by market id and UTC day.
    prices: HashMap<(String, i64), f64>,
}

impl ExternalForecasts {
    pub fn read(file: &UserFile) -> Result<Self> {
        const HELP: &str = "each row needs `market_id`, the target's time in `t` or `date`, and the forecast in `p`";
        let rows = table::read(file, "market_id").map_err(|error| error.or_help(HELP))?;
        let row_error = |row: &Row, cause: &str| file.error_on_line(row.line, cause).help(HELP);
        let timestamps = time::of_rows(file, &rows, |row| row_error(row, "there is no time"))?;
        let mut prices = HashMap::new();
        for (row, Timestamp { start, .. }) in rows.iter().zip(timestamps) {
            let market = row.text("market_id").ok_or_else(|| row_error(row, "there is no `market_id`"))?;
            let price = row
                .first_text(&["p", "forecast"])
                .and_then(|text| text.replace(',', ".").parse::<f64>().ok())
                .filter(|price| (0.0..=1.0).contains(price))
                .ok_or_else(|| row_error(row, "the forecast is not a price from 0 to 1"))?;
            if prices.insert((market, day_of(start)), price).is_some() {
                return Err(row_error(row, "an earlier row has the same market and day"));
            }
        }
        Ok(Self { name: file.stem(), prices })
    }

    /// Returns the predicted move, or `None` if the file has no row for the record's market and day.
    pub fn predict(&self, record: &Record) -> Option<f64> {
        Some(self.prices.get(&(record.market_id.clone(), day_of(record.target_time())))? - record.last().p)
    }
}
