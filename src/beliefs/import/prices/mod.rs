//! Reads price files into one [`Series`] for each market, with an id, a question, and prices from 0 to 1 in order of
//! time. `api` reads the JSON replies of the exchanges, and `tables` reads CSV and JSON Lines.

mod api;
mod tables;

use std::collections::HashMap;
use std::path::Path;

pub use self::tables::Unit;
use crate::beliefs::record::Point;
use crate::beliefs::time::Timestamp;
use crate::error::{Error, Result, did_you_mean};
use crate::files::{UserFile, column};

/// The user's options for reading the price files.
#[derive(Default)]
pub struct PriceOptions {
    /// The outcomes to import. If it is empty, all are imported.
    pub outcomes: Vec<String>,
    /// The markets' question. `{outcome}` and `{file}` are replaced by each market's outcome and file name.
    pub question: Option<String>,
    /// The event that all the markets belong to.
    pub event: Option<String>,
    pub unit: Option<Unit>,
    /// Whether a price with a bare date is from the end of its day. Otherwise it is from the start, which lets no
    /// later news into a forecast.
    pub closing: bool,
}

impl PriceOptions {
    fn selects(&self, outcome: Option<&str>) -> bool {
        self.outcomes.is_empty() || outcome.is_none_or(|outcome| contains_name(&self.outcomes, outcome))
    }
}

/// One market and its prices.
#[derive(Debug, Default)]
pub struct Series {
    pub market_id: String,
    pub event_id: String,
    pub question: String,
    pub description: Option<String>,
    pub points: Vec<Point>,
    /// The number of rows or candlesticks that have no price.
    pub empty_prices: usize,
    outcome: Option<String>,
    /// Whether the id is from the file's content, and not its name. Other files may then hold more of the market.
    has_explicit_id: bool,
}

/// Reads the files, and merges the parts of a market that spans several. `note` gets a line for each assumption made.
pub fn read_all(files: &[UserFile], options: &PriceOptions, note: &dyn Fn(String)) -> Result<Vec<Series>> {
    let mut markets = Vec::<(Series, &UserFile)>::new();
    let mut all_outcomes = Vec::new();
    let mut first_placeholder_question = None;
    for file in files {
        let mut found = match api::read(file, note)? {
            Some(found) => found,
            None => tables::read(file, options, note)?,
        };
        let file_outcomes: Vec<_> = found.iter().filter_map(|series| series.outcome.clone()).collect();
        found.retain(|series| options.selects(series.outcome.as_deref()));
        if found.is_empty()
            && let Some(name) = options.outcomes.first()
        {
            let cause = format!("there is no outcome `{name}`");
            return Err(file.error_on_line(1, cause).help(outcomes_help(name, &file_outcomes)));
        }
        all_outcomes.extend(file_outcomes);
        for mut series in found {
            let has_question = options.question.is_some() || !series.question.is_empty();
            series.set_ids(file, options);
            series.set_question(file, options);
            if !has_question {
                first_placeholder_question.get_or_insert(series.question.clone());
            }
            match markets.iter_mut().find(|(other, _)| other.market_id == series.market_id) {
                Some((other, _)) if other.has_explicit_id && series.has_explicit_id => other.append(series),
                Some((_, first)) => {
                    let cause = format!("{} also has a market `{}`", first.name, series.market_id);
                    return Err(file
                        .error_on_line(1, cause)
                        .help("a market is named after its file; rename one of them"));
                }
                None => markets.push((series, file)),
            }
        }
    }
    if !all_outcomes.is_empty()
        && let Some(name) = options.outcomes.iter().find(|name| !contains_name(&all_outcomes, name))
    {
        return Err(Error::input(format!("no file has the outcome `{name}`")).help(outcomes_help(name, &all_outcomes)));
    }
    if options.question.is_some() {
        check_questions_differ(markets.iter().map(|(series, _)| series), note)?;
    }
    if let Some(name) = first_placeholder_question {
        note(format!(
            "warning: the files have no question, so a model sees only a name such as `{name}`; give --question"
        ));
    }
    markets.into_iter().map(|(series, file)| series.sorted(file)).collect()
}

/// Compares names as column headings are compared.
fn contains_name(names: &[String], name: &str) -> bool {
    names.iter().any(|other| column(other) == column(name))
}

/// Refuses one question for two different outcomes, and warns of one question for any other two markets.
fn check_questions_differ<'a>(markets: impl Iterator<Item = &'a Series>, note: &dyn Fn(String)) -> Result<()> {
    let mut by_question = HashMap::new();
    for series in markets {
        let Some(other) = by_question.insert(&series.question, series) else { continue };
        let cause = format!("--question asks the same of `{}` and `{}`", other.market_id, series.market_id);
        if other.outcome.is_some() && series.outcome.is_some() && other.outcome != series.outcome {
            return Err(Error::input(cause).help("put {outcome} in the question, or choose one with --outcome"));
        }
        note(format!("warning: {cause}; put {{outcome}} or {{file}} in it to tell them apart"));
    }
    Ok(())
}

fn outcomes_help(name: &str, offered: &[String]) -> String {
    format!("{}The outcomes are: {}", did_you_mean(name, offered.iter().map(String::as_str)), offered.join(", "))
}

impl Series {
    /// Sets the market's and the event's ids, from the file's content where it has them and otherwise from its name.
    fn set_ids(&mut self, file: &UserFile, options: &PriceOptions) {
        self.has_explicit_id = !self.market_id.is_empty();
        if !self.has_explicit_id {
            self.market_id = file.stem();
        }
        if let Some(event) = &options.event {
            self.event_id.clone_from(event);
        } else if self.event_id.is_empty() {
            self.event_id.clone_from(&self.market_id);
        }
        if let Some(outcome) = &self.outcome {
            self.market_id += &format!("/{}", column(outcome).replace('_', "-"));
        }
    }

    /// Sets the question to the user's, or else to the file's. With neither, the outcome or the id stands in for one.
    fn set_question(&mut self, file: &UserFile, options: &PriceOptions) {
        let outcome = self.outcome.as_ref().or(options.outcomes.first()).unwrap_or(&self.market_id);
        if let Some(question) = &options.question {
            let stem = Path::new(&file.name).file_stem().unwrap_or_default().to_string_lossy();
            self.question = question.replace("{outcome}", outcome).replace("{file}", &stem);
        } else if self.question.is_empty() {
            self.question = outcome.clone();
        } else if self.outcome.is_some() {
            self.question += &format!(" {outcome}");
        }
    }

    fn append(&mut self, other: Self) {
        self.points.extend(other.points);
        self.empty_prices += other.empty_prices;
    }

    /// Sorts the prices by time. Two different prices at one time are an error.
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
