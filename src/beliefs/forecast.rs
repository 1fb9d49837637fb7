//! A record's next price, with its interval and the articles behind it.

use serde::Serialize;
use serde_json::Value;

use super::card::Card;
use super::model::{Model, Reading};
use super::record::{Record, seconds};
use super::sight::{Horizon, Sight};
use super::watch::Watch;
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
    pub no_news_weight: f64,
    /// Heaviest first.
    pub articles: Vec<Weighed>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Weighed {
    pub news_idx: usize,
    pub title: String,
    pub published_at: Value,
    pub weight: f64,
    /// If this article is the one that moves the price.
    #[serde(rename = "move")]
    pub change: f64,
}

pub fn forecast(
    model: &mut Model,
    card: &Card,
    records: &[&Record],
    horizon: Horizon,
    level: f64,
    watch: &Watch,
) -> Result<Vec<Forecast>> {
    let read = read(model, records, horizon, watch)?;
    Ok(records.iter().zip(&read).map(|(record, own)| Forecast::of(record, horizon, own, card, level)).collect())
}

/// What the model sees of each record, and makes of it.
pub(super) fn read(
    model: &mut Model,
    records: &[&Record],
    horizon: Horizon,
    watch: &Watch,
) -> Result<Vec<(Sight, Reading)>> {
    let sights: Vec<_> = records.iter().map(|record| Sight::of(record, horizon)).collect();
    let placed: Vec<_> = records.iter().map(|record| record.place.as_str()).zip(&sights).collect();
    let readings = model.read_all(&placed, watch)?;
    Ok(sights.into_iter().zip(readings).collect())
}

impl Forecast {
    /// `record` gives only the names of things.
    pub(super) fn of(
        record: &Record,
        horizon: Horizon,
        (sight, reading): &(Sight, Reading),
        card: &Card,
        level: f64,
    ) -> Self {
        let (fit, last) = (card.fit(horizon), sight.last().p);
        let change = sight.possible(fit.shrinkage.apply(reading.change()));
        let weighed = sight.news.iter().zip(1..).map(|(seen, row)| Weighed {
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
            t: record.due(),
            last,
            p: last + change,
            change,
            unshrunk: reading.change(),
            interval: fit.errors.interval(sight, last + change, level),
            level,
            no_news_weight: reading.weights[0],
            articles,
        }
    }
}
