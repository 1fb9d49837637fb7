//! Builds records from price histories and a news feed. `prices` and `news` read the files, `daily` cuts each market
//! into windows, and `rank` chooses the articles of each window.

mod daily;
mod news;
mod prices;
mod rank;
#[cfg(test)]
mod tests;

use serde::Serialize;

use self::daily::{DailyPrices, Window};
pub use self::news::Feed;
pub use self::prices::{PriceOptions, Series, Unit, read_all};
pub use self::rank::Ranker;
use super::record::{NEWS_WINDOW, Record, VERSION};
use super::time::DAY;
use crate::error::{Error, Result};

pub struct Settings {
    /// The number of days of prices in a record.
    pub history: usize,
    /// The largest number of articles in a record.
    pub articles: usize,
    /// Whether each market also gets a record with no target, for the day after its last price.
    pub latest: bool,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Counts {
    pub markets: usize,
    pub records: usize,
    pub records_without_news: usize,
    /// The rows or candlesticks that have no price.
    pub empty_prices: usize,
    /// The days with no price between a market's first price and its last.
    pub missing_days: usize,
    /// The ids of the markets that have too few days for a record.
    pub too_short: Vec<String>,
    pub articles: usize,
    pub duplicate_articles: usize,
    pub articles_without_time: usize,
    /// The articles with a bare date that some record could not use, because its target falls within their day.
    pub excluded_without_time: usize,
}

pub fn records(markets: &[Series], feed: &Feed, ranker: &Ranker, settings: &Settings) -> Result<(Vec<Record>, Counts)> {
    let mut records = Vec::new();
    let mut counts = Counts::default();
    let mut excluded = vec![false; feed.entries.len()];
    for (market_index, market) in markets.iter().enumerate() {
        let days = DailyPrices::of(&market.points);
        let mut windows = days.windows(settings.history);
        if settings.latest
            && let Some(latest) = days.latest_window(settings.history)
        {
            windows.push(latest);
        }
        counts.empty_prices += market.empty_prices;
        counts.missing_days += days.missing_days();
        if windows.is_empty() {
            counts.too_short.push(market.market_id.clone());
        }
        for Window { history, target, z_score } in windows {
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
            let last_time = record.last().t;
            let target_time = record.target_time();
            for index in feed.known_between(target_time, target_time + DAY) {
                excluded[index] |= feed.entries[index].published.start < target_time;
            }
            // The start is measured from the last price, so that the target's time cannot affect the earlier news.
            let earlier = feed.known_between(last_time + DAY - NEWS_WINDOW, last_time);
            let later = feed.known_between(last_time, target_time);
            let chosen = ranker.choose(market_index, earlier, later, settings.articles);
            record.news = chosen.into_iter().map(|index| feed.entries[index].article.clone()).collect();
            records.push(record);
        }
    }
    if records.is_empty() {
        let longest = markets.iter().map(|market| DailyPrices::of(&market.points).len()).max().unwrap_or(0);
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
