//! A record: one market's recent prices, its next price, and the news of the days before. The layout is
//! SWM-Bench's, and fields that hearsay has no use for are kept.

mod swm_bench;

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use self::swm_bench::Repairs;
use super::time::{DAY, Timestamp};
use crate::error::{Error, Result};
use crate::files::{UserFile, json_cause, without_nan};

/// SWM-Bench's files have no version, and are read as leniently as their authors' code reads them.
pub const VERSION: u32 = 1;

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
    /// Oldest first, and never empty.
    pub history: Vec<Point>,
    /// Absent while the next price is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Point>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub z_score: Option<f64>,
    #[serde(default, deserialize_with = "or_default")]
    pub news: Vec<Article>,
    #[serde(default, deserialize_with = "or_default")]
    pub attributions: Vec<Attribution>,
    #[serde(flatten)]
    pub others: Map<String, Value>,
    /// Its file and line.
    #[serde(skip)]
    pub location: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Point {
    #[serde(serialize_with = "seconds")]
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
    /// Such as `url` and `source`.
    #[serde(flatten)]
    pub others: Map<String, Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Attribution {
    pub news_idx: usize,
    /// How far the article explains the move. Absent if the model's call failed.
    pub score: Option<f64>,
}

impl Article {
    pub fn published(&self) -> Option<Timestamp> {
        crate::files::text_of(&self.published_at)?.parse().ok()
    }

    /// On one line. Many feeds open the description with the title.
    pub fn text(&self) -> String {
        let title = if self.description.contains(self.title.trim()) { "" } else { self.title.trim() };
        let is_open = title.ends_with(char::is_alphanumeric) && !self.description.trim().is_empty();
        let whole = format!("{title}{} {}", if is_open { "." } else { "" }, self.description);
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

    /// The time of the price to forecast.
    pub fn target_time(&self) -> f64 {
        self.target.map_or(self.last().t + DAY, |target| target.t)
    }

    /// The realised move.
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

    fn problem(&self) -> Option<String> {
        let points: Vec<_> = self.history.iter().chain(&self.target).collect();
        let repeats = |at: usize, index| self.attributions[..at].iter().any(|other| other.news_idx == index);
        let attribution = |(at, &Attribution { news_idx, score }): (usize, &Attribution)| match score {
            _ if news_idx >= self.news.len() => Some(format!("`news_idx` {news_idx} is not an index into `news`")),
            _ if repeats(at, news_idx) => Some(format!("`news_idx` {news_idx} is attributed twice")),
            Some(score) if !(0.0..=1.0).contains(&score) => Some(format!("the score {score} is not from 0 to 1")),
            _ => None,
        };
        if self.history.is_empty() || self.question.trim().is_empty() {
            Some("`history` and `question` must not be empty".into())
        } else if let Some(point) = points.iter().find(|point| !(0.0..=1.0).contains(&point.p)) {
            Some(format!("the price {} is not from 0 to 1", point.p))
        } else if let Some(point) = points.iter().find(|point| !(0.0..1e10).contains(&point.t)) {
            Some(format!("the time {} is not in Unix seconds", point.t))
        } else if !points.is_sorted_by(|a, b| a.t < b.t) {
            Some("the times of `history`, and then of `target`, must rise".into())
        } else {
            self.attributions.iter().enumerate().find_map(attribution)
        }
    }
}

/// `note` is told what was left out of SWM-Bench's records, or put in order.
pub fn read(paths: &[PathBuf], note: &dyn Fn(String)) -> Result<Vec<Record>> {
    let files = paths.iter().map(|path| UserFile::read(path).map_err(|error| error.or_help(LAYOUT)));
    parse_all(files, note)
}

pub fn parse_all(files: impl IntoIterator<Item = Result<UserFile>>, note: &dyn Fn(String)) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    let mut places = HashMap::new();
    let mut repairs = Repairs::default();
    for file in files {
        let file = file?;
        if file.lines().next().is_none() {
            return Err(file.error_on(1, "there is no record").help(LAYOUT));
        }
        for (line, text) in file.lines() {
            let Some(record) = parse(&file, line, text, &mut repairs)? else { continue };
            match places.insert((record.market_id.clone(), record.target_time().to_bits()), record.location.clone()) {
                None => records.push(record),
                Some(_) if record.version.is_none() => repairs.count(swm_bench::REPEATED, &record.location),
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

/// Absent for a record of SWM-Bench's that holds nothing to predict from.
fn parse(file: &UserFile, line: usize, text: &str, repairs: &mut Repairs) -> Result<Option<Record>> {
    let explain = |error| file.error_on(line, json_cause(&error)).help(LAYOUT);
    let location = format!("{}:{line}", file.name);
    let mut fields: Map<String, Value> = serde_json::from_str(&without_nan(text)).map_err(explain)?;
    let version = fields.get("version").filter(|version| !version.is_null());
    if let Some(newer) = version.filter(|version| **version != VERSION) {
        let cause = format!("format version {newer} is not one that this hearsay reads");
        return Err(file.error_on(line, cause).help("a newer file needs a newer hearsay"));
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

pub fn seconds<S: Serializer>(time: &f64, to: S) -> Result<S::Ok, S::Error> {
    if time.fract() == 0.0 { to.serialize_i64(*time as i64) } else { to.serialize_f64(*time) }
}
