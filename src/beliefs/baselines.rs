//! What a forecaster must beat: rules that see prices alone, a model that is simply asked, and forecasts
//! from a file.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::input::ForecastInput;
use super::prompts;
use super::record::Record;
use super::time::{self, Timestamp, day_of};
use crate::error::Result;
use crate::files::{Row, UserFile, table};
use crate::llm::{Llm, Sampling};

/// Keeps the regression solvable where prices never moved.
const RIDGE: f64 = 1e-9;

/// Fitted on the days that the model learned from, over all markets: 16 days are too few to fit on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PriceBaselines {
    /// The newest price's weight in exponential smoothing.
    pub smoothing: f64,
    /// The weights of the last move and of the one before.
    pub autoregression: [f64; 2],
}

impl PriceBaselines {
    /// Each sight comes with its realised move.
    pub fn fit(examples: &[(&ForecastInput, f64)]) -> Self {
        let total =
            |term: &dyn Fn(&ForecastInput, f64) -> f64| examples.iter().map(|(input, y)| term(input, *y)).sum::<f64>();
        let squares = |weight: f64| total(&|input, change| (smoothed(input, weight) - change).powi(2));
        let weights = (1..=20).map(|step| f64::from(step) / 20.0);
        let smoothing = weights.min_by(|a, b| squares(*a).total_cmp(&squares(*b))).unwrap_or(1.0);

        let [aa, ab, bb] = [(0, 0), (0, 1), (1, 1)].map(|(i, j)| total(&|input, _| lags(input)[i] * lags(input)[j]));
        let [ay, by] = [0, 1].map(|i| total(&|input, change| lags(input)[i] * change));
        let (aa, bb) = (aa + RIDGE, bb + RIDGE);
        Self {
            smoothing,
            autoregression: [bb * ay - ab * by, aa * by - ab * ay].map(|part| part / (aa * bb - ab * ab)),
        }
    }

    /// Each rule's name and move.
    pub fn predict(self, input: &ForecastInput) -> [(&'static str, f64); 4] {
        [
            ("no-change", 0.0),
            ("drift", crate::stats::mean(input.changes()).unwrap_or(0.0)),
            ("smoothing", smoothed(input, self.smoothing)),
            ("autoregression", lags(input).iter().zip(self.autoregression).map(|(lag, weight)| lag * weight).sum()),
        ]
        .map(|(name, change)| (name, input.clamp_move(change)))
    }
}

fn smoothed(input: &ForecastInput, weight: f64) -> f64 {
    let level = input.history.iter().fold(input.history[0].p, |level, point| weight * point.p + (1.0 - weight) * level);
    level - input.last().p
}

fn lags(input: &ForecastInput) -> [f64; 2] {
    let mut backwards = input.changes().rev();
    [(); 2].map(|()| backwards.next().unwrap_or(0.0))
}

/// The move that a model gives when it is shown the prices and the news. Absent if it writes no price, and that
/// reply is discarded from the call cache.
pub async fn prompted(llm: &dyn Llm, input: &ForecastInput) -> Result<Option<f64>> {
    let prompt = prompts::next_price(input)?;
    let sampling = Sampling::greedy(6);
    let reply = llm.generate(prompt.clone(), sampling.clone()).await?.text;
    let number = reply.trim_start().split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
    let price = number.trim_end_matches('.').parse::<f64>().ok().filter(|price| (0.0..=1.0).contains(price));
    if price.is_none() {
        llm.discard(&prompt, &sampling)?;
    }
    // It was shown the last price rounded, and repeating that is no move.
    Ok(price.map(|price| input.clamp_move(price - prompts::rounded(input.last().p))))
}

/// Another model's prices, by market and UTC day.
pub struct ExternalForecasts {
    pub name: String,
    prices: HashMap<(String, i64), f64>,
}

impl ExternalForecasts {
    pub fn read(file: &UserFile) -> Result<Self> {
        const COLUMNS: &str = "each row needs `market_id`, the target's time in `t` or `date`, and the forecast in `p`";
        let rows = table::read(file, "market_id").map_err(|error| error.or_help(COLUMNS))?;
        let refuse = |row: &Row, cause: &str| file.error_on(row.line, cause).help(COLUMNS);
        let dates =
            rows.iter().map(|row| Ok((row.line, time::cell(row).ok_or_else(|| refuse(row, "there is no time"))?)));
        let mut prices = HashMap::new();
        for (row, moment) in rows.iter().zip(Timestamp::column(file, &dates.collect::<Result<Vec<_>>>()?)?) {
            let market = row.text("market_id").ok_or_else(|| refuse(row, "there is no `market_id`"))?;
            let price = row.first_text(&["p", "forecast"]).and_then(|text| text.replace(',', ".").parse::<f64>().ok());
            let price = price.filter(|price| (0.0..=1.0).contains(price));
            let price = price.ok_or_else(|| refuse(row, "the forecast is not a price from 0 to 1"))?;
            if prices.insert((market, day_of(moment.start)), price).is_some() {
                return Err(refuse(row, "an earlier row has the same market and day"));
            }
        }
        Ok(Self { name: file.stem(), prices })
    }

    pub fn predict(&self, record: &Record) -> Option<f64> {
        Some(self.prices.get(&(record.market_id.clone(), day_of(record.target_time())))? - record.last().p)
    }
}
