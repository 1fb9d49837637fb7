//! Prices in rows: a column for each outcome, as Polymarket exports them, or one column of prices, as
//! Kalshi does, beside which a row may name its market.

use std::collections::{HashMap, HashSet};

use super::{Reading, Series};
use crate::beliefs::record::Point;
use crate::beliefs::time::{self, Timestamp};
use crate::error::Result;
use crate::files::{Row, UserFile, column, table};

const PRICES: [&str; 9] =
    ["price", "p", "price_close_dollars", "price_close", "close", "yes_price", "probability", "price_mean", "mean"];
const MARKETS: [&str; 4] = ["market_id", "market", "market_ticker", "ticker"];
const EVENTS: [&str; 3] = ["event_id", "event", "event_ticker"];

const LAYOUTS: &str = "prices need a `date` column, and either a `price` column or a column for each outcome";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Unit {
    /// From 0 to 1
    Dollars,
    /// From 0 to 100
    Cents,
}

struct Cell {
    line: usize,
    t: f64,
    text: String,
    value: f64,
    /// If it is written with one.
    unit: Option<Unit>,
}

pub fn read(file: &UserFile, reading: &Reading, note: &dyn Fn(String)) -> Result<Vec<Series>> {
    let (headings, rows) =
        table::read_headed(file, &[&["date"], &time::COLUMNS[..]].concat()).map_err(|error| error.or_help(LAYOUTS))?;
    let has = |name: &&str| headings.iter().any(|heading| column(heading) == *name);
    let describes =
        |name: &str| [&time::COLUMNS[..], &MARKETS, &EVENTS, &["question", "description", ""]].concat().contains(&name);
    let price_columns: Vec<_> = match PRICES.into_iter().find(has) {
        Some(name) => vec![(name.to_owned(), None)],
        None => {
            headings.iter().map(|own| (column(own), Some(own.trim()))).filter(|(name, _)| !describes(name)).collect()
        }
    };
    if rows.is_empty() || price_columns.is_empty() {
        return Err(file.error_on(1, "there are no prices").help(LAYOUTS));
    }
    let undated = |row: &Row| file.error_on(row.line, "this row has no date").help(LAYOUTS);
    let dates = rows.iter().map(|row| Ok((row.line, time::cell(row).ok_or_else(|| undated(row))?)));
    let timestamps = Timestamp::column(file, &dates.collect::<Result<Vec<_>>>()?)?;
    if !reading.closing && timestamps.iter().any(|timestamp| !timestamp.has_time) {
        note(format!(
            "{}: taking a price with no time as from the start of its day; --closing says its end",
            file.name
        ));
    }
    // Without an id, the question tells a file's markets apart.
    let market_of = |row: &Row| row.first_text(&MARKETS).or_else(|| row.text("question")).unwrap_or_default();
    // A column with one value for each market may say how it ended, which no prompt may hold.
    let outcomes: HashSet<_> = rows.iter().filter_map(|row| Some((market_of(row), row.text("outcome")?))).collect();
    let are_sides = outcomes.len() > HashSet::<_>::from_iter(outcomes.iter().map(|(market, _)| market)).len();
    if !are_sides && !outcomes.is_empty() {
        note(format!("{}: leaving out the column `outcome`, as no market has two of them", file.name));
    }

    let (mut markets, mut places) = (Vec::<(Series, Vec<Cell>)>::new(), HashMap::new());
    for (row, timestamp) in rows.iter().zip(timestamps) {
        let t = if reading.closing { timestamp.known_at() } else { timestamp.start };
        for (name, heading) in &price_columns {
            let outcome = heading.map(String::from).or_else(|| row.text("outcome").filter(|_| are_sides));
            let is_wanted =
                outcome.as_ref().is_none_or(|own| reading.outcomes.iter().any(|o| column(o) == column(own)));
            let market_id = market_of(row);
            let place = *places.entry((market_id.clone(), outcome.clone())).or_insert(markets.len());
            if place == markets.len() {
                markets.push((Series { market_id, outcome, ..Series::default() }, Vec::new()));
            }
            let (series, cells) = &mut markets[place];
            describe(series, row);
            match row.text(name).filter(|_| is_wanted || reading.outcomes.is_empty()) {
                None => series.empty += 1,
                Some(text) => cells.push(cell(row.line, t, &text).ok_or_else(|| {
                    let help = "leave the cell empty where there is no price, or choose columns with --outcome";
                    file.error_on(row.line, format!("`{text}` under `{name}` is not a price")).help(help)
                })?),
            }
        }
    }
    let unit = reading.unit.unwrap_or_else(|| unit_of(markets.iter().map(|(_, cells)| cells.as_slice())));
    if unit == Unit::Cents && reading.unit.is_none() {
        note(format!("{}: reading the prices as cents", file.name));
    }
    let point = |cell: &Cell| {
        let (most, name) = if cell.unit.unwrap_or(unit) == Unit::Cents { (100.0, "cents") } else { (1.0, "dollar") };
        let refusal = || file.error_on(cell.line, format!("the price `{}` is not from 0 to {most} {name}", cell.text));
        // Rounding undoes the division's error, so that 55.5 cents and 0.555 dollars are one price.
        let point = Point { t: cell.t, p: (cell.value / most * 1e12).round() / 1e12 };
        Some(point).filter(|_| (0.0..=most).contains(&cell.value)).ok_or_else(refusal)
    };
    let finish = |(series, cells): (Series, Vec<Cell>)| {
        let points = cells.iter().map(point).collect::<Result<_>>();
        Ok(Series { points: points.map_err(|error| error.help("correct it, or give --unit"))?, ..series })
    };
    markets.into_iter().map(finish).collect()
}

/// From the first row that has each.
fn describe(series: &mut Series, row: &Row) {
    for (field, names) in [(&mut series.event_id, &EVENTS[..]), (&mut series.question, &["question"])] {
        if field.is_empty() {
            *field = row.first_text(names).unwrap_or_default();
        }
    }
    series.description = series.description.take().or_else(|| row.text("description"));
}

/// No price reaches a thousand, so a comma is a decimal one.
fn cell(line: usize, t: f64, text: &str) -> Option<Cell> {
    let signs = [("$", Unit::Dollars), ("¢", Unit::Cents), ("%", Unit::Cents)];
    let unit = signs.into_iter().find(|(sign, _)| text.contains(sign)).map(|(_, unit)| unit);
    let value = text.trim_matches(['$', '¢', '%', ' ', '\u{a0}']).replace(',', ".").parse::<f64>().ok()?;
    value.is_finite().then(|| Cell { line, t, text: text.into(), value, unit })
}

/// Cents if most of some market's prices are above 1. A single slip, such as 55 among 0.55s, is then refused.
fn unit_of<'a>(mut markets: impl Iterator<Item = &'a [Cell]>) -> Unit {
    let is_cents =
        |cells: &[Cell]| 2 * cells.iter().filter(|cell| cell.unit.is_none() && cell.value > 1.0).count() > cells.len();
    if markets.any(is_cents) { Unit::Cents } else { Unit::Dollars }
}
