//! The part of a record that a forecaster may see. Every prediction but the oracle's is made from a
//! [`ForecastInput`], which holds no target, z-score, attribution or later news, so that none of them can leak.

use serde::{Deserialize, Serialize};

use super::record::{Point, Record};
use super::time::DAY;

/// Where the news is cut off. The prices always stop at the last one of the history.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Horizon {
    /// The news up to the time of the predicted price, as in the paper
    Nowcast,
    /// Only the news up to the last known price
    Forecast,
}

impl Horizon {
    pub const ALL: [Self; 2] = [Self::Nowcast, Self::Forecast];

    pub fn name(self) -> &'static str {
        match self {
            Self::Nowcast => "nowcast",
            Self::Forecast => "forecast",
        }
    }

    fn cut_off(self, record: &Record) -> f64 {
        match self {
            Self::Nowcast => record.target_time(),
            Self::Forecast => record.last().t,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ForecastInput {
    pub question: String,
    pub description: Option<String>,
    /// The prices, oldest first. There is at least one.
    pub history: Vec<Point>,
    pub news: Vec<VisibleArticle>,
}

/// An article that was known by the cut-off.
#[derive(Debug, Clone, PartialEq)]
pub struct VisibleArticle {
    /// The article's index in the record's `news`.
    pub index: usize,
    pub text: String,
    /// The days from the article to the last price, or `None` if it came later, so that no price reflects it yet.
    pub age: Option<f64>,
}

impl ForecastInput {
    pub fn of(record: &Record, horizon: Horizon) -> Self {
        let last_time = record.last().t;
        let visible = record.news.iter().enumerate().filter_map(|(index, article)| {
            // All that is known of an undated article is that it came before the target.
            let known_at = article.published().map_or(record.target_time(), |published| published.known_at());
            let age = (known_at <= last_time).then_some((last_time - known_at) / DAY);
            (known_at <= horizon.cut_off(record)).then(|| VisibleArticle { index, text: article.text(), age })
        });
        Self {
            question: record.question.clone(),
            description: record.description.clone().filter(|text| !text.trim().is_empty()),
            history: record.history.clone(),
            news: visible.filter(|article| !article.text.is_empty()).collect(),
        }
    }

    pub fn last(&self) -> Point {
        self.history[self.history.len() - 1]
    }

    pub fn changes(&self) -> impl DoubleEndedIterator<Item = f64> {
        self.history.windows(2).map(|pair| pair[1].p - pair[0].p)
    }

    /// The mean absolute move of the history.
    pub fn volatility(&self) -> f64 {
        crate::stats::mean(self.changes().map(f64::abs)).unwrap_or(0.0)
    }

    /// Limits a move so that the price stays between 0 and 1.
    pub fn clamp_move(&self, change: f64) -> f64 {
        // Adding zero turns -0 into 0.
        change.clamp(-self.last().p, 1.0 - self.last().p) + 0.0
    }

    /// The possible causes of a move, in the order of the model's rows: `None` for "no news", and then each article.
    pub fn candidates(&self) -> impl Iterator<Item = Option<&VisibleArticle>> {
        std::iter::once(None).chain(self.news.iter().map(Some))
    }
}

/// Notes for the user that count the articles which a cut-off hides: the undated ones and the late ones.
pub fn notes(records: &[Record]) -> Vec<String> {
    let mut undated = 0;
    let mut late = 0;
    for record in records {
        for article in &record.news {
            match article.published() {
                None => undated += 1,
                Some(published) if published.known_at() > record.target_time() => late += 1,
                Some(_) => {}
            }
        }
    }
    let notes = [
        (undated, "with no readable `published_at`, which only nowcasts use"),
        (late, "from after their target's time, which are ignored (a bare date counts as the end of its day)"),
    ];
    notes.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("articles {what}: {count}")).collect()
}
