//! A record's next price, with its interval and the articles behind it.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::Value;

use super::context::JobContext;
use super::input::{ForecastInput, Horizon};
use super::model::card::{Calibration, ModelCard};
use super::model::conformal::{Interval, Prediction, scale};
use super::model::{Model, ModelOutput};
use super::record::{Record, seconds};
use crate::error::Result;

#[derive(Debug, PartialEq, Serialize)]
pub struct Forecast {
    pub market_id: String,
    pub question: String,
    pub horizon: Horizon,
    /// The time of the price that is predicted.
    #[serde(serialize_with = "seconds")]
    pub t: f64,
    pub last: f64,
    pub p: f64,
    #[serde(rename = "move")]
    pub change: f64,
    /// The paper's move, before the shrinkage.
    pub unshrunk: f64,
    pub interval: [f64; 2],
    pub level: f64,
    /// The time of the newest outcome behind the interval.
    #[serde(serialize_with = "seconds")]
    pub calibrated_until: f64,
    pub no_news_weight: f64,
    /// Heaviest first.
    pub articles: Vec<WeightedArticle>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct WeightedArticle {
    pub news_idx: usize,
    pub title: String,
    pub published_at: Value,
    pub weight: f64,
    /// If this article is the one that moves the price.
    #[serde(rename = "move")]
    pub change: f64,
}

/// What the model sees of each record, and makes of it.
type Readings = Vec<(ForecastInput, ModelOutput)>;

#[derive(Clone, Copy)]
pub struct ForecastSettings<'a> {
    pub horizon: Horizon,
    pub level: f64,
    /// Each interval adapts to those of these records whose targets were known at its last price.
    pub known: &'a [Record],
}

pub fn forecast(
    model: &mut Model,
    card: &ModelCard,
    records: &[&Record],
    settings: ForecastSettings,
    context: &JobContext,
) -> Result<Vec<Forecast>> {
    Ok(forecast_with_readings(model, card, records, settings, context)?.0)
}

/// The one source of intervals, so that `eval` measures those that `forecast` and `what-if` give.
pub(super) fn forecast_with_readings(
    model: &mut Model,
    card: &ModelCard,
    records: &[&Record],
    settings: ForecastSettings,
    context: &JobContext,
) -> Result<(Vec<Forecast>, Readings)> {
    let fit = card.fit(settings.horizon);
    // Errors on the days that the model learned from are too small, or are among its stored errors already.
    let outcome = |record: &Record| record.target.filter(|target| target.t > card.trained_until());
    let last_issued = records.iter().map(|record| record.last().t).fold(f64::NEG_INFINITY, f64::max);
    let requested: HashSet<_> =
        records.iter().map(|record| (&record.market_id, record.target_time().to_bits())).collect();
    let others = settings.known.iter().filter(|record| {
        outcome(record).is_some_and(|target| target.t <= last_issued)
            && !requested.contains(&(&record.market_id, record.target_time().to_bits()))
    });
    let replayed: Vec<_> = records.iter().copied().chain(others).collect();

    let mut readings = read(model, &replayed, settings.horizon, context)?;
    let predictions = replayed.iter().zip(&readings).map(|(record, (input, reading))| Prediction {
        issued_at: input.last().t,
        price: input.last().p + shrunk(fit, input, reading),
        scale: scale(input),
        outcome: outcome(record),
    });
    let intervals = fit.errors.intervals(&predictions.collect::<Vec<_>>(), settings.level);
    readings.truncate(records.len());
    let forecasts = records.iter().zip(&readings).zip(intervals);
    let forecasts = forecasts.map(|((record, read), interval)| Forecast::of(record, read, interval, card, settings));
    Ok((forecasts.collect(), readings))
}

fn shrunk(fit: &Calibration, input: &ForecastInput, reading: &ModelOutput) -> f64 {
    input.clamp_move(fit.shrinkage.apply(reading.change()))
}

pub(super) fn read(model: &mut Model, records: &[&Record], horizon: Horizon, context: &JobContext) -> Result<Readings> {
    let inputs: Vec<_> = records.iter().map(|record| ForecastInput::of(record, horizon)).collect();
    let placed: Vec<_> = records.iter().map(|record| record.location.as_str()).zip(&inputs).collect();
    let readings = model.read_all(&placed, context)?;
    Ok(inputs.into_iter().zip(readings).collect())
}

impl Forecast {
    /// `record` gives only the names of things.
    fn of(
        record: &Record,
        (input, reading): &(ForecastInput, ModelOutput),
        interval: Interval,
        card: &ModelCard,
        ForecastSettings { horizon, level, .. }: ForecastSettings,
    ) -> Self {
        let last = input.last().p;
        let change = shrunk(card.fit(horizon), input, reading);
        let weighed = input.news.iter().zip(1..).map(|(seen, row)| WeightedArticle {
            news_idx: seen.index,
            title: record.news[seen.index].headline().into(),
            published_at: record.news[seen.index].published_at.clone(),
            weight: reading.weights[row],
            change: reading.moves[row],
        });
        let mut articles: Vec<_> = weighed.collect();
        articles.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        Self {
            market_id: record.market_id.clone(),
            question: record.question.clone(),
            horizon,
            t: record.target_time(),
            last,
            p: last + change,
            change,
            unshrunk: reading.change(),
            interval: interval.bounds,
            level,
            calibrated_until: interval.adapted_until.unwrap_or(card.trained_until()),
            no_news_weight: reading.weights[0],
            articles,
        }
    }
}
