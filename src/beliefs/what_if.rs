//! The price after events that the user makes up, rolled forward a day at a time.

use serde::Serialize;

use super::context::JobContext;
use super::forecast::{Forecast, ForecastSettings, forecast};
use super::import::NEWS_WINDOW;
use super::input::{ForecastInput, Horizon, VisibleArticle};
use super::model::Model;
use super::model::card::ModelCard;
use super::record::{Article, Point, Record};
use super::time::DAY;
use crate::error::Result;

/// A market as it stands before the first event.
pub struct MarketState<'a> {
    /// With no news and no target.
    record: Record,
    /// The records that the market is among, if it is in any.
    known: Option<&'a [Record]>,
}

impl<'a> MarketState<'a> {
    /// After the record's target, if that is known.
    pub fn after(record: &Record, known: &'a [Record]) -> Self {
        let history = record.history.iter().chain(&record.target).skip(record.target.iter().len()).copied().collect();
        let record = Record { history, target: None, news: Vec::new(), ..record.clone() };
        Self { record, known: Some(known) }
    }

    /// A market that has been flat.
    pub fn at(question: &str, price: f64) -> Self {
        let history = vec![Point { t: 0.0, p: price }];
        Self { record: Record { question: question.into(), history, ..Record::default() }, known: None }
    }

    /// Absent for a market with no records, as an interval is scaled by its past moves.
    fn nowcast(
        &self,
        model: &mut Model,
        card: &ModelCard,
        event: &str,
        level: f64,
        context: &JobContext,
    ) -> Result<Option<Forecast>> {
        let Some(known) = self.known else { return Ok(None) };
        // An undated article counts as news since the last price.
        let news = vec![Article { title: event.into(), ..Article::default() }];
        let record = Record { news, place: "--event".into(), ..self.record.clone() };
        let settings = ForecastSettings { horizon: Horizon::Nowcast, level, known };
        Ok(forecast(model, card, &[&record], settings, context)?.pop())
    }
}

#[derive(Debug, Serialize)]
pub struct Rollout {
    pub question: String,
    pub last: f64,
    pub days: Vec<RolloutDay>,
    /// What `forecast` gives for day 1 if the first event is its only news. Later days have no interval, as `eval`
    /// measures none beyond one day.
    pub nowcast: Option<Forecast>,
}

#[derive(Debug, Serialize)]
pub struct RolloutDay {
    /// From 1.
    pub day: usize,
    pub event: Option<String>,
    /// How likely the model thinks it that the event moves this market at all.
    pub weight: Option<f64>,
    #[serde(rename = "move")]
    pub change: f64,
    pub p: f64,
}

/// One event happens on each of the first days. On its own day an event is taken to be what moves the price,
/// by its μ. On a day with none, the earlier ones are old news, and count by their weights: their whole
/// move again would compound one event into several.
pub fn what_if(
    model: &mut Model,
    card: &ModelCard,
    market: &MarketState,
    events: &[String],
    days: usize,
    level: f64,
    context: &JobContext,
) -> Result<Rollout> {
    let mut input = ForecastInput::of(&market.record, Horizon::Forecast);
    let nowcast = events.first().map_or(Ok(None), |event| market.nowcast(model, card, event, level, context))?;
    let mut path = Rollout { question: input.question.clone(), last: input.last().p, days: Vec::new(), nowcast };
    for day in 0..days.max(events.len()) {
        let event = events.get(day);
        input.news.extend(event.map(|text| VisibleArticle { index: day, text: text.clone(), age: None }));
        let reading = model.read_all(&[("--event", &input)], context)?.remove(0);
        let event_row = event.map(|_| input.news.len());
        let change = event_row.map_or_else(|| reading.change(), |row| reading.moves[row]);
        let next = Point { t: input.last().t + DAY, p: input.last().p + change };
        path.days.push(RolloutDay {
            day: day + 1,
            event: event.cloned(),
            weight: event_row.map(|row| reading.weights[row]),
            change,
            p: next.p,
        });

        input.history.push(next);
        // An event is placed in the middle of its day.
        input.news.iter_mut().for_each(|seen| seen.age = Some(seen.age.map_or(0.5, |age| age + 1.0)));
        input.news.retain(|seen| seen.age.is_none_or(|age| (age + 1.0) * DAY < NEWS_WINDOW));
    }
    Ok(path)
}
