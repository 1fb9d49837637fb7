//! What a run's report is called, and what it is broken down by. None of it decides a result, so any command may
//! change it.

use std::time::{SystemTime, UNIX_EPOCH};

use chrono::DateTime;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Run, TwinSetSpec};
use crate::error::{Error, Result, did_you_mean};
use crate::files::column;

pub(super) const REPORT: &str = "report";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ReportSettings {
    pub title: Option<String>,
    /// The day on which the run began, in UTC, such as "1 January 2027". An earlier release did not record it.
    pub date: Option<String>,
    /// The user's columns that the score is broken down by.
    pub columns: Vec<String>,
}

impl ReportSettings {
    /// Takes from `earlier` what these settings leave out.
    pub fn or(self, earlier: Self) -> Self {
        Self {
            title: self.title.or(earlier.title),
            date: earlier.date.or(self.date),
            columns: if self.columns.is_empty() { earlier.columns } else { self.columns },
        }
    }

    /// Refuses a column that is not among the `known` headings.
    pub fn check_columns(&self, known: &[String]) -> Result<()> {
        let is_known = |name: &&String| known.iter().any(|other| column(other) == column(name));
        let Some(name) = self.columns.iter().find(|name| !is_known(name)) else { return Ok(()) };
        let suggestion = did_you_mean(name, known.iter().map(String::as_str));
        let others = if known.is_empty() { "none".into() } else { known.iter().take(20).join(", ") };
        Err(Error::input(format!("--by names `{name}`, which is not one of the cases' other columns"))
            .help(format!("{suggestion}Those are: {others}. `category` and `domain` are broken down without --by")))
    }
}

impl Run {
    pub fn report_settings(&self) -> Result<ReportSettings> {
        Ok(self.store.setting(REPORT, "")?.unwrap_or_default())
    }

    pub(super) fn update_report_settings(&self, new: &ReportSettings) -> Result<()> {
        let seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let today = DateTime::from_timestamp(seconds as i64, 0).map(|now| now.format("%-d %B %Y").to_string());
        let dated = ReportSettings { date: new.date.clone().or(today), ..new.clone() };
        self.store.set(REPORT, "", &dated.or(self.report_settings()?))
    }

    /// The headings of the other columns of the user's cases.
    pub fn column_names(&self) -> Result<Vec<String>> {
        let names = |spec: TwinSetSpec| spec.rows.into_values().flat_map(|row| row.columns).map(|column| column.name);
        self.specs(&self.plan()?)?.map_ok(names).flatten_ok().process_results(|names| names.unique().collect())
    }
}
