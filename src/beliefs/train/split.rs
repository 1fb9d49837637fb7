//! Splits records by their target's day: the earliest days are for training, the next for validation, and the latest
//! for calibration. A day is never divided, because its markets share their news.

use std::collections::BTreeSet;

use crate::beliefs::model::card::{Period, Periods};
use crate::beliefs::record::Record;
use crate::beliefs::time::day_of;
use crate::error::{Error, Result};

/// The share of the days that is held out for validation. As many again are held out for calibration.
const HELD_OUT_SHARE: f64 = 0.15;

/// Each split has at least one record, and is sorted by time and market, whatever the order of the files.
pub struct Splits<'a> {
    pub training: Vec<&'a Record>,
    pub validation: Vec<&'a Record>,
    pub calibration: Vec<&'a Record>,
}

impl<'a> Splits<'a> {
    /// Splits the records that have a target before `until`.
    pub fn by_time(records: &'a [Record], until: Option<f64>) -> Result<Self> {
        let is_usable =
            |record: &&Record| record.target.is_some_and(|target| until.is_none_or(|until| target.t < until));
        let mut training: Vec<_> = records.iter().filter(is_usable).collect();
        training.sort_by(|a, b| a.cmp_by_time(b));
        let day = |record: &Record| day_of(record.target_time());
        let days = Vec::from_iter(training.iter().map(|record| day(record)).collect::<BTreeSet<_>>());
        if days.len() < 3 {
            let which = if until.is_some() { " before --until" } else { "" };
            let cause =
                format!("training needs targets on at least 3 days{which}, and the records have {}", days.len());
            return Err(Error::input(cause).help("give more records, or a later --until"));
        }
        let held_out_days = ((days.len() as f64 * HELD_OUT_SHARE).round() as usize).max(1);
        let mut split_off =
            |first_day: i64| training.split_off(training.partition_point(|record| day(record) < first_day));
        let calibration = split_off(days[days.len() - held_out_days]);
        let validation = split_off(days[days.len() - 2 * held_out_days]);
        if !training.iter().any(|record| record.is_attributed()) {
            let cause = format!("none of the {} training records has attributed news", training.len());
            return Err(Error::input(cause)
                .help("run `hearsay beliefs attribute` on them first, or again with a lower --min-move"));
        }
        Ok(Self { training, validation, calibration })
    }

    pub fn periods(&self) -> Periods {
        let period = |records: &[&Record]| Period {
            records: records.len(),
            attributed: records.iter().filter(|record| record.is_attributed()).count(),
            from: records[0].target_time(),
            to: records[records.len() - 1].target_time(),
        };
        Periods {
            training: period(&self.training),
            validation: period(&self.validation),
            calibration: period(&self.calibration),
        }
    }
}
