//! Which item a rater gets next. Every item goes to as many raters as the others, and no rater is given
//! one that something they have seen would spoil.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::{Assignment, CHECK_AT, CHECK_EVERY, Ledger};
use crate::annotate::items::{Item, Items};
use crate::social::HumanTask;

/// An item left open in a browser for longer is offered to others too.
pub const HOLD_SECONDS: i64 = 30 * 60;

/// How much of an episode a task gives away. One rater may meet an episode again only on a higher rung.
fn rung(task: HumanTask) -> u8 {
    match task {
        HumanTask::Episode => 2,
        HumanTask::Account => 1,
        _ => 0,
    }
}

/// What a rater has been given, as far as it spoils other items.
#[derive(Default)]
pub(super) struct Exposure {
    /// The last item of each twin set, if it is finished. A sheet can be read in any order, so nothing follows an
    /// item that is still unanswered.
    met: HashMap<usize, Option<usize>>,
    /// Scenarios whose motive the rater was shown. Under another seed the cues are the same.
    told: HashSet<usize>,
    /// Scenarios whose motive the rater has yet to guess.
    guessing: HashSet<usize>,
}

impl Exposure {
    pub fn add(&mut self, items: &Items, at: usize, is_finished: bool) {
        let item = &items.all[at];
        self.met.insert(item.set, is_finished.then_some(at));
        self.told.extend((item.task == HumanTask::Episode).then_some(item.scenario));
        self.guessing.extend((rung(item.task) == 0 && !is_finished).then_some(item.scenario));
    }

    pub fn allows(&self, items: &Items, at: usize) -> bool {
        let item = &items.all[at];
        let follows = |last: usize| {
            let last = &items.all[last];
            rung(item.task) > rung(last.task) && item.episode == last.episode
        };
        self.met.get(&item.set).is_none_or(|last| last.is_some_and(follows))
            && !(rung(item.task) == 0 && self.told.contains(&item.scenario))
            && !(item.task == HumanTask::Episode && self.guessing.contains(&item.scenario))
    }
}

impl Ledger {
    /// The least covered item that the rater may have in a browser. Of those a guess comes first, as ratings can
    /// follow it, and then an item whose twins are ahead of it.
    pub(super) fn propose(&self, rater: usize, now: i64) -> Option<(Option<usize>, Assignment)> {
        let luck = rand::random::<u64>() | 1;
        let open = self.open_to(rater, now);
        let least = open.iter().map(|(_, load)| *load).min()?;
        let order = |&at: &usize| {
            (rung(self.items.all[at].task), Reverse(self.is_behind(at, least)), (at as u64 + 1).wrapping_mul(luck))
        };
        let best = open.into_iter().filter(|(_, load)| *load == least).map(|(at, _)| at).min_by_key(order)?;
        Some(self.assignment(rater, best, now))
    }

    /// The rater's next assignment with its item, which is `best` unless an attention check is due.
    pub(super) fn assignment(&self, rater: usize, best: usize, now: i64) -> (Option<usize>, Assignment) {
        let given = self.raters[rater].items.len();
        let item = Some(best).filter(|_| given % CHECK_EVERY != CHECK_AT);
        let (task, episode, content) = match item.map(|item| &self.items.all[item]) {
            Some(item) => (item.task, item.episode.clone(), item.content.clone()),
            None => (HumanTask::Attention, (given / CHECK_EVERY + 1).to_string(), String::new()),
        };
        // The letter keeps a spreadsheet from taking it for a number.
        let key = format!("i{:016x}", rand::random::<u64>());
        let rater = self.raters[rater].name.clone();
        let is_exported = self.rules.is_on_paper;
        let content = Some(content);
        (item, Assignment { key, rater, task, episode, content, is_exported, assigned_at: now, answers: [].into() })
    }

    /// Whether a twin of the item has over `load` raters. It matters because only whole twin sets are scored.
    pub(super) fn is_behind(&self, item: usize, load: usize) -> bool {
        self.items.twins[item].iter().any(|twin| self.settled[*twin] > load)
    }

    /// Whether an item that `load` raters have is to be given to another.
    pub(super) fn lacks_raters(&self, item: usize, load: usize) -> bool {
        load < self.rules.raters_per_item && self.is_wanted(&self.items.all[item])
    }

    fn is_wanted(&self, item: &Item) -> bool {
        // A sheet would show every level of detail at once.
        (self.rules.tasks.is_empty() || self.rules.tasks.contains(&item.task))
            && !(self.rules.is_on_paper && item.task == HumanTask::Reveal)
    }

    /// How many more items the rater may have.
    pub(super) fn room(&self, rater: usize) -> usize {
        self.rules.most_items.saturating_sub(self.raters[rater].items.iter().flatten().count())
    }

    /// For each item, how many raters have it open in a browser.
    pub(super) fn holders(&self, now: i64) -> Vec<usize> {
        let mut holders = vec![0; self.items.all.len()];
        for (at, rater) in self.raters.iter().enumerate().filter(|(_, rater)| !rater.is_excluded) {
            let live = self.held(at).filter(|place| now - rater.assignments[*place].assigned_at < HOLD_SECONDS);
            live.and_then(|place| rater.items[place]).into_iter().for_each(|item| holders[item] += 1);
        }
        holders
    }

    pub(super) fn exposure(&self, rater: usize) -> Exposure {
        let told = self.raters[rater].told_before.iter().copied().collect();
        let mut exposure = Exposure { told, ..Exposure::default() };
        for (assignment, item) in self.raters[rater].assignments.iter().zip(&self.raters[rater].items) {
            if let Some(item) = item {
                exposure.add(&self.items, *item, self.pending(&assignment.key).is_none());
            }
        }
        exposure
    }

    /// The items that the rater may be given, each with how many raters have it.
    fn open_to(&self, rater: usize, now: i64) -> Vec<(usize, usize)> {
        if self.room(rater) == 0 {
            return Vec::new();
        }
        let exposure = self.exposure(rater);
        let loads = self.holders(now).into_iter().zip(&self.settled).map(|(holders, settled)| holders + settled);
        loads
            .enumerate()
            .filter(|&(at, load)| self.lacks_raters(at, load) && exposure.allows(&self.items, at))
            .collect()
    }

    /// The items that the rater has finished, and about how many are left for them.
    pub fn progress(&self, rater: usize, now: i64) -> (usize, usize) {
        let (own, held) = (&self.raters[rater], self.held(rater));
        let open = self.open_to(rater, now).into_iter().map(|(at, _)| &self.items.all[at]);
        let mut rungs: Vec<_> = open.map(|item| (item.set, rung(item.task))).collect();
        // The ratings of the episode that is open now become possible once it is answered.
        if let Some(item) = held.and_then(|place| own.items[place]).map(|item| &self.items.all[item]) {
            let later = self.wanted().filter(|(other, lacks)| *lacks > 0 && other.episode == item.episode);
            rungs.extend(
                later.map(|(other, _)| (other.set, rung(other.task))).filter(|(_, own)| *own > rung(item.task)),
            );
        }
        rungs.sort_unstable();
        rungs.dedup();
        let left = rungs.len().min(self.room(rater));
        let (given, held) =
            (own.assignments.iter().filter(|own| !own.is_exported).count(), usize::from(held.is_some()));
        (given - held, left + held)
    }

    /// Each item of the chosen tasks, with the raters that it lacks.
    fn wanted(&self) -> impl Iterator<Item = (&Item, usize)> {
        let all = self.items.all.iter().zip(&self.settled).filter(|(item, _)| self.is_wanted(item));
        all.map(|(item, settled)| (item, self.rules.raters_per_item.saturating_sub(*settled)))
    }

    /// The items of the chosen tasks, the ratings that they still lack, and the fewest raters who could give
    /// those in a browser.
    pub fn needs(&self) -> [usize; 3] {
        let mut lacking = HashMap::<_, usize>::new();
        self.wanted().for_each(|(item, lacks)| *lacking.entry((item.set, rung(item.task))).or_default() += lacks);
        let total: usize = lacking.values().sum();
        [self.wanted().count(), total, lacking.into_values().fold(total.div_ceil(self.rules.most_items), usize::max)]
    }
}
