//! From price histories and a news feed to records.

mod daily;
mod news;
mod prices;
mod rank;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use self::news::Feed;
pub use self::prices::{Reading, Series, Unit, read_all};
pub use self::rank::Ranker;
use super::record::{Record, VERSION};
use super::time::DAY;
use crate::error::{Error, Result};

/// A record's news is from this long before its target.
pub const NEWS_WINDOW: f64 = 3.0 * DAY;

pub struct Settings {
    /// Days of prices in a record.
    pub history: usize,
    /// Most articles in a record.
    pub articles: usize,
    /// Add a record for each market, for the price after its last. Its interval adapts to the records before it.
    pub latest: bool,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Counts {
    pub markets: usize,
    pub records: usize,
    pub records_without_news: usize,
    /// Rows or candles with no price.
    pub empty_prices: usize,
    /// Days between a market's first and last price that have none.
    pub missing_days: usize,
    /// Markets with too few days for a record.
    pub too_short: Vec<String>,
    pub articles: usize,
    pub duplicate_articles: usize,
    pub articles_without_time: usize,
    /// Those of them that a record could not use, as their day had begun at its target's time but not ended.
    pub excluded_without_time: usize,
}

pub fn records(markets: &[Series], feed: &Feed, ranker: &Ranker, settings: &Settings) -> Result<(Vec<Record>, Counts)> {
    let (mut records, mut counts) = (Vec::new(), Counts::default());
    let mut excluded = vec![false; feed.entries.len()];
    for (number, market) in markets.iter().enumerate() {
        let days = daily::Days::of(&market.points);
        let mut steps = days.steps(settings.history);
        if settings.latest {
            steps.extend(days.latest(settings.history));
        }
        counts.empty_prices += market.empty;
        counts.missing_days += days.missing();
        counts.too_short.extend(steps.is_empty().then(|| market.market_id.clone()));
        for daily::Step { history, target, z_score } in steps {
            let mut record = Record {
                version: Some(VERSION),
                market_id: market.market_id.clone(),
                event_id: market.event_id.clone(),
                question: market.question.clone(),
                description: market.description.clone(),
                history,
                target,
                z_score,
                ..Record::default()
            };
            let (last, due) = (record.last().t, record.target_time());
            for at in feed.known_between(due, due + DAY) {
                excluded[at] |= feed.entries[at].published.start < due;
            }
            // The window is measured from the last price, so that the target's time decides nothing before it.
            let (earlier, later) = (feed.known_between(last + DAY - NEWS_WINDOW, last), feed.known_between(last, due));
            let chosen = ranker.choose(number, earlier, later, settings.articles);
            record.news = chosen.into_iter().map(|at| feed.entries[at].article.clone()).collect();
            records.push(record);
        }
    }
    if records.is_empty() {
        let longest = markets.iter().map(|market| daily::Days::of(&market.points).len()).max().unwrap_or(0);
        let needed = settings.history + usize::from(!settings.latest);
        return Err(Error::input(format!(
            "no market has prices over {needed} days in a row; the longest has {longest} with a price"
        ))
        .help("give a longer history of daily prices, or lower --history"));
    }
    let counts = Counts {
        markets: markets.len() - counts.too_short.len(),
        records: records.len(),
        records_without_news: records.iter().filter(|record| record.news.is_empty()).count(),
        articles: feed.entries.len(),
        duplicate_articles: feed.duplicates,
        articles_without_time: feed.entries.iter().filter(|entry| !entry.published.has_time).count(),
        excluded_without_time: excluded.iter().filter(|is_excluded| **is_excluded).count(),
        ..counts
    };
    Ok((records, counts))
}
