//! Deals items to raters' sheets by the rules in `choice`, without searching all items for each one that is dealt.
//! While dealing, an item that a rater may not have never becomes one that they may, so each passes it only once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use rand::seq::SliceRandom;

use super::Ledger;
use super::choice::Exposure;
use crate::error::Result;

/// How many raters have an item, and whether a twin of it has more. The lowest is dealt first.
type Priority = (usize, Reverse<bool>);

pub struct Dealer<'a> {
    pub ledger: &'a mut Ledger,
    now: i64,
    /// For each item, the raters who have it open in a browser.
    holders: Vec<usize>,
    /// The items that lack raters, by their tickets. An item whose priority changes draws a new, higher ticket.
    queues: BTreeMap<Priority, BTreeMap<usize, usize>>,
    /// Where each item is in `queues`.
    positions: Vec<Option<(Priority, usize)>>,
    next_ticket: usize,
}

/// One rater's state while items are dealt to them.
struct Hand {
    rater: usize,
    exposure: Exposure,
    /// How many more items the rater may have.
    room: usize,
    /// In each queue, the first ticket that has not been ruled out.
    cursors: HashMap<Priority, usize>,
}

impl<'a> Dealer<'a> {
    pub fn new(ledger: &'a mut Ledger, now: i64) -> Self {
        let holders = ledger.holders(now);
        let mut items = Vec::from_iter(0..holders.len());
        items.shuffle(&mut rand::rng());
        let positions = vec![None; items.len()];
        let mut dealer = Self { ledger, now, holders, queues: BTreeMap::new(), positions, next_ticket: 0 };
        items.into_iter().for_each(|item| dealer.requeue(item));
        dealer
    }

    /// Deals items to `raters` in turn, until none may have another. Gives how many.
    pub fn deal(&mut self, raters: &[usize]) -> Result<usize> {
        let hand = |&rater: &usize| Hand {
            rater,
            exposure: self.ledger.exposure(rater),
            room: self.ledger.room(rater),
            cursors: HashMap::new(),
        };
        let mut hands: Vec<_> = raters.iter().map(hand).collect();
        let mut dealt = Vec::new();
        while !hands.is_empty() {
            hands.retain_mut(|hand| {
                let Some(best) = self.best_for(hand) else { return false };
                let (item, assignment) = self.ledger.assignment(hand.rater, best, self.now);
                dealt.push(assignment.clone());
                self.ledger.adopt(hand.rater, item, assignment);
                if let Some(item) = item {
                    hand.exposure.add(&self.ledger.items, item, false);
                    hand.room -= 1;
                    self.ledger.items.twins[item].clone().into_iter().for_each(|twin| self.requeue(twin));
                }
                true
            });
        }
        self.ledger.store.assign(&dealt).map(|()| dealt.len())
    }

    fn best_for(&self, hand: &mut Hand) -> Option<usize> {
        if hand.room == 0 {
            return None;
        }
        self.queues.iter().find_map(|(priority, queue)| {
            let cursor = hand.cursors.entry(*priority).or_default();
            let found = queue.range(*cursor..).find(|(_, item)| hand.exposure.allows(&self.ledger.items, **item));
            *cursor = found.map_or(self.next_ticket, |(ticket, _)| *ticket);
            found.map(|(_, item)| *item)
        })
    }

    /// Moves an item to the queue of its present priority, or out of all queues if it has enough raters.
    fn requeue(&mut self, item: usize) {
        let load = self.ledger.settled[item] + self.holders[item];
        let priority = self.ledger.lacks_raters(item, load).then(|| (load, Reverse(self.ledger.is_behind(item, load))));
        if priority == self.positions[item].map(|(former, _)| former) {
            return;
        }
        if let Some((former, ticket)) = self.positions[item].take() {
            self.queues.entry(former).or_default().remove(&ticket);
        }
        if let Some(priority) = priority {
            self.queues.entry(priority).or_default().insert(self.next_ticket, item);
            self.positions[item] = Some((priority, self.next_ticket));
            self.next_ticket += 1;
        }
    }
}
