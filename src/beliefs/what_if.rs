//! The price after events that the user makes up, rolled forward a day at a time.

use serde::Serialize;

use super::import::NEWS_WINDOW;
use super::model::Model;
use super::record::{Point, Record};
use super::sight::{Seen, Sight};
use super::time::DAY;
use super::watch::Watch;
use crate::error::Result;

/// A market as it stands before the first event.
pub struct Situation(Sight);

impl Situation {
    /// After the record's target, if that is known.
    pub fn after(record: &Record) -> Self {
        let history = record.history.iter().chain(&record.target).skip(record.target.iter().len()).copied().collect();
        Self(Sight { history, news: Vec::new(), ..Sight::of(record, super::Horizon::Forecast) })
    }

    /// A market that has been flat.
    pub fn at(question: &str, price: f64) -> Self {
        let history = vec![Point { t: 0.0, p: price }];
        Self(Sight { question: question.into(), description: None, history, news: Vec::new() })
    }
}

#[derive(Debug, Serialize)]
pub struct Path {
    pub question: String,
    pub last: f64,
    pub days: Vec<Day>,
}

#[derive(Debug, Serialize)]
pub struct Day {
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
    Situation(mut sight): Situation,
    events: &[String],
    days: usize,
    watch: &Watch,
) -> Result<Path> {
    let mut path = Path { question: sight.question.clone(), last: sight.last().p, days: Vec::new() };
    for day in 0..days.max(events.len()) {
        let event = events.get(day);
        sight.news.extend(event.map(|text| Seen { index: day, text: text.clone(), age: None }));
        let reading = model.read_all(&[("--event", &sight)], watch)?.remove(0);
        let own = event.map(|_| sight.news.len());
        let change = own.map_or_else(|| reading.change(), |row| reading.moves[row]);
        let next = Point { t: sight.last().t + DAY, p: sight.last().p + change };
        path.days.push(Day {
            day: day + 1,
            event: event.cloned(),
            weight: own.map(|row| reading.weights[row]),
            change,
            p: next.p,
        });

        sight.history.push(next);
        // An event is placed in the middle of its day.
        sight.news.iter_mut().for_each(|seen| seen.age = Some(seen.age.map_or(0.5, |age| age + 1.0)));
        sight.news.retain(|seen| seen.age.is_none_or(|age| (age + 1.0) * DAY < NEWS_WINDOW));
    }
    Ok(path)
}
