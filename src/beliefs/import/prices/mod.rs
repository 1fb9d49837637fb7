//! Price files become markets: each with an id, a question and prices from 0 to 1 in order of time.

mod api;
mod tables;

use std::collections::HashMap;
use std::path::Path;

pub use self::tables::Unit;
use crate::beliefs::record::Point;
use crate::beliefs::time::Timestamp;
use crate::error::{Error, Result, did_you_mean};
use crate::files::{UserFile, column};

/// What the user says about the files.
#[derive(Default)]
pub struct Reading {
    /// All when empty.
    pub outcomes: Vec<String>,
    /// `{outcome}` and `{file}` stand for each market's own.
    pub question: Option<String>,
    /// That all the markets belong to.
    pub event: Option<String>,
    pub unit: Option<Unit>,
    /// A price with a bare date is from the end of its day. Otherwise it is from the start, which lets no
    /// later news into a forecast.
    pub closing: bool,
}

#[derive(Debug, Default)]
pub struct Series {
    pub market_id: String,
    pub event_id: String,
    pub question: String,
    pub description: Option<String>,
    pub points: Vec<Point>,
    /// Rows or candles with no price.
    pub empty: usize,
    outcome: Option<String>,
    /// The id is from the file's content, so other files may hold more of the same market.
    is_named: bool,
}

/// `note` is told what was assumed.
pub fn read_all(files: &[UserFile], reading: &Reading, note: &dyn Fn(String)) -> Result<Vec<Series>> {
    let (mut markets, mut offered, mut unasked) = (Vec::<(Series, &UserFile)>::new(), Vec::new(), None);
    for file in files {
        let mut found = api::read(file, note)?.map_or_else(|| tables::read(file, reading, note), Ok)?;
        let own: Vec<_> = found.iter().filter_map(|series| series.outcome.clone()).collect();
        let is_wanted = |outcome: &String| reading.outcomes.iter().any(|name| column(name) == column(outcome));
        found.retain(|series| reading.outcomes.is_empty() || series.outcome.as_ref().is_none_or(is_wanted));
        if let Some(name) = reading.outcomes.first().filter(|_| found.is_empty()) {
            return Err(file.error_on(1, format!("there is no outcome `{name}`")).help(outcomes_help(name, &own)));
        }
        offered.extend(own);
        for mut series in found {
            if !series.name(file, reading) {
                unasked.get_or_insert(series.question.clone());
            }
            match markets.iter_mut().find(|(other, _)| other.market_id == series.market_id) {
                Some((other, _)) if other.is_named && series.is_named => {
                    other.points.extend(series.points);
                    other.empty += series.empty;
                }
                Some((_, first)) => {
                    let cause = format!("{} also has a market `{}`", first.name, series.market_id);
                    return Err(file.error_on(1, cause).help("a market is named after its file; rename one of them"));
                }
                None => markets.push((series, file)),
            }
        }
    }
    let is_offered = |name: &&String| offered.is_empty() || offered.iter().any(|own| column(own) == column(name));
    if let Some(name) = reading.outcomes.iter().find(|name| !is_offered(name)) {
        return Err(Error::input(format!("no file has the outcome `{name}`")).help(outcomes_help(name, &offered)));
    }
    let mut asked = HashMap::new();
    for (series, _) in markets.iter().filter(|_| reading.question.is_some()) {
        let Some(other) = asked.insert(&series.question, series) else { continue };
        let cause = format!("--question asks the same of `{}` and `{}`", other.market_id, series.market_id);
        if other.outcome.is_some() && series.outcome.is_some() && other.outcome != series.outcome {
            return Err(Error::input(cause).help("put {outcome} in the question, or choose one with --outcome"));
        }
        note(format!("warning: {cause}; {{outcome}} tells markets apart, and {{file}} files"));
    }
    unasked.inspect(|name| note(format!("warning: with no --question, a model is told only a name such as `{name}`")));
    markets.into_iter().map(|(series, file)| series.sorted(file)).collect()
}

fn outcomes_help(name: &str, offered: &[String]) -> String {
    format!("{}The outcomes are: {}", did_you_mean(name, offered.iter().map(String::as_str)), offered.join(", "))
}

impl Series {
    /// Fills in what the file left out. False if there is no real question.
    fn name(&mut self, file: &UserFile, reading: &Reading) -> bool {
        let stem = Path::new(&file.name).file_stem().unwrap_or_default().to_string_lossy();
        self.is_named = !self.market_id.is_empty();
        let market = if self.is_named { self.market_id.clone() } else { file.stem() };
        if let Some(event) = &reading.event {
            self.event_id.clone_from(event);
        } else if self.event_id.is_empty() {
            self.event_id.clone_from(&market);
        }
        self.market_id = self.outcome.iter().fold(market, |id, own| format!("{id}/{}", column(own).replace('_', "-")));
        let outcome = self.outcome.as_ref().or(reading.outcomes.first()).unwrap_or(&self.market_id);
        if let Some(question) = &reading.question {
            self.question = question.replace("{outcome}", outcome).replace("{file}", &stem);
        } else if self.question.is_empty() {
            self.question = outcome.clone();
            return false;
        } else if self.outcome.is_some() {
            self.question += &format!(" {outcome}");
        }
        true
    }

    fn sorted(mut self, file: &UserFile) -> Result<Self> {
        self.points.sort_by(|a, b| a.t.total_cmp(&b.t));
        self.points.dedup();
        let Some(pair) = self.points.windows(2).find(|pair| pair[0].t == pair[1].t) else { return Ok(self) };
        let time = Timestamp { start: pair[0].t, has_time: true };
        let cause = format!("`{}` has two prices at {time}: {} and {}", self.market_id, pair[0].p, pair[1].p);
        Err(Error::input(format!("{}: {cause}", file.name))
            .help("remove one, or tell the markets apart in a column `market_id`"))
    }
}
