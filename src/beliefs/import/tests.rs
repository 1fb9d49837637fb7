//! Imports small invented files: every price format, gaps, bare dates, the ranking of articles, and what must not leak
//! into a forecast.

use serde_json::{Value, json};

use super::*;
use crate::beliefs::input::{ForecastInput, Horizon};
use crate::files::UserFile;

/// 2024-01-01 in Unix seconds.
const NEW_YEAR: i64 = 1_704_067_200;

fn read(text: &str, options: &PriceOptions) -> Result<Vec<Series>> {
    read_all(&[UserFile::new("Mayor.csv", text)], options, &drop)
}

fn points(text: &str) -> Vec<(i64, f64)> {
    let options = PriceOptions { outcomes: vec!["ann lee".into()], ..PriceOptions::default() };
    let [market] = &read(text, &options).unwrap()[..] else { panic!("not one market: {text}") };
    market.points.iter().map(|point| ((point.t as i64 - NEW_YEAR) / 86_400, point.p)).collect()
}

/// Imports a market with one price a day from New Year. A 0 in `cents` is a day with no price.
fn imported(cents: &[u32], news: &[(&str, &str)], history: usize, articles: usize) -> (Vec<Record>, Counts) {
    let rows = (0..).zip(cents).filter(|(_, p)| **p > 0).map(|(day, p)| format!("{},{p}\n", NEW_YEAR + day * 86_400));
    let options = PriceOptions { question: Some("Will the mayor win?".into()), ..PriceOptions::default() };
    let markets = read(&format!("t,price\n{}", rows.collect::<String>()), &options).unwrap();
    let lines: String =
        news.iter().map(|(title, at)| format!("{}\n", json!({"title": title, "published_at": at}))).collect();
    let feed = Feed::read(&[UserFile::new("news", &lines)]).unwrap();
    records(&markets, &feed, &Ranker::by_bm25(&markets, &feed), &Settings { history, articles, latest: false }).unwrap()
}

const NO_NEWS: [(&str, &str); 1] = [("Long ago", "2020-01-01")];

#[test]
fn every_source_gives_the_same_prices() {
    let a = NEW_YEAR;
    let b = a + 86_400;
    let c = b + 86_400;
    let candles = |prices: [Value; 3]| {
        let candles = [a, b, c].into_iter().zip(prices).map(|(t, price)| json!({"end_period_ts": t, "price": price}));
        format!("{:#}", json!({"ticker": "MAYOR", "candlesticks": candles.collect::<Vec<_>>()}))
    };
    for text in [
        json!({"history": [{"t": c, "p": 0.01}, {"t": a, "p": 0.55}]}).to_string(),
        json!({"data": [{"timestamp": a, "price": 0.55}, {"timestamp": c, "price": "0.01"}], "pagination": {}})
            .to_string(),
        format!(
            "{:#}\n{:#}",
            json!({"data": [{"timestamp": a, "price": 0.55}], "pagination": {"has_more": true}}),
            json!({"data": [{"timestamp": b, "price": null}, {"timestamp": c, "price": 0.01}]})
        ),
        json!({"market_tickers": ["MAYOR"], "market_candlesticks": [[
            {"end_period_ts": a, "price": {"close": 55}}, {"end_period_ts": c, "price": {"close_dollars": "0.0100"}}
        ]]})
        .to_string(),
        candles([json!({"close": 55, "mean": 50}), json!({"close": null}), json!({"close": 1})]),
        candles([json!({"mean_dollars": "0.5500"}), json!({}), json!({"close": "0.0100"})]),
        format!(
            "\"Date (UTC)\",\"Timestamp (UTC)\",\"Ann Lee\",Bo\n01-01-2024 00:00,{a},0.55,0.4\n01-03-2024 00:00,{c},0.01,"
        ),
        "Prices\n\nDATE;Price\n01.01.2024;0,55\n02.01.2024;\n03.01.2024;0,01".into(),
        "date,close\n2024-01-01,55¢\n2024-01-03,1%".into(),
    ] {
        assert_eq!(points(&text), [(0, 0.55), (2, 0.01)], "{text}");
    }
}

#[test]
fn the_markets_of_a_kalshi_event_keep_their_own_prices_and_share_the_event() {
    let candles = |cents| json!([{"end_period_ts": NEW_YEAR, "price": {"close": cents}}]);
    let reply =
        json!({"market_tickers": ["MAYOR-24-ANN", "MAYOR-24-BO"], "market_candlesticks": [candles(70), candles(30)]});
    let markets = read(&reply.to_string(), &PriceOptions::default()).unwrap();
    let found =
        Vec::from_iter(markets.iter().map(|market| (&*market.market_id, &*market.event_id, market.points[0].p)));
    assert_eq!(found, [("MAYOR-24-ANN", "MAYOR-24", 0.7), ("MAYOR-24-BO", "MAYOR-24", 0.3)]);
}

#[test]
fn prices_that_would_need_a_guess_are_refused() {
    for (text, cause) in [
        ("date,price\n2024-01-01,0.5\n2024-01-02,55\n2024-01-03,0.5", "Mayor.csv:3: the price `55` is not from 0 to 1"),
        ("date,price\n2024-01-01,high", "Mayor.csv:2: `high` under `price` is not a price"),
        ("date,price\n2024-01-01,0.5\n2024-01-01,0.6", "Mayor.csv: `mayor` has two prices at 2024-01-01"),
        (r#"{"market_tickers": ["A", "B"], "market_candlesticks": [[]]}"#, "Mayor.csv: `market_tickers` must name"),
        (r#"{"data": null, "pagination": {}}"#, "Mayor.csv: there is no list `data`"),
        ("{\"history\": []}\n{\"history\": []}", "Mayor.csv: reply 2 names no market"),
        ("day_no,price\n1,0.5", "Mayor.csv:1: there is no column `date`"),
        (r#"{"history": [{"t": 1704067200, "p": 55}]}"#, "Mayor.csv: entry 1 of `history` has the price 55"),
    ] {
        let error = read(text, &PriceOptions::default()).unwrap_err();
        assert!(error.message.starts_with(cause) && error.help.is_some(), "{error}");
    }
}

#[test]
fn a_gap_is_carried_in_a_history_but_is_never_a_move() {
    let (records, counts) = imported(&[50, 51, 0, 0, 60, 62, 63], &NO_NEWS, 4, 2);
    let prices = |record: &Record| record.history.iter().chain(&record.target).map(|point| point.p).collect::<Vec<_>>();
    assert_eq!(
        records.iter().map(prices).collect::<Vec<_>>(),
        [[0.51, 0.51, 0.51, 0.6, 0.62], [0.51, 0.51, 0.6, 0.62, 0.63]]
    );
    assert_eq!(counts.missing_days, 2);
}

#[test]
fn the_z_score_compares_a_move_with_ten_or_more_earlier_ones() {
    // Moves of 1 and 5 cents by turns have a mean of 3 and a deviation of 2.
    let (records, _) = imported(&[10, 11, 16, 17, 22, 23, 28, 29, 34, 35, 40, 31], &NO_NEWS, 1, 2);
    assert!(records[..10].iter().all(|record| record.z_score == Some(0.0)));
    assert!((records[10].z_score.unwrap() - 3.0).abs() < 1e-9);
}

#[test]
fn a_bare_date_is_known_at_the_end_of_its_day() {
    let prices = "t,price\n2024-01-04T12:00Z,0.5\n2024-01-05T12:00Z,0.6";
    let markets = read(prices, &PriceOptions::default()).unwrap();
    let news = "title,date\nToo old,2024-01-01\nYesterday,2024-01-04\nToday,2024-01-05\nThis morning,2024-01-05 09:00";
    let feed = Feed::read(&[UserFile::new("news", news)]).unwrap();
    let settings = Settings { history: 1, articles: 30, latest: false };
    let (records, counts) = records(&markets, &feed, &Ranker::by_bm25(&markets, &feed), &settings).unwrap();
    let dates: Vec<_> = records[0].news.iter().map(|article| &article.published_at).collect();
    assert_eq!(dates, ["2024-01-05T09:00:00Z", "2024-01-04"]);
    assert_eq!((counts.articles_without_time, counts.excluded_without_time), (3, 1));
}

#[test]
fn relevance_is_bm25() {
    let markets = read(
        "date,price\n2024-01-01,0.5",
        &PriceOptions { question: Some("mayors".into()), ..PriceOptions::default() },
    )
    .unwrap();
    let news = "title,date\nmayor thanks the Mayor,2024-01-01\nrain,2024-01-02\nsun,2024-01-03";
    let ranker = Ranker::by_bm25(&markets, &Feed::read(&[UserFile::new("news", news)]).unwrap());
    // ln(1 + 2.5 / 1.5) × 2 × 2.2 / (2 + 1.2 × (0.25 + 0.75 × 4 / 2))
    assert!((ranker.relevance(0, 0, 3) - 1.052597).abs() < 1e-6 && ranker.relevance(0, 1, 3) == 0.0);
}

#[test]
fn later_news_and_prices_change_nothing_that_a_forecast_sees() {
    let earlier = [("The mayor speaks", "2024-01-01"), ("A win at chess", "2024-01-01"), ("Rain", "2024-01-01")];
    let later = ["The mayor will win", "The mayor, the mayor", "The mayor rests"].map(|title| (title, "2024-01-02"));
    let plain = imported(&[50, 51, 52], &earlier, 2, 2).0.remove(0);
    let changed = imported(&[50, 51, 90, 10], &[earlier, later].concat(), 2, 2).0.remove(0);
    let history = |record| ForecastInput::of(record, Horizon::Forecast).history;
    let texts = |record| -> Vec<_> {
        ForecastInput::of(record, Horizon::Forecast).news.into_iter().map(|article| article.text).collect()
    };
    assert_eq!(history(&plain), history(&changed));
    assert_eq!(texts(&plain), texts(&changed));
    assert_eq!(texts(&plain), ["The mayor speaks"]);
    assert_eq!(changed.news.len(), 2);
}

#[test]
fn dates_that_were_saved_as_midnights_are_bare_and_a_time_column_is_never_dropped() {
    let published = |text| Feed::read(&[UserFile::new("news", text)]).map(|feed| feed.entries[0].published.to_string());
    assert_eq!(published("title,date\nA,2024-01-04 00:00:00\nB,1704412800000").unwrap(), "2024-01-04");
    assert_eq!(published("title,date\nA,2024-01-04 00:00\nB,2024-01-05 09:00").unwrap(), "2024-01-04T00:00:00Z");
    assert_eq!(published("title,date,time\nA,20240104,21:30").unwrap(), "2024-01-04T21:30:00Z");
    assert!(published("title,date,time\nA,2024-01-04,21:30 EST").unwrap_err().message.contains("is not a date"));
}

#[test]
fn a_closing_price_stays_on_its_own_day_and_knows_that_days_news() {
    let markets =
        read("date,close\n2024-01-01,0.5\n2024-01-02,0.6", &PriceOptions { closing: true, ..PriceOptions::default() })
            .unwrap();
    let feed = Feed::read(&[UserFile::new("news", "title,date\nToday,2024-01-02\nTomorrow,2024-01-03")]).unwrap();
    let settings = Settings { history: 1, articles: 30, latest: false };
    let record = &records(&markets, &feed, &Ranker::by_bm25(&markets, &feed), &settings).unwrap().0[0];
    assert_eq!((crate::beliefs::time::date_of(record.target_time()), record.news.len()), ("2024-01-02".into(), 1));
}

#[test]
fn a_question_never_holds_how_its_market_ended_nor_serves_two_outcomes() {
    let questions =
        |text, options| read(text, &options).map(|all| Vec::from_iter(all.into_iter().map(|market| market.question)));
    let resolved = "question,date,price,outcome\nRain?,2024-01-01,0.5,Yes\nSnow?,2024-01-01,0.5,No";
    assert_eq!(questions(resolved, PriceOptions::default()).unwrap(), ["Rain?", "Snow?"]);
    let sides = "question,date,price,outcome\nWho?,2024-01-01,0.5,Ann\nWho?,2024-01-01,0.5,Bo";
    assert_eq!(questions(sides, PriceOptions::default()).unwrap(), ["Who? Ann", "Who? Bo"]);
    let same = questions(sides, PriceOptions { question: Some("Will Ann win?".into()), ..PriceOptions::default() });
    assert!(same.unwrap_err().message.contains("asks the same of"));
}
