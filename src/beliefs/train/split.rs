//! Records by their target's day: the earliest train, the next validate, and the latest calibrate.
//! A day is never divided, as its markets share their news.

use std::collections::BTreeSet;

use crate::beliefs::model::card::Period;
use crate::beliefs::record::Record;
use crate::beliefs::time::day_of;
use crate::error::{Error, Result};

/// Of the days, for validation, and as many again for calibration.
const HELD_OUT: f64 = 0.15;

/// Those with a target before `until`, in order of time and market, whatever the order of the files.
pub fn by_time(records: &[Record], until: Option<f64>) -> Result<[Vec<&Record>; 3]> {
    let is_usable =
        |record: &&Record| record.target.is_some() && until.is_none_or(|until| record.target_time() < until);
    let mut training: Vec<_> = records.iter().filter(is_usable).collect();
    training.sort_by(|a, b| a.target_time().total_cmp(&b.target_time()).then(a.market_id.cmp(&b.market_id)));
    let days = Vec::from_iter(training.iter().map(|record| day_of(record.target_time())).collect::<BTreeSet<_>>());
    if days.len() < 3 {
        let which = if until.is_some() { " before --until" } else { "" };
        return Err(Error::input(format!(
            "the records have targets on {} days{which}, and training needs 3",
            days.len()
        ))
        .help("give more records, or a later --until"));
    }
    let held = ((days.len() as f64 * HELD_OUT).round() as usize).max(1);
    let mut from = |day: i64| training.split_off(training.partition_point(|record| day_of(record.target_time()) < day));
    let (calibration, validation) = (from(days[days.len() - held]), from(days[days.len() - 2 * held]));
    if !training.iter().any(|record| record.is_attributed()) {
        return Err(Error::input(format!(
            "none of the {} records of the training days has attributed news",
            training.len()
        ))
        .help("run `hearsay beliefs attribute` on them first, or again with a lower --min-move"));
    }
    Ok([training, validation, calibration])
}

/// `records` are in order, and not none.
pub fn period(records: &[&Record]) -> Period {
    Period {
        records: records.len(),
        attributed: records.iter().filter(|record| record.is_attributed()).count(),
        from: records[0].target_time(),
        to: records[records.len() - 1].target_time(),
    }
}
