//! Which test records count as independent of each other. An event's days are alike, and so are a day's markets,
//! so a measure's interval must hold under either clustering.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::beliefs::record::Record;
use crate::beliefs::time::day_of;
use crate::stats::MIN_CLUSTERS;

/// With fewer, an interval over events says little, and blocks of time stand alone.
const MIN_EVENTS: usize = 20;

/// A block is a week, unless that would leave fewer than this many.
const MIN_BLOCKS: i64 = 10;

#[derive(Serialize)]
pub struct Clusters {
    pub count: usize,
    /// Absent if they are events.
    pub block_days: Option<i64>,
}

/// Each record's block of time and, if there are enough events, its event.
pub struct Clustering {
    block_days: i64,
    blocks: Vec<usize>,
    events: Option<Vec<usize>>,
}

impl Clustering {
    /// `records` are in order of time, and there is at least one.
    pub fn of(records: &[&Record]) -> Self {
        let day = |record: &Record| day_of(record.target_time()) - day_of(records[0].target_time());
        let block_days = ((day(records[records.len() - 1]) + 1) / MIN_BLOCKS).clamp(1, 7);
        let blocks = records.iter().map(|record| (day(record) / block_days) as usize).collect();
        let ids: BTreeMap<_, _> = records.iter().map(|record| &record.event_id).zip(0..).collect();
        let events = (ids.len() >= MIN_EVENTS).then(|| records.iter().map(|record| ids[&record.event_id]).collect());
        Self { block_days, blocks, events }
    }

    /// `measure` is given each record's cluster, and `widened` joins its results for events and for blocks.
    pub fn widest<T>(&self, widened: fn(T, T) -> T, measure: impl Fn(&[usize]) -> T) -> T {
        let over_time = measure(&self.blocks);
        match &self.events {
            Some(events) => widened(measure(events), over_time),
            None => over_time,
        }
    }

    pub fn summary(&self) -> Clusters {
        match &self.events {
            Some(events) => Clusters { count: distinct(events), block_days: None },
            None => Clusters { count: distinct(&self.blocks), block_days: Some(self.block_days) },
        }
    }

    pub fn warning(&self) -> Option<String> {
        let warning = if distinct(&self.blocks) < MIN_CLUSTERS {
            "There are too few days to allow for events that move together, so the intervals take them as independent."
        } else {
            "Events may move together, so each interval over events is widened to hold that over blocks of time."
        };
        self.events.is_some().then(|| warning.into())
    }
}

fn distinct(clusters: &[usize]) -> usize {
    clusters.iter().collect::<BTreeSet<_>>().len()
}
