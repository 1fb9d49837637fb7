//! Which item a rater gets next. Every item goes to as many raters as the others, and no rater is given
//! one that something they have seen would spoil.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::{Assignment, CHECK_AT, CHECK_EVERY, Ledger};
use crate::annotate::items::Item;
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

impl Ledger {
    /// The least covered item that the rater may have. Of those, one whose twins are ahead of it comes first,
    /// as only whole twin sets are scored; and in a browser, where ratings can follow a guess, a guess does.
    pub(super) fn propose(&self, rater: usize, now: i64) -> Option<(Option<usize>, Assignment)> {
        let (own, is_exported, luck) = (&self.raters[rater], self.rules.is_on_paper, rand::random::<u64>() | 1);
        let open = self.open_to(rater, now);
        let least = open.iter().map(|(_, load)| *load).min()?;
        let order = |at: &usize| {
            let item = &self.items.all[*at];
            let is_behind = self.items.twins[*at].iter().any(|twin| self.settled[*twin] > least);
            (if is_exported { 0 } else { rung(item.task) }, Reverse(is_behind), (*at as u64 + 1).wrapping_mul(luck))
        };
        let best = open.into_iter().filter(|(_, load)| *load == least).map(|(at, _)| at).min_by_key(order)?;
        let item = Some(best).filter(|_| own.items.len() % CHECK_EVERY != CHECK_AT);
        let (task, episode) = match item.map(|item| &self.items.all[item]) {
            Some(item) => (item.task, item.episode.clone()),
            None => (HumanTask::Attention, (own.items.len() / CHECK_EVERY + 1).to_string()),
        };
        // The letter keeps a spreadsheet from taking it for a number.
        let (key, rater) = (format!("i{:016x}", rand::random::<u64>()), own.name.clone());
        Some((item, Assignment { key, rater, task, episode, is_exported, assigned_at: now, answers: [].into() }))
    }

    fn is_wanted(&self, item: &Item) -> bool {
        // A sheet would show every level of detail at once.
        (self.rules.tasks.is_empty() || self.rules.tasks.contains(&item.task))
            && !(self.rules.is_on_paper && item.task == HumanTask::Reveal)
    }

    /// The items that the rater may be given, each with how many raters have it.
    fn open_to(&self, rater: usize, now: i64) -> Vec<(usize, usize)> {
        let (own, mut loads) = (&self.raters[rater], self.settled.clone());
        if own.items.iter().flatten().count() >= self.rules.most_items {
            return Vec::new();
        }
        for (at, other) in self.raters.iter().enumerate() {
            let live = self
                .held(at)
                .filter(|place| !other.is_excluded && now - other.assignments[*place].assigned_at < HOLD_SECONDS);
            live.and_then(|place| other.items[place]).into_iter().for_each(|item| loads[item] += 1);
        }
        // Scenarios whose motive the rater was shown, or has yet to guess: under another seed the cues are the same.
        let (mut met, mut told, mut guessing) = (HashMap::new(), HashSet::new(), HashSet::new());
        for (assignment, item) in own.assignments.iter().zip(&own.items) {
            let Some(item) = item.map(|item| &self.items.all[item]) else { continue };
            let is_finished = self.pending(&assignment.key).is_none();
            // A sheet can be read in any order, so nothing follows an item that is still unanswered.
            met.insert(item.set, Some(item).filter(|_| is_finished));
            told.extend((item.task == HumanTask::Episode).then_some(item.scenario));
            guessing.extend((rung(item.task) == 0 && !is_finished).then_some(item.scenario));
        }
        let is_unspoilt = |item: &Item| {
            let follows = |last: &Item| rung(item.task) > rung(last.task) && item.episode == last.episode;
            met.get(&item.set).is_none_or(|last| last.is_some_and(follows))
                && !(rung(item.task) == 0 && told.contains(&item.scenario))
                && !(item.task == HumanTask::Episode && guessing.contains(&item.scenario))
        };
        let is_open = |(at, load): &(usize, usize)| {
            *load < self.rules.raters_per_item
                && self.is_wanted(&self.items.all[*at])
                && is_unspoilt(&self.items.all[*at])
        };
        loads.into_iter().enumerate().filter(is_open).collect()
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
        let left = rungs.len().min(self.rules.most_items.saturating_sub(own.items.iter().flatten().count()));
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
