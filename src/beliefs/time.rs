//! Parses dates and times as news feeds and spreadsheets write them. A time with no zone is taken as UTC, and all
//! times in the belief model are Unix seconds.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, SecondsFormat};

use crate::error::{Error, Result};
use crate::files::{Row, UserFile};

/// The length of a day in seconds.
pub const DAY: f64 = 86_400.0;

/// The numbers that are read as Unix seconds, which span 1973 to 2286. A smaller number is more likely a
/// spreadsheet's day count, or a date such as 20240105.
const UNIX_SECONDS: std::ops::Range<f64> = 1e8..1e10;

/// The names of columns that hold a row's time. The least ambiguous come first.
pub const COLUMNS: [&str; 13] = [
    "published_at",
    "publishedat",
    "published",
    "pubdate",
    "t",
    "timestamp_(utc)",
    "timestamp",
    "end_period_ts",
    "datetime",
    "date_(utc)",
    "date",
    "day",
    "time",
];

const PLAIN_DATES: [&str; 10] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %B %Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%Y%m%d",
];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"];
const DAY_FIRST: [&str; 3] = ["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"];
const TIMES: [&str; 5] = ["%H:%M:%S%.f", "%I:%M:%S %p", "%I:%M %p", "%H:%M", "%H%M%S"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Timestamp {
    /// The time itself, or the start of the day for a bare date.
    pub start: f64,
    pub has_time: bool,
}

impl Timestamp {
    /// The latest time that this can stand for. News with a bare date may be from the last second of its day.
    pub fn known_at(self) -> f64 {
        if self.has_time { self.start } else { self.start + DAY - 1.0 }
    }

    /// Parses the `(line, text)` cells of one column. The other dates decide whether 03/04/2024 is in March or April.
    fn parse_column(file: &UserFile, cells: &[(usize, String)]) -> Result<Vec<Self>> {
        const HELP: &str = "write it as 2024-03-31, 2024-03-31T14:00:00Z, or Unix seconds";
        let parse_all = |formats: &[&str]| cells.iter().map(|(_, text)| parse(text, formats)).collect::<Vec<_>>();
        let month_first = parse_all(&MONTH_FIRST);
        let day_first = parse_all(&DAY_FIRST);
        let refuse = |index: usize, cause: &str| {
            let (line, text) = &cells[index];
            Err(file.error_on_line(*line, format!("`{text}` {cause}")).help(HELP))
        };
        if let Some(index) = (0..cells.len()).find(|&index| month_first[index].or(day_first[index]).is_none()) {
            return refuse(index, "is not a date");
        }
        let first_failure = |parsed: &[Option<Self>]| parsed.iter().position(Option::is_none);
        match (first_failure(&month_first), first_failure(&day_first)) {
            (Some(a), Some(b)) => refuse(a.max(b), "has its day and month in another order than an earlier date"),
            (Some(_), None) => Ok(day_first.into_iter().flatten().collect()),
            (None, None) if let Some(index) = month_first.iter().zip(&day_first).position(|(a, b)| a != b) => {
                refuse(index, "could have its day or its month first, and no other date tells which")
            }
            (None, _) => Ok(month_first.into_iter().flatten().collect()),
        }
    }
}

impl FromStr for Timestamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text, &[]).ok_or_else(|| "expected a date such as 2024-03-31 or 2024-03-31T14:00:00Z".into())
    }
}

/// Writes ISO 8601. A bare date stays a bare date.
impl fmt::Display for Timestamp {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match DateTime::from_timestamp_micros((self.start * 1e6).round() as i64) {
            Some(time) if self.has_time => out.write_str(&time.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
            Some(time) => time.date_naive().fmt(out),
            None => self.start.fmt(out),
        }
    }
}

/// Parses the time of each row of a table. `undated` makes the error for a row that has none.
pub fn of_rows(file: &UserFile, rows: &[Row], undated: impl Fn(&Row) -> Error) -> Result<Vec<Timestamp>> {
    let cells = rows.iter().map(|row| Ok((row.line, time_text(row).ok_or_else(|| undated(row))?)));
    Timestamp::parse_column(file, &cells.collect::<Result<Vec<_>>>()?)
}

/// The text of a row's time. The date and the time of day may have a column each.
fn time_text(row: &Row) -> Option<String> {
    let text = row.first_text(&COLUMNS)?;
    let has_time = |text: &str| text.contains(':') || parse(text, &[]).is_some_and(|timestamp| timestamp.has_time);
    Some(match row.text("time").filter(|time| *time != text && !has_time(&text)) {
        Some(whole) if parse(&whole, &[]).is_some() => whole,
        Some(time) => format!("{text} {time}"),
        None => text,
    })
}

/// The number of the UTC day, counted from 1970.
pub fn day_of(time: f64) -> i64 {
    (time / DAY).floor() as i64
}

pub fn date_of(time: f64) -> String {
    Timestamp { start: time, has_time: false }.to_string()
}

/// Tries the unambiguous formats, and then `extra_formats`.
fn parse(text: &str, extra_formats: &[&str]) -> Option<Timestamp> {
    let text = text.trim();
    let exactly = |start| Some(Timestamp { start, has_time: true });
    let number = text.parse::<f64>().ok();
    // A number may be in seconds or in milliseconds.
    if let Some(seconds) = number.into_iter().flat_map(|n| [n, n / 1e3]).find(|n| UNIX_SECONDS.contains(n)) {
        return exactly(seconds);
    }
    if let Ok(time) = DateTime::parse_from_rfc2822(text) {
        return exactly(time.timestamp() as f64);
    }
    let parse_as = |format: &&str| {
        // Without the bound, 03/04/24 would be in the year 24, or the year 3.
        let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok().filter(|(date, _)| date.year() >= 1900)?;
        let start = date.and_time(NaiveTime::MIN).and_utc().timestamp() as f64;
        match rest {
            "" if number.is_none() || text.len() == 8 => Some(Timestamp { start, has_time: false }),
            _ => exactly(start + time_of_day(rest.strip_prefix(['T', ' ', ','])?.trim())?),
        }
    };
    PLAIN_DATES.iter().chain(extra_formats).find_map(parse_as)
}

/// Parses a time of day with an optional zone, into seconds after midnight in UTC.
fn time_of_day(text: &str) -> Option<f64> {
    TIMES.iter().find_map(|format| {
        let (time, zone) = NaiveTime::parse_and_remainder(text, format).ok()?;
        let offset = match zone.trim() {
            "" | "Z" | "UTC" | "GMT" => 0,
            zone => DateTime::parse_from_str(&format!("0 {zone}"), "%s %#z").ok()?.offset().local_minus_utc(),
        };
        Some((time - NaiveTime::MIN).as_seconds_f64() - f64::from(offset))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column(texts: &[&str]) -> Result<Vec<String>> {
        let cells: Vec<_> = (1..).zip(texts.iter().map(ToString::to_string)).collect();
        Ok(Timestamp::parse_column(&UserFile::new("f", ""), &cells)?.iter().map(Timestamp::to_string).collect())
    }

    #[test]
    fn spellings_of_one_timestamp_agree() {
        for text in ["2024-03-25", "25.03.2024", "March 25, 2024", "25 Mar 2024", "25-Mar-24", "3/25/24", "20240325"] {
            assert_eq!(column(&[text]).unwrap(), ["2024-03-25"], "{text}");
        }
        for text in [
            "1711375200",
            "1711375200000",
            "2024-03-25 14:00",
            "2024-03-25T16:00:00.000+02:00",
            "2024-03-25 09:00:00 -0500",
            "Mon, 25 Mar 2024 14:00:00 GMT",
            "03-25-2024 2:00 PM",
            "20240325T140000Z",
        ] {
            assert_eq!(column(&[text]).unwrap(), ["2024-03-25T14:00:00Z"], "{text}");
        }
    }

    #[test]
    fn a_column_settles_the_order_of_day_and_month_or_is_refused() {
        assert_eq!(column(&["03/04/2024", "13/04/2024"]).unwrap()[0], "2024-04-03");
        assert_eq!(column(&["03/04/2024", "03/14/2024"]).unwrap()[0], "2024-03-04");
        for (texts, cause) in [
            (["03/03/2024", "03/04/2024"], "f:2: `03/04/2024` could have"),
            (["13/04/2024", "04/13/2024"], "f:2: `04/13/2024` has its day and month in another order"),
            (["2024-02-30", "2024-03-01"], "f:1: `2024-02-30` is not a date"),
            (["45376", "45377"], "f:1: `45376` is not a date"),
            (["2024-03-01", "2024-03-01 10:00 EST"], "f:2: `2024-03-01 10:00 EST` is not a date"),
        ] {
            assert!(column(&texts).unwrap_err().message.starts_with(cause), "{texts:?}");
        }
    }
}
