//! Predicts each record's next price with a trained model. A forecast also has a prediction interval, and the
//! weight and the move of each article.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::Value;

use super::context::JobContext;
use super::input::Horizon;
use super::model::card::ModelCard;
use super::model::conformal::{Interval, Prediction, error_scale};
use super::model::{Inference, Model};
use super::record::{Record, serialize_seconds};
use crate::error::Result;

#[derive(Debug, PartialEq, Serialize)]
pub struct Forecast {
    pub market_id: String,
    pub question: String,
    pub horizon: Horizon,
    /// The time of the predicted price.
    #[serde(serialize_with = "serialize_seconds")]
    pub t: f64,
    /// The last known price.
    pub last: f64,
    /// The predicted price.
    pub p: f64,
    #[serde(rename = "move")]
    pub change: f64,
    /// The move before shrinkage, which is the paper's prediction.
    pub unshrunk: f64,
    pub interval: [f64; 2],
    /// The coverage that the interval aims at.
    pub level: f64,
    /// The time of the newest outcome that the interval has adapted to.
    #[serde(serialize_with = "serialize_seconds")]
    pub calibrated_until: f64,
    pub no_news_weight: f64,
    /// The visible articles, with the highest weight first.
    pub articles: Vec<WeightedArticle>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct WeightedArticle {
    pub news_idx: usize,
    pub title: String,
    pub published_at: Value,
    /// The prior's probability that this article is the one that moves the price.
    pub weight: f64,
    /// The predicted move, given that this article is the one that moves the price.
    #[serde(rename = "move")]
    pub change: f64,
}

#[derive(Clone, Copy)]
pub struct ForecastSettings<'a> {
    pub horizon: Horizon,
    /// The coverage that the intervals aim at.
    pub level: f64,
    /// The records that the intervals adapt to. An interval uses only the targets that were known at its last price.
    pub known: &'a [Record],
}

pub fn forecast(
    model: &mut Model,
    card: &ModelCard,
    records: &[&Record],
    settings: ForecastSettings,
    context: &JobContext,
) -> Result<Vec<Forecast>> {
    let (forecasts, _) = forecast_with_inferences(model, card, records, settings, context)?;
    Ok(forecasts)
}

/// Returns each record's forecast, and the inference that it was made from. All intervals are computed here, so
/// `eval` measures the same ones that `forecast` and `what-if` give.
pub(super) fn forecast_with_inferences(
    model: &mut Model,
    card: &ModelCard,
    records: &[&Record],
    settings: ForecastSettings,
    context: &JobContext,
) -> Result<(Vec<Forecast>, Vec<Inference>)> {
    let calibration = card.calibration(settings.horizon);
    // Errors on the days that the model was trained on are too small, or are among its stored scores already.
    let new_outcome = |record: &Record| record.target.filter(|target| target.t > card.trained_until());
    let last_issued = records.iter().map(|record| record.last().t).fold(f64::NEG_INFINITY, f64::max);
    let requested: HashSet<_> =
        records.iter().map(|record| (&record.market_id, record.target_time().to_bits())).collect();
    let others = settings.known.iter().filter(|record| {
        new_outcome(record).is_some_and(|target| target.t <= last_issued)
            && !requested.contains(&(&record.market_id, record.target_time().to_bits()))
    });
    let replayed: Vec<_> = records.iter().copied().chain(others).collect();

    let mut inferences = model.infer_records(&replayed, settings.horizon, context)?;
    let predictions = replayed.iter().zip(&inferences).map(|(record, inference)| Prediction {
        issued_at: inference.input.last().t,
        price: inference.input.last().p + inference.shrunk_move(calibration.shrinkage),
        scale: error_scale(&inference.input),
        outcome: new_outcome(record),
    });
    let intervals = calibration.scores.intervals(&predictions.collect::<Vec<_>>(), settings.level);
    inferences.truncate(records.len());
    let forecasts = records
        .iter()
        .zip(&inferences)
        .zip(intervals)
        .map(|((record, inference), interval)| Forecast::of(record, inference, interval, card, settings))
        .collect();
    Ok((forecasts, inferences))
}

impl Forecast {
    /// `record` supplies only ids, titles and times. No predicted number comes from it.
    fn of(
        record: &Record,
        inference: &Inference,
        interval: Interval,
        card: &ModelCard,
        ForecastSettings { horizon, level, .. }: ForecastSettings,
    ) -> Self {
        let Inference { input, output } = inference;
        let last = input.last().p;
        let change = inference.shrunk_move(card.calibration(horizon).shrinkage);
        let articles = input.news.iter().zip(1..).map(|(article, row)| WeightedArticle {
            news_idx: article.index,
            title: record.news[article.index].headline().into(),
            published_at: record.news[article.index].published_at.clone(),
            weight: output.weights[row],
            change: output.moves[row],
        });
        let mut articles: Vec<_> = articles.collect();
        articles.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        Self {
            market_id: record.market_id.clone(),
            question: record.question.clone(),
            horizon,
            t: record.target_time(),
            last,
            p: last + change,
            change,
            unshrunk: output.expected_move(),
            interval: interval.bounds,
            level,
            calibrated_until: interval.adapted_until.unwrap_or(card.trained_until()),
            no_news_weight: output.weights[0],
            articles,
        }
    }
}
