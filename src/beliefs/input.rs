//! What a forecaster may see of a record. Every usable prediction is made from a [`Sight`], which holds no
//! target, z-score, attribution or later news.

use serde::{Deserialize, Serialize};

use super::record::{Point, Record};
use super::time::DAY;

/// Where the news is cut off. Prices always stop at the last one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Horizon {
    /// News up to the time of the price to predict, as in the paper
    Nowcast,
    /// News up to the last known price
    Forecast,
}

impl Horizon {
    pub const ALL: [Self; 2] = [Self::Nowcast, Self::Forecast];

    pub fn name(self) -> &'static str {
        if self == Self::Nowcast { "nowcast" } else { "forecast" }
    }

    fn cut_off(self, record: &Record) -> f64 {
        if self == Self::Nowcast { record.target_time() } else { record.last().t }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ForecastInput {
    pub question: String,
    pub description: Option<String>,
    /// Never empty.
    pub history: Vec<Point>,
    pub news: Vec<VisibleArticle>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct VisibleArticle {
    /// In the record's `news`.
    pub index: usize,
    pub text: String,
    /// Days from the news to the last price. Absent if the news came after it, so that no price reflects it yet.
    pub age: Option<f64>,
}

impl ForecastInput {
    pub fn of(record: &Record, horizon: Horizon) -> Self {
        let last = record.last().t;
        let seen = record.news.iter().enumerate().filter_map(|(index, article)| {
            // All that is known of an undated article is that its record lists it before the target.
            let known_at = article.published().map_or(record.target_time(), |moment| moment.known_at());
            let age = (known_at <= last).then_some((last - known_at) / DAY);
            let seen =
                (known_at <= horizon.cut_off(record)).then(|| VisibleArticle { index, text: article.text(), age });
            seen.filter(|seen| !seen.text.is_empty())
        });
        Self {
            question: record.question.clone(),
            description: record.description.clone().filter(|text| !text.trim().is_empty()),
            history: record.history.clone(),
            news: seen.collect(),
        }
    }

    pub fn last(&self) -> Point {
        self.history[self.history.len() - 1]
    }

    pub fn changes(&self) -> impl DoubleEndedIterator<Item = f64> {
        self.history.windows(2).map(|pair| pair[1].p - pair[0].p)
    }

    /// The mean size of the history's moves.
    pub fn volatility(&self) -> f64 {
        crate::stats::mean(self.changes().map(f64::abs)).unwrap_or(0.0)
    }

    /// As much of a move as keeps the price from 0 to 1.
    pub fn clamp_move(&self, change: f64) -> f64 {
        // Adding zero turns -0 into 0.
        change.clamp(-self.last().p, 1.0 - self.last().p) + 0.0
    }
}

/// What the cut-off does to the articles of records, if that is worth saying.
pub fn notes(records: &[Record]) -> Vec<String> {
    let dated = || records.iter().flat_map(|record| record.news.iter().map(move |news| (record, news.published())));
    let undated = dated().filter(|(_, moment)| moment.is_none()).count();
    let late = dated()
        .filter(|(record, moment)| moment.is_some_and(|moment| moment.known_at() > record.target_time()))
        .count();
    let notes = [
        (undated, "with no readable `published_at`, which only nowcasts use"),
        (late, "not known by their target's time, which nothing uses (a bare date counts as the end of its day)"),
    ];
    notes.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("articles {what}: {count}")).collect()
}
