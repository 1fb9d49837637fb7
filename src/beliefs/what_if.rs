//! Predicts the price after hypothetical events. The model is rolled out one day at a time, and each predicted
//! price joins the history for the next day.

use serde::Serialize;

use super::context::JobContext;
use super::forecast::{Forecast, ForecastSettings, forecast};
use super::input::{ForecastInput, Horizon, VisibleArticle};
use super::model::Model;
use super::model::card::ModelCard;
use super::record::{Article, NEWS_WINDOW, Point, Record};
use super::time::DAY;
use crate::error::Result;

/// The location that errors give for a hypothetical event, which has no file and line.
const EVENT_LOCATION: &str = "--event";

/// A market as it stands before the first event.
pub struct MarketState<'a> {
    /// The question and the prices. It has no news and no target.
    record: Record,
    /// The records that the market was taken from, or `None` if the user gave only a question and a price.
    known: Option<&'a [Record]>,
}

impl<'a> MarketState<'a> {
    /// The market at the record's newest price, which is its target if it has one. The history keeps its length.
    pub fn from_record(record: &Record, known: &'a [Record]) -> Self {
        let mut history = record.history.clone();
        if let Some(target) = record.target {
            history.remove(0);
            history.push(target);
        }
        let record = Record { history, target: None, news: Vec::new(), ..record.clone() };
        Self { record, known: Some(known) }
    }

    /// A market with one price and no past moves.
    pub fn from_price(question: &str, price: f64) -> Self {
        let history = vec![Point { t: 0.0, p: price }];
        Self { record: Record { question: question.into(), history, ..Record::default() }, known: None }
    }

    /// Returns `None` for a market with no records, because an interval is scaled by the market's past moves.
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
        let record = Record { news, location: EVENT_LOCATION.into(), ..self.record.clone() };
        let settings = ForecastSettings { horizon: Horizon::Nowcast, level, known };
        Ok(forecast(model, card, &[&record], settings, context)?.pop())
    }
}

#[derive(Debug, Serialize)]
pub struct Rollout {
    pub question: String,
    /// The price before the first event.
    pub last: f64,
    pub days: Vec<RolloutDay>,
    /// What `forecast` gives for day 1 if the first event is its only news. Later days have no interval, because
    /// `eval` measures none beyond one day.
    pub nowcast: Option<Forecast>,
}

#[derive(Debug, Serialize)]
pub struct RolloutDay {
    /// The number of the day, counted from 1.
    pub day: usize,
    pub event: Option<String>,
    /// The prior's probability that the event moves this market at all.
    pub weight: Option<f64>,
    #[serde(rename = "move")]
    pub change: f64,
    pub p: f64,
}

/// Rolls the price out over `days` days, with one event on each of the first days.
///
/// On the day of an event, that event is taken to be the cause, and the price makes the whole move that the model
/// predicts for it. On a day with no event, the earlier events are old news and count by their weights: applying their
/// whole move again would compound one event into several.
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
    let nowcast = match events.first() {
        Some(event) => market.nowcast(model, card, event, level, context)?,
        None => None,
    };
    let mut rollout = Rollout { question: input.question.clone(), last: input.last().p, days: Vec::new(), nowcast };
    for day in 0..days.max(events.len()) {
        let event = events.get(day);
        if let Some(text) = event {
            input.news.push(VisibleArticle { index: day, text: text.clone(), age: None });
        }
        let output = model.infer(&[(EVENT_LOCATION, &input)], context)?.remove(0);
        // Row 0 is "no news", so the row of the last article is the number of articles.
        let event_row = event.map(|_| input.news.len());
        let change = event_row.map_or_else(|| output.expected_move(), |row| output.moves[row]);
        let next = Point { t: input.last().t + DAY, p: input.last().p + change };
        rollout.days.push(RolloutDay {
            day: day + 1,
            event: event.cloned(),
            weight: event_row.map(|row| output.weights[row]),
            change,
            p: next.p,
        });

        input.history.push(next);
        for article in &mut input.news {
            // An event is placed in the middle of its day.
            article.age = Some(article.age.map_or(0.5, |age| age + 1.0));
        }
        input.news.retain(|article| article.age.is_none_or(|age| (age + 1.0) * DAY < NEWS_WINDOW));
    }
    Ok(rollout)
}
