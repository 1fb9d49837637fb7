//! Groups the test records into clusters for the metrics' confidence intervals. The days of one event are correlated,
//! and so are the markets of one day, so an interval must hold both when clustered by event and by block of time.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::beliefs::record::Record;
use crate::beliefs::time::day_of;
use crate::stats::MIN_CLUSTERS;

/// With fewer events, an interval clustered by event says little, so only blocks of time are used.
const MIN_EVENTS: usize = 20;

/// A block is a week, unless that would leave fewer than this many.
const MIN_BLOCKS: i64 = 10;

#[derive(Serialize)]
pub struct ClusterSummary {
    pub count: usize,
    /// The length of a block of time, or `None` if the clusters are events.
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

    /// Calls `estimate` with each record's cluster under each clustering, and joins the results with `widened`.
    pub fn widest<T>(&self, widened: fn(T, T) -> T, estimate: impl Fn(&[usize]) -> T) -> T {
        let by_block = estimate(&self.blocks);
        match &self.events {
            Some(events) => widened(estimate(events), by_block),
            None => by_block,
        }
    }

    pub fn summary(&self) -> ClusterSummary {
        match &self.events {
            Some(events) => ClusterSummary { count: distinct(events), block_days: None },
            None => ClusterSummary { count: distinct(&self.blocks), block_days: Some(self.block_days) },
        }
    }

    pub fn warning(&self) -> Option<&'static str> {
        let warning = if distinct(&self.blocks) < MIN_CLUSTERS {
            "There are too few days to cluster by time, so the confidence intervals assume that events are independent."
        } else {
            "Events may move together, so each confidence interval covers both the one clustered by event and the one \
             clustered by time."
        };
        self.events.is_some().then_some(warning)
    }
}

fn distinct(clusters: &[usize]) -> usize {
    clusters.iter().collect::<BTreeSet<_>>().len()
}
