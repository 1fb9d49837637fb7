//! The parsers behind `hearsay beliefs`: of prices, of news, and of the records that are made from them.

use super::check_file_parser;
use crate::beliefs::import::{self, Feed, PriceOptions, Ranker, Settings};
use crate::beliefs::{notes, record};
use crate::error::Result;
use crate::files::UserFile;

const PRICES: [&str; 5] = [
    "market_id,question,date,price\na,Will it?,2031-01-01,0.5\na,,2031-01-02,0.55\na,,2031-01-03,0.6\na,,2031-01-04,0.4\n",
    "Prices\nDate (UTC);Yes;No\n13.01.2031 00:00;0,5;0,5\n14.01.2031 00:00;0,55;0,45\n15.01.2031 00:00;0,6;0,4\n",
    "timestamp,price_close\n\"Jan 1, 2031\",49\n2031-01-02 00:00:00,51\n2031/01/03,60\n",
    r#"{"history": [{"t": 1924992000, "p": 0.5}, {"t": 1925078400, "p": 0.6}, {"t": 1925164800, "p": 0.7}]}"#,
    r#"{"ticker": "A", "candlesticks": [{"end_period_ts": 1924992000, "price": {"close": 50}},
        {"end_period_ts": 1925078400, "price": {"close_dollars": "0.6"}}, {"end_period_ts": 1925164800, "price": {"mean": 7}}]}"#,
];

const NEWS: [&str; 2] = [
    "title,published_at,text\n\"It will, they say\",2031-01-02T10:00:00+01:00,More.\nIt won't,3 January 2031,\n",
    "{\"title\": \"It will\", \"published_at\": \"Thu, 02 Jan 2031 10:00:00 GMT\"}\n{\"headline\": \"No\", \"date\": 1925078400}",
];

fn records(prices: UserFile, news: UserFile) -> Result<Vec<record::Record>> {
    let series = import::read_all(&[prices], &PriceOptions::default(), &|_| ())?;
    let feed = Feed::read(&[news])?;
    let settings = Settings { history: 2, articles: 2, latest: false };
    Ok(import::records(&series, &feed, &Ranker::by_bm25(&series, &feed), &settings)?.0)
}

#[test]
fn edited_prices_are_read_or_refused() {
    check_file_parser(&PRICES, |file| records(file, UserFile::new("news", NEWS[0])));
}

#[test]
fn edited_news_is_read_or_refused() {
    check_file_parser(&NEWS, |file| records(UserFile::new("prices", PRICES[0]), file));
}

#[test]
fn an_edited_record_is_read_or_refused() {
    let records = records(UserFile::new("prices", PRICES[0]), UserFile::new("news", NEWS[0])).unwrap();
    let mut line = Vec::new();
    record::write(&records[..1], &mut line).unwrap();
    let line = str::from_utf8(&line).unwrap();
    check_file_parser(&[line, &line.replace("\"version\":1,", "")], |file| {
        record::parse_all([Ok(file)], &drop).map(|records| notes(&records))
    });
}
