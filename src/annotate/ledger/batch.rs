//! Assigns many items at once, for sheets, by the rules in `selection`, without a search of all items for each one.
//! Once an item is ruled out for a rater, it stays ruled out for the rest of the batch. So a cursor that has skipped
//! it never needs to go back.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use rand::seq::SliceRandom;

use super::Ledger;
use super::selection::Exposure;
use crate::error::Result;

/// Items are assigned in ascending order of this key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Priority {
    /// The number of raters who have the item.
    load: usize,
    is_behind_twins: Reverse<bool>,
}

pub struct BatchAssigner<'a> {
    pub ledger: &'a mut Ledger,
    now: i64,
    /// For each item, the number of raters who have it open in a browser.
    holders: Vec<usize>,
    /// For each priority, the items that need more raters, keyed by sequence number. An item whose priority changes
    /// joins the end of its new queue, with a new number.
    queues: BTreeMap<Priority, BTreeMap<usize, usize>>,
    /// Where each item is in `queues`.
    positions: Vec<Option<(Priority, usize)>>,
    next_sequence_number: usize,
}

/// One rater's state while items are assigned to them.
struct RaterState {
    rater: usize,
    exposure: Exposure,
    /// How many more items the rater may have.
    remaining_quota: usize,
    /// In each queue, the first sequence number that has not been ruled out.
    cursors: HashMap<Priority, usize>,
}

impl<'a> BatchAssigner<'a> {
    pub fn new(ledger: &'a mut Ledger, now: i64) -> Self {
        let holders = ledger.holders(now);
        let mut items = Vec::from_iter(0..holders.len());
        items.shuffle(&mut rand::rng());
        let positions = vec![None; items.len()];
        let mut assigner = Self { ledger, now, holders, queues: BTreeMap::new(), positions, next_sequence_number: 0 };
        for item in items {
            assigner.requeue(item);
        }
        assigner
    }

    /// Assigns items to `raters` in turn, until none may have another. Returns the number of new assignments.
    pub fn assign(&mut self, raters: &[usize]) -> Result<usize> {
        let state = |&rater: &usize| RaterState {
            rater,
            exposure: self.ledger.exposure(rater),
            remaining_quota: self.ledger.remaining_quota(rater),
            cursors: HashMap::new(),
        };
        let mut states: Vec<_> = raters.iter().map(state).collect();
        let mut assignments = Vec::new();
        while !states.is_empty() {
            states.retain_mut(|state| {
                let Some(best) = self.best_for(state) else { return false };
                let (item, assignment) = self.ledger.new_assignment(state.rater, best, self.now);
                assignments.push(assignment.clone());
                self.ledger.add_assignment(state.rater, item, assignment);
                if let Some(item) = item {
                    state.exposure.add(&self.ledger.items, item, false);
                    state.remaining_quota -= 1;
                    for twin in self.ledger.items.twins[item].clone() {
                        self.requeue(twin);
                    }
                }
                true
            });
        }
        self.ledger.store.assign(&assignments)?;
        Ok(assignments.len())
    }

    fn best_for(&self, state: &mut RaterState) -> Option<usize> {
        if state.remaining_quota == 0 {
            return None;
        }
        self.queues.iter().find_map(|(priority, queue)| {
            let cursor = state.cursors.entry(*priority).or_default();
            let found = queue.range(*cursor..).find(|(_, item)| state.exposure.allows(&self.ledger.items, **item));
            *cursor = found.map_or(self.next_sequence_number, |(sequence_number, _)| *sequence_number);
            found.map(|(_, item)| *item)
        })
    }

    /// Moves an item to the queue of its present priority, or out of all queues if it has enough raters.
    fn requeue(&mut self, item: usize) {
        let load = self.ledger.settled_counts[item] + self.holders[item];
        let priority = self
            .ledger
            .lacks_raters(item, load)
            .then(|| Priority { load, is_behind_twins: Reverse(self.ledger.is_behind_twins(item, load)) });
        if priority == self.positions[item].map(|(former, _)| former) {
            return;
        }
        if let Some((former, sequence_number)) = self.positions[item].take() {
            self.queues.entry(former).or_default().remove(&sequence_number);
        }
        if let Some(priority) = priority {
            self.queues.entry(priority).or_default().insert(self.next_sequence_number, item);
            self.positions[item] = Some((priority, self.next_sequence_number));
            self.next_sequence_number += 1;
        }
    }
}
