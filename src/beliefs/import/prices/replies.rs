//! Replies of Polymarket's and Kalshi's APIs.

use serde_json::Value;

use super::Series;
use crate::beliefs::record::Point;
use crate::beliefs::time::Moment;
use crate::error::{Error, Result};
use crate::table::{is_json, text_of};
use crate::user_file::UserFile;

const SHAPES: &str = "expected Polymarket's `history` of `t` and `p`, or Kalshi's `candlesticks`";

/// A period's mean lags its close, which would make the next move look predictable. It is the fallback.
const KALSHI_PRICES: [&str; 4] = ["close_dollars", "close", "mean_dollars", "mean"];

/// Absent if the file is a table instead, in CSV or JSON Lines.
pub fn read(file: &UserFile) -> Result<Option<Vec<Series>>> {
    let is_reply = |json: &Value| ["history", "candlesticks", "markets"].iter().any(|key| json.get(key).is_some());
    let first_line = file.lines().next().and_then(|(_, line)| serde_json::from_str(line).ok());
    if !is_json(file) || first_line.is_some_and(|json| !is_reply(&json)) {
        return Ok(None);
    }
    let reply: Value = serde_json::from_str(&file.text).map_err(|e| file.error_on(e.line(), &e).help(SHAPES))?;
    let markets = reply["markets"].as_array().map_or(std::slice::from_ref(&reply), Vec::as_slice);
    let refuse = |cause| Error::input(format!("{}: {cause}", file.name)).help(SHAPES);
    markets.iter().map(|market| series(market).map_err(refuse)).collect::<Result<_>>().map(Some)
}

fn series(market: &Value) -> Result<Series, String> {
    let is_kalshi = market.get("candlesticks").is_some();
    let (list, time) = if is_kalshi { ("candlesticks", "end_period_ts") } else { ("history", "t") };
    let ticker = ["ticker", "market_ticker"].iter().find_map(|key| text_of(&market[key]));
    let mut series = Series { market_id: ticker.unwrap_or_default(), ..Series::default() };
    for (number, entry) in (1..).zip(market[list].as_array().ok_or(format!("there is no list `{list}`"))?) {
        let refuse = |cause: &str| format!("entry {number} of `{list}` {cause}");
        let moment = text_of(&entry[time]).and_then(|text| text.parse::<Moment>().ok());
        let t = moment.ok_or_else(|| refuse(&format!("has no time in `{time}`")))?.start;
        let given = match is_kalshi {
            true => KALSHI_PRICES.iter().map(|key| (*key, &entry["price"][key])).find(|(_, price)| !price.is_null()),
            false => Some(("p", &entry["p"])).filter(|(_, price)| !price.is_null()),
        };
        let Some((key, price)) = given else {
            series.empty += 1;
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
