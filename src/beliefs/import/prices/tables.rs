//! Reads prices from tables. A table has either a column for each outcome, as Polymarket exports, or one column of
//! prices, as Kalshi does. A row may also name its market.

use std::collections::{HashMap, HashSet};

use super::{PriceOptions, Series};
use crate::beliefs::record::Point;
use crate::beliefs::time;
use crate::error::Result;
use crate::files::{Row, UserFile, column, table};

const PRICES: [&str; 9] =
    ["price", "p", "price_close_dollars", "price_close", "close", "yes_price", "probability", "price_mean", "mean"];
const MARKETS: [&str; 4] = ["market_id", "market", "market_ticker", "ticker"];
const EVENTS: [&str; 3] = ["event_id", "event", "event_ticker"];

const LAYOUTS: &str = "prices need a `date` column, and either a `price` column or a column for each outcome";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Unit {
    /// Prices from 0 to 1
    Dollars,
    /// Prices from 0 to 100
    Cents,
}

struct Cell {
    line: usize,
    t: f64,
    text: String,
    value: f64,
    /// The unit that the cell itself states, with a sign such as `$` or `¢`.
    unit: Option<Unit>,
}

struct PriceColumn<'a> {
    name: String,
    /// The heading as written, if the table has a column for each outcome.
    outcome: Option<&'a str>,
}

pub fn read(file: &UserFile, options: &PriceOptions, note: &dyn Fn(String)) -> Result<Vec<Series>> {
    let (headings, rows) = table::read_with_headings(file, &[&["date"], &time::COLUMNS[..]].concat())
        .map_err(|error| error.or_help(LAYOUTS))?;
    let price_columns = price_columns(&headings);
    if rows.is_empty() || price_columns.is_empty() {
        return Err(file.error_on_line(1, "there are no prices").help(LAYOUTS));
    }
    let timestamps =
        time::of_rows(file, &rows, |row| file.error_on_line(row.line, "this row has no date").help(LAYOUTS))?;
    if !options.closing && timestamps.iter().any(|timestamp| !timestamp.has_time) {
        note(format!(
            "{}: prices with no time count as the start of their day; use --closing if they are closing prices",
            file.name
        ));
    }
    // An `outcome` column with one value for each market may say how that market ended, which no prompt may hold.
    let outcomes: HashSet<_> = rows.iter().filter_map(|row| Some((market_of(row), row.text("outcome")?))).collect();
    let uses_outcome_column = outcomes.len() > HashSet::<_>::from_iter(outcomes.iter().map(|(market, _)| market)).len();
    if !uses_outcome_column && !outcomes.is_empty() {
        note(format!(
            "{}: ignoring the column `outcome`: with one value per market, it may reveal the result",
            file.name
        ));
    }

    let mut markets = Vec::<(Series, Vec<Cell>)>::new();
    let mut indices = HashMap::new();
    for (row, timestamp) in rows.iter().zip(timestamps) {
        let t = if options.closing { timestamp.known_at() } else { timestamp.start };
        for PriceColumn { name, outcome } in &price_columns {
            let outcome = match outcome {
                Some(heading) => Some(heading.to_string()),
                None if uses_outcome_column => row.text("outcome"),
                None => None,
            };
            let is_selected = options.selects(outcome.as_deref());
            let market_id = market_of(row);
            let index = *indices.entry((market_id.clone(), outcome.clone())).or_insert(markets.len());
            if index == markets.len() {
                markets.push((Series { market_id, outcome, ..Series::default() }, Vec::new()));
            }
            let (series, cells) = &mut markets[index];
            fill_metadata(series, row);
            match row.text(name) {
                Some(text) if is_selected => cells.push(parse_cell(row.line, t, &text).ok_or_else(|| {
                    let help = "leave the cell empty where there is no price, or choose columns with --outcome";
                    file.error_on_line(row.line, format!("`{text}` under `{name}` is not a price")).help(help)
                })?),
                _ => series.empty_prices += 1,
            }
        }
    }
    let unit = options.unit.unwrap_or_else(|| infer_unit(markets.iter().map(|(_, cells)| cells.as_slice())));
    if unit == Unit::Cents && options.unit.is_none() {
        note(format!("{}: reading the prices as cents", file.name));
    }
    let with_points = |(series, cells): (Series, Vec<Cell>)| {
        Ok(Series { points: cells.iter().map(|cell| to_point(file, cell, unit)).collect::<Result<_>>()?, ..series })
    };
    markets.into_iter().map(with_points).collect()
}

/// Returns the column with a known name for prices. If there is none, every column but the metadata is an outcome.
fn price_columns(headings: &[String]) -> Vec<PriceColumn<'_>> {
    if let Some(name) = PRICES.into_iter().find(|name| headings.iter().any(|heading| column(heading) == *name)) {
        return vec![PriceColumn { name: name.into(), outcome: None }];
    }
    let metadata = [&time::COLUMNS[..], &MARKETS, &EVENTS, &["question", "description", ""]].concat();
    let columns = headings.iter().map(|heading| PriceColumn { name: column(heading), outcome: Some(heading.trim()) });
    columns.filter(|column| !metadata.contains(&column.name.as_str())).collect()
}

/// A row's market id. Without one, the question tells a file's markets apart.
fn market_of(row: &Row) -> String {
    row.first_text(&MARKETS).or_else(|| row.text("question")).unwrap_or_default()
}

fn to_point(file: &UserFile, cell: &Cell, default_unit: Unit) -> Result<Point> {
    let (max_price, unit_name) = match cell.unit.unwrap_or(default_unit) {
        Unit::Cents => (100.0, "cents"),
        Unit::Dollars => (1.0, "dollar"),
    };
    if !(0.0..=max_price).contains(&cell.value) {
        let cause = format!("the price `{}` is not from 0 to {max_price} {unit_name}", cell.text);
        return Err(file.error_on_line(cell.line, cause).help("correct it, or give --unit"));
    }
    // Rounding undoes the division's error, so that 55.5 cents and 0.555 dollars are one price.
    Ok(Point { t: cell.t, p: (cell.value / max_price * 1e12).round() / 1e12 })
}

/// Takes the event, the question and the description from `row`, unless an earlier row gave them.
fn fill_metadata(series: &mut Series, row: &Row) {
    for (field, names) in [(&mut series.event_id, &EVENTS[..]), (&mut series.question, &["question"])] {
        if field.is_empty() {
            *field = row.first_text(names).unwrap_or_default();
        }
    }
    series.description = series.description.take().or_else(|| row.text("description"));
}

/// Parses a price. No price reaches a thousand, so a comma is always a decimal comma.
fn parse_cell(line: usize, t: f64, text: &str) -> Option<Cell> {
    let signs = [("$", Unit::Dollars), ("¢", Unit::Cents), ("%", Unit::Cents)];
    let unit = signs.into_iter().find(|(sign, _)| text.contains(sign)).map(|(_, unit)| unit);
    let value = text.trim_matches(['$', '¢', '%', ' ', '\u{a0}']).replace(',', ".").parse::<f64>().ok()?;
    value.is_finite().then(|| Cell { line, t, text: text.into(), value, unit })
}

/// Returns cents if most of some market's prices are above 1. A single typo, such as 55 among 0.55s, is thus refused.
fn infer_unit<'a>(mut markets: impl Iterator<Item = &'a [Cell]>) -> Unit {
    let is_cents =
        |cells: &[Cell]| 2 * cells.iter().filter(|cell| cell.unit.is_none() && cell.value > 1.0).count() > cells.len();
    if markets.any(is_cents) { Unit::Cents } else { Unit::Dollars }
}
