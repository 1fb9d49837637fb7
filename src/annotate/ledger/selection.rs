//! Selects the item that a rater gets next. Every item goes to the same number of raters, and no rater gets an item
//! whose answer they could know from one that they have seen.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::{Assignment, CHECK_INTERVAL, FIRST_CHECK, Ledger, Medium, Progress, Rater, Workload};
use crate::annotate::items::{Item, Items};
use crate::social::HumanTask;

/// An item that has been open in a browser for longer than this is offered to other raters too.
pub const HOLD_SECONDS: i64 = 30 * 60;

/// How much of an episode a task gives away. A rater may see an episode again only at a higher level.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Disclosure {
    /// The rater guesses the motive from one text.
    Guess,
    /// The rater sees an account beside the events that it tells.
    Events,
    /// The rater is told the motive.
    Motive,
}

fn disclosure(task: HumanTask) -> Disclosure {
    match task {
        HumanTask::Episode => Disclosure::Motive,
        HumanTask::Account => Disclosure::Events,
        _ => Disclosure::Guess,
    }
}

/// An item that a rater may be given.
struct Candidate {
    item: usize,
    /// The number of raters who already have it.
    load: usize,
}

/// What a rater has seen, as far as it gives away the answers to other items.
#[derive(Default)]
pub(super) struct Exposure {
    /// For each twin set that the rater has seen, its last item, or `None` while that item is unanswered. A sheet can
    /// be read in any order, so no item of the set may follow an unanswered one.
    seen: HashMap<usize, Option<usize>>,
    /// Scenarios whose motive the rater was shown. Under another seed the cues are the same.
    told: HashSet<usize>,
    /// Scenarios whose motive the rater has yet to guess.
    guessing: HashSet<usize>,
}

impl Exposure {
    pub fn add(&mut self, items: &Items, at: usize, is_finished: bool) {
        let item = &items.all[at];
        self.seen.insert(item.set, is_finished.then_some(at));
        match disclosure(item.task) {
            Disclosure::Motive => {
                self.told.insert(item.scenario);
            }
            Disclosure::Guess if !is_finished => {
                self.guessing.insert(item.scenario);
            }
            _ => {}
        }
    }

    pub fn allows(&self, items: &Items, at: usize) -> bool {
        let item = &items.all[at];
        let follows = |last: usize| {
            let last = &items.all[last];
            disclosure(item.task) > disclosure(last.task) && item.episode == last.episode
        };
        let conflicts_in_scenario = match disclosure(item.task) {
            Disclosure::Guess => self.told.contains(&item.scenario),
            Disclosure::Events => false,
            Disclosure::Motive => self.guessing.contains(&item.scenario),
        };
        self.seen.get(&item.set).is_none_or(|last| last.is_some_and(follows)) && !conflicts_in_scenario
    }
}

impl Ledger {
    /// Chooses the next item for a rater in a browser, among those with the fewest raters. A guess comes first, as
    /// ratings of its episode can follow it. Then comes an item whose twins have more raters, and then chance decides.
    pub(super) fn select_next(&self, rater: usize, now: i64) -> Option<(Option<usize>, Assignment)> {
        let random_odd = rand::random::<u64>() | 1;
        let best = self.candidates(rater, now).into_iter().min_by_key(|&Candidate { item, load }| {
            let tie_breaker = (item as u64 + 1).wrapping_mul(random_odd);
            (load, disclosure(self.items.all[item].task), Reverse(self.is_behind_twins(item, load)), tie_breaker)
        })?;
        Some(self.new_assignment(rater, best.item, now))
    }

    /// Makes the rater's next assignment, and returns it with its item. The item is `best`, or `None` if an attention
    /// check is due.
    pub(super) fn new_assignment(&self, rater: usize, best: usize, now: i64) -> (Option<usize>, Assignment) {
        let given = self.raters[rater].items.len();
        let item = if given % CHECK_INTERVAL == FIRST_CHECK { None } else { Some(best) };
        let (task, episode, content) = match item.map(|item| &self.items.all[item]) {
            Some(item) => (item.task, item.episode.clone(), item.content_hash.clone()),
            None => (HumanTask::Attention, (given / CHECK_INTERVAL + 1).to_string(), String::new()),
        };
        // The leading letter keeps a spreadsheet from taking the key for a number.
        let key = format!("i{:016x}", rand::random::<u64>());
        let rater = self.raters[rater].name.clone();
        let is_exported = self.rules.medium == Medium::Sheets;
        let content = Some(content);
        (item, Assignment { key, rater, task, episode, content, is_exported, assigned_at: now, answers: [].into() })
    }

    /// Whether a twin of the item has more than `load` raters. It matters because only whole twin sets are scored.
    pub(super) fn is_behind_twins(&self, item: usize, load: usize) -> bool {
        self.items.twins[item].iter().any(|twin| self.settled_counts[*twin] > load)
    }

    /// Whether an item that `load` raters have is to be given to another.
    pub(super) fn lacks_raters(&self, item: usize, load: usize) -> bool {
        load < self.rules.raters_per_item && self.is_wanted(&self.items.all[item])
    }

    fn is_wanted(&self, item: &Item) -> bool {
        // A sheet would show every level of detail at once.
        (self.rules.tasks.is_empty() || self.rules.tasks.contains(&item.task))
            && !(self.rules.medium == Medium::Sheets && item.task == HumanTask::Reveal)
    }

    /// How many more items the rater may have.
    pub(super) fn remaining_quota(&self, rater: usize) -> usize {
        self.rules.max_items_per_rater.saturating_sub(self.raters[rater].items.iter().flatten().count())
    }

    /// For each item, how many raters have it open in a browser.
    pub(super) fn holders(&self, now: i64) -> Vec<usize> {
        let mut holders = vec![0; self.items.all.len()];
        for (at, rater) in self.raters.iter().enumerate().filter(|(_, rater)| !rater.is_excluded) {
            if let Some(position) = self.open_assignment(at)
                && now - rater.assignments[position].assigned_at < HOLD_SECONDS
                && let Some(item) = rater.items[position]
            {
                holders[item] += 1;
            }
        }
        holders
    }

    pub(super) fn exposure(&self, rater: usize) -> Exposure {
        let told = self.raters[rater].told_before_edit.iter().copied().collect();
        let mut exposure = Exposure { told, ..Exposure::default() };
        for (assignment, item) in self.raters[rater].assignments.iter().zip(&self.raters[rater].items) {
            if let Some(item) = item {
                exposure.add(&self.items, *item, self.pending_step(&assignment.key).is_none());
            }
        }
        exposure
    }

    fn candidates(&self, rater: usize, now: i64) -> Vec<Candidate> {
        if self.remaining_quota(rater) == 0 {
            return Vec::new();
        }
        let exposure = self.exposure(rater);
        let loads = self.holders(now).into_iter().zip(&self.settled_counts).map(|(holders, settled)| holders + settled);
        loads
            .enumerate()
            .map(|(item, load)| Candidate { item, load })
            .filter(|&Candidate { item, load }| self.lacks_raters(item, load) && exposure.allows(&self.items, item))
            .collect()
    }

    pub fn progress(&self, rater: usize, now: i64) -> Progress {
        let Rater { assignments, items, .. } = &self.raters[rater];
        let open = self.open_assignment(rater);
        // A rater gets at most one item for each twin set and disclosure level.
        let candidates = self.candidates(rater, now).into_iter().map(|candidate| &self.items.all[candidate.item]);
        let mut possible: HashSet<_> = candidates.map(|item| (item.set, disclosure(item.task))).collect();
        // The ratings of the episode that is open now become possible once it is answered.
        if let Some(current) = open.and_then(|position| items[position]).map(|item| &self.items.all[item]) {
            for (item, missing) in self.wanted() {
                if missing > 0 && item.episode == current.episode && disclosure(item.task) > disclosure(current.task) {
                    possible.insert((item.set, disclosure(item.task)));
                }
            }
        }
        let given = assignments.iter().filter(|assignment| !assignment.is_exported).count();
        let unfinished = usize::from(open.is_some());
        Progress { done: given - unfinished, left: possible.len().min(self.remaining_quota(rater)) + unfinished }
    }

    /// Each item of the chosen tasks, with the number of raters that it still needs.
    fn wanted(&self) -> impl Iterator<Item = (&Item, usize)> {
        let all = self.items.all.iter().zip(&self.settled_counts).filter(|(item, _)| self.is_wanted(item));
        all.map(|(item, settled)| (item, self.rules.raters_per_item.saturating_sub(*settled)))
    }

    pub fn workload(&self) -> Workload {
        // Each rating of one twin set at one disclosure level needs a different rater.
        let mut missing_by_group = HashMap::<_, usize>::new();
        for (item, missing) in self.wanted() {
            *missing_by_group.entry((item.set, disclosure(item.task))).or_default() += missing;
        }
        let missing_ratings: usize = missing_by_group.values().sum();
        let raters_for_quota = missing_ratings.div_ceil(self.rules.max_items_per_rater);
        let min_raters = missing_by_group.into_values().fold(raters_for_quota, usize::max);
        let guesses = self
            .items
            .all
            .iter()
            .zip(&self.items.twins)
            .filter(|(item, _)| self.is_wanted(item) && disclosure(item.task) == Disclosure::Guess);
        let raters_for_first_figure = guesses.map(|(_, twins)| twins.len()).min().unwrap_or(1);
        Workload { items: self.wanted().count(), missing_ratings, min_raters, raters_for_first_figure }
    }
}
