//! A record: one market's recent prices, its next price, and the news of the days before. The layout is
//! SWM-Bench's, and fields that hearsay has no use for are kept.

mod swm_bench;

use std::cmp::Ordering;
use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use self::swm_bench::{Repair, Repairs};
use super::time::{DAY, Timestamp};
use crate::error::{Error, Result};
use crate::files::{UserFile, describe_json_error, without_nan};

/// The format version. SWM-Bench's records have none, and are read as leniently as their authors' code reads them.
pub const VERSION: u32 = 1;

/// A record has the news of this many seconds before its target.
pub const NEWS_WINDOW: f64 = 3.0 * DAY;

const LAYOUT: &str = "`hearsay beliefs import` writes records; docs/beliefs.md describes them";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Record {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    #[serde(deserialize_with = "id")]
    pub market_id: String,
    #[serde(deserialize_with = "id")]
    pub event_id: String,
    pub question: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The prices, oldest first. There is at least one.
    pub history: Vec<Point>,
    /// The next price, or `None` while it is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Point>,
    /// How unusual the size of the move is. It reveals the answer, so it is never an input of a forecast.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub z_score: Option<f64>,
    #[serde(default, deserialize_with = "or_default")]
    pub news: Vec<Article>,
    #[serde(default, deserialize_with = "or_default")]
    pub attributions: Vec<Attribution>,
    #[serde(flatten)]
    pub extra_fields: Map<String, Value>,
    /// The file and line that the record was read from, for error messages.
    #[serde(skip)]
    pub location: String,
}

/// A price `p` from 0 to 1, at the time `t` in Unix seconds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Point {
    #[serde(serialize_with = "serialize_seconds")]
    pub t: f64,
    pub p: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Article {
    #[serde(default, deserialize_with = "or_default")]
    pub title: String,
    #[serde(default, deserialize_with = "or_default")]
    pub description: String,
    #[serde(default)]
    pub published_at: Value,
    /// Any other fields, such as `url` and `source`.
    #[serde(flatten)]
    pub extra_fields: Map<String, Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Attribution {
    pub news_idx: usize,
    /// How far the article explains the move, from 0 to 1. It is `None` if the model's call failed.
    pub score: Option<f64>,
}

impl Article {
    pub fn published(&self) -> Option<Timestamp> {
        crate::files::text_of(&self.published_at)?.parse().ok()
    }

    /// The title and the description on one line. The title is left out if the description repeats it, as many do.
    pub fn text(&self) -> String {
        let title = if self.description.contains(self.title.trim()) { "" } else { self.title.trim() };
        let needs_full_stop = title.ends_with(char::is_alphanumeric) && !self.description.trim().is_empty();
        let whole = format!("{title}{} {}", if needs_full_stop { "." } else { "" }, self.description);
        whole.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn headline(&self) -> &str {
        if self.title.is_empty() { &self.description } else { &self.title }
    }
}

impl Record {
    pub fn last(&self) -> Point {
        self.history[self.history.len() - 1]
    }

    /// The time of the price to predict. With no target, that is a day after the last price.
    pub fn target_time(&self) -> f64 {
        self.target.map_or(self.last().t + DAY, |target| target.t)
    }

    /// Orders records by the time of their target, and then by market.
    pub fn cmp_by_time(&self, other: &Self) -> Ordering {
        self.target_time().total_cmp(&other.target_time()).then(self.market_id.cmp(&other.market_id))
    }

    /// The realised move, or `None` if the record has no target.
    pub fn change(&self) -> Option<f64> {
        self.target.map(|target| target.p - self.last().p)
    }

    pub fn score(&self, article: usize) -> Option<f64> {
        self.attributions.iter().find(|attribution| attribution.news_idx == article)?.score
    }

    /// Whether any article was found to explain the move.
    pub fn is_attributed(&self) -> bool {
        self.attributions.iter().any(|attribution| attribution.score.is_some_and(|score| score > 0.0))
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::input(format!("{}: {cause}", self.location))
    }

    /// Describes the first thing that makes the record invalid, if anything does.
    fn problem(&self) -> Option<String> {
        let points: Vec<_> = self.history.iter().chain(&self.target).collect();
        if self.history.is_empty() || self.question.trim().is_empty() {
            Some("`history` and `question` must not be empty".into())
        } else if let Some(point) = points.iter().find(|point| !(0.0..=1.0).contains(&point.p)) {
            Some(format!("the price {} is not from 0 to 1", point.p))
        } else if let Some(point) = points.iter().find(|point| !(0.0..1e10).contains(&point.t)) {
            Some(format!("the time {} is not in Unix seconds", point.t))
        } else if !points.is_sorted_by(|a, b| a.t < b.t) {
            Some("the times in `history` must increase, and that of `target` must come after them".into())
        } else {
            (0..self.attributions.len()).find_map(|index| self.attribution_problem(index))
        }
    }

    fn attribution_problem(&self, index: usize) -> Option<String> {
        let Attribution { news_idx, score } = self.attributions[index];
        if news_idx >= self.news.len() {
            Some(format!("`news_idx` {news_idx} is not an index into `news`"))
        } else if self.attributions[..index].iter().any(|earlier| earlier.news_idx == news_idx) {
            Some(format!("`news_idx` {news_idx} is attributed twice"))
        } else {
            let invalid = score.filter(|score| !(0.0..=1.0).contains(score))?;
            Some(format!("the score {invalid} is not from 0 to 1"))
        }
    }
}

/// Reads records from JSON Lines files. `note` gets a line for each kind of repair that SWM-Bench's records needed.
pub fn read(paths: &[PathBuf], note: &dyn Fn(String)) -> Result<Vec<Record>> {
    let files = paths.iter().map(|path| UserFile::read(path).map_err(|error| error.or_help(LAYOUT)));
    parse_all(files, note)
}

pub fn parse_all(files: impl IntoIterator<Item = Result<UserFile>>, note: &dyn Fn(String)) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    let mut locations = HashMap::new();
    let mut repairs = Repairs::default();
    for file in files {
        let file = file?;
        if file.lines().next().is_none() {
            return Err(file.error_on_line(1, "there is no record").help(LAYOUT));
        }
        for (line, text) in file.lines() {
            let Some(record) = parse(&file, line, text, &mut repairs)? else { continue };
            match locations.insert((record.market_id.clone(), record.target_time().to_bits()), record.location.clone())
            {
                None => records.push(record),
                Some(_) if record.version.is_none() => repairs.count(Repair::DuplicateRecord, &record.location),
                Some(first) => {
                    let cause = format!("`{}` has a record for this time already, at {first}", record.market_id);
                    return Err(record.error(cause).help("remove one of them, or it would count twice"));
                }
            }
        }
    }
    if records.is_empty() {
        return Err(Error::input(format!("no record can be used: {}", repairs.notes().join("; "))).help(LAYOUT));
    }
    repairs.notes().into_iter().for_each(note);
    Ok(records)
}

/// Parses one line. Returns `None` for an SWM-Bench record that has no price to predict from.
fn parse(file: &UserFile, line: usize, text: &str, repairs: &mut Repairs) -> Result<Option<Record>> {
    let explain = |error| file.error_on_line(line, describe_json_error(&error)).help(LAYOUT);
    let location = format!("{}:{line}", file.name);
    let mut fields: Map<String, Value> = serde_json::from_str(&without_nan(text)).map_err(explain)?;
    let version = fields.get("version").filter(|version| !version.is_null());
    if let Some(newer) = version.filter(|version| **version != VERSION) {
        let cause = format!("format version {newer} is not one that this hearsay reads");
        return Err(file.error_on_line(line, cause).help("a newer file needs a newer hearsay"));
    }
    let is_swm_bench = version.is_none();
    if is_swm_bench {
        swm_bench::coerce(&mut fields, &location, repairs);
    }
    let mut record = Record { location, ..serde_json::from_value(fields.into()).map_err(explain)? };
    if is_swm_bench && !swm_bench::repair(&mut record, repairs) {
        return Ok(None);
    }
    match record.problem() {
        Some(cause) => Err(record.error(cause).help(LAYOUT)),
        None => Ok(Some(record)),
    }
}

pub fn write(records: &[Record], out: &mut dyn Write) -> std::io::Result<()> {
    records.iter().try_for_each(|record| writeln!(out, "{}", serde_json::to_string(record)?))
}

fn id<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    match Value::deserialize(from)? {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(serde::de::Error::custom("an id must be a string or a number")),
    }
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// Writes a whole number of seconds as an integer, and any other as a float.
pub fn serialize_seconds<S: Serializer>(time: &f64, to: S) -> Result<S::Ok, S::Error> {
    if time.fract() == 0.0 { to.serialize_i64(*time as i64) } else { to.serialize_f64(*time) }
}
