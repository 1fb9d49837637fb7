//! Reads prices from saved replies of Polymarket's and Kalshi's APIs. To add another API, describe it with a
//! [`Shape`], and recognise it in [`is_reply`] and [`markets`].

use serde_json::Value;

use super::Series;
use crate::beliefs::record::Point;
use crate::beliefs::time::Timestamp;
use crate::error::{Error, Result};
use crate::files::{UserFile, is_json, text_of};

const SHAPES: &str = "expected Polymarket's `history` of `t` and `p` or `data` of `timestamp` and `price`, \
                      or Kalshi's `candlesticks` or `market_candlesticks`";

/// The names that one API gives to its list of prices, and to an entry's time and price.
struct Shape {
    list: &'static str,
    time: &'static str,
    /// This is `None` for Kalshi, whose candlesticks have the several [`KALSHI_PRICES`] instead.
    price: Option<&'static str>,
}

const POLYMARKET: Shape = Shape { list: "history", time: "t", price: Some("p") };
const POLYMARKET_V2: Shape = Shape { list: "data", time: "timestamp", price: Some("price") };
const KALSHI: Shape = Shape { list: "candlesticks", time: "end_period_ts", price: None };

/// A candlestick's prices, in order of preference. The mean is only a fallback, because it lags the close, which would
/// make the next move look predictable.
const KALSHI_PRICES: [&str; 4] = ["close_dollars", "close", "mean_dollars", "mean"];

/// Returns `None` if the file is a table instead, in CSV or JSON Lines. A file may hold several replies one after
/// another, such as the pages of one history.
pub fn read(file: &UserFile, note: &dyn Fn(String)) -> Result<Option<Vec<Series>>> {
    let first_line = file.lines().next().and_then(|(_, line)| serde_json::from_str(line).ok());
    if !is_json(file) || first_line.is_some_and(|json| !is_reply(&json)) {
        return Ok(None);
    }
    let replies = serde_json::Deserializer::from_str(&file.text).into_iter().collect::<Result<Vec<Value>, _>>();
    let replies = replies.map_err(|e| file.error_on_line(e.line(), &e).help(SHAPES))?;
    let refuse = |cause| Error::input(format!("{}: {cause}", file.name)).help(SHAPES);
    let mut all = Vec::<Series>::new();
    for (number, reply) in replies.iter().enumerate() {
        let is_next_page = number > 0 && has_more(&replies[number - 1]);
        for series in markets(file, reply).map_err(refuse)? {
            let needs_earlier_reply = series.market_id.is_empty() && number > 0;
            match all.last_mut() {
                Some(last) if needs_earlier_reply && is_next_page => last.append(series),
                Some(_) if needs_earlier_reply => {
                    let cause = format!("reply {} names no market, and is not the page after the last", number + 1);
                    return Err(refuse(cause).help("keep each market's replies in a file of its own"));
                }
                _ => all.push(series),
            }
        }
    }
    if replies.last().is_some_and(has_more) {
        note(format!("warning: {} ends before its last page; append the later pages to it", file.name));
    }
    Ok(Some(all))
}

fn is_reply(json: &Value) -> bool {
    let keys = ["history", "candlesticks", "markets", "market_candlesticks", "pagination"];
    json["data"].is_array() || keys.iter().any(|key| json.get(key).is_some())
}

fn has_more(reply: &Value) -> bool {
    reply["pagination"]["has_more"] == true || text_of(&reply["pagination"]["next_cursor"]).is_some()
}

fn markets(file: &UserFile, reply: &Value) -> Result<Vec<Series>, String> {
    if reply.get("market_candlesticks").is_some() {
        return event(file, reply);
    }
    let read_market = |market: &Value| {
        let shape = [KALSHI, POLYMARKET_V2].into_iter().find(|shape| market.get(shape.list).is_some());
        let shape = shape.unwrap_or(POLYMARKET);
        let ticker = ["ticker", "market_ticker"].iter().find_map(|key| text_of(&market[key]));
        series(ticker.unwrap_or_default(), &market[shape.list], &shape)
    };
    reply["markets"].as_array().map_or(std::slice::from_ref(reply), Vec::as_slice).iter().map(read_market).collect()
}

/// Kalshi's reply for an event has a list of candlesticks for each ticker. Its markets move together, so they
/// share an event id: the part of their tickers before the last `-`, or else the file's name.
fn event(file: &UserFile, reply: &Value) -> Result<Vec<Series>, String> {
    let list = |key| reply[key].as_array().ok_or_else(|| format!("there is no list `{key}`"));
    let tickers: Vec<_> = list("market_tickers")?.iter().filter_map(text_of).collect();
    let candlesticks = list("market_candlesticks")?;
    if tickers.is_empty() || tickers.len() != candlesticks.len() {
        let counts = format!("{} tickers and {} lists", tickers.len(), candlesticks.len());
        return Err(format!("`market_tickers` must name each list of `market_candlesticks`, but there are {counts}"));
    }
    let prefixes: Vec<_> = tickers.iter().map(|ticker| ticker.rsplit_once('-').map(|(event, _)| event)).collect();
    let event_id = match prefixes[..] {
        [_] => String::new(),
        [Some(first), ..] if prefixes.iter().all(|prefix| *prefix == Some(first)) => first.into(),
        _ => file.stem(),
    };
    let market = |(ticker, entries): (&String, _)| {
        let series = series(ticker.clone(), entries, &KALSHI).map_err(|cause| format!("`{ticker}`: {cause}"))?;
        Ok(Series { event_id: event_id.clone(), ..series })
    };
    tickers.iter().zip(candlesticks).map(market).collect()
}

fn series(market_id: String, entries: &Value, shape: &Shape) -> Result<Series, String> {
    let Shape { list, time, .. } = *shape;
    let is_kalshi = shape.price.is_none();
    let mut series = Series { market_id, ..Series::default() };
    for (number, entry) in (1..).zip(entries.as_array().ok_or(format!("there is no list `{list}`"))?) {
        let refuse = |cause: &str| format!("entry {number} of `{list}` {cause}");
        let timestamp = text_of(&entry[time]).and_then(|text| text.parse::<Timestamp>().ok());
        let t = timestamp.ok_or_else(|| refuse(&format!("has no time in `{time}`")))?.start;
        let given = match shape.price {
            None => KALSHI_PRICES.iter().map(|key| (*key, &entry["price"][key])).find(|(_, price)| !price.is_null()),
            Some(key) => Some((key, &entry[key])).filter(|(_, price)| !price.is_null()),
        };
        let Some((key, price)) = given else {
            series.empty_prices += 1;
            continue;
        };
        // Kalshi writes cents as numbers, and dollars as strings.
        let is_cents = is_kalshi && price.is_number() && !key.ends_with("dollars");
        let p = text_of(price).and_then(|text| text.parse::<f64>().ok()).map(|p| if is_cents { p / 100.0 } else { p });
        let range = if is_cents { "0 to 100 cents" } else { "0 to 1" };
        let p = p.filter(|p| (0.0..=1.0).contains(p));
        let p = p.ok_or_else(|| refuse(&format!("has the price {price}, which is not from {range}")))?;
        series.points.push(Point { t, p });
    }
    Ok(series)
}
