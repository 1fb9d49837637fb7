//! Deals sequences out to the workers of one model. A sequence goes where its prefix has been, unless that
//! worker is far busier than another.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::engine::batch::PAGE;

/// Tokens of waiting that are worth one token that need not be computed. Above 1, as a prefix that is
/// computed twice also takes pages twice.
const PREFIX_AFFINITY: usize = 4;

/// Pages that are remembered for a worker, at least. It is about what the largest KV cache holds.
const REMEMBERED_PAGES: usize = 1 << 14;

#[derive(Default)]
struct WorkerState {
    /// Tokens that its sequences have yet to compute, at most.
    load: Cell<usize>,
    /// A hash of each prefix of whole pages: the latest ones, and those before.
    seen: RefCell<[HashSet<u64>; 2]>,
}

pub struct Router(Vec<WorkerState>);

/// Counts toward its worker's load until it is dropped.
pub struct Assignment<'a> {
    pub worker: usize,
    load: &'a Cell<usize>,
    tokens: usize,
}

impl Drop for Assignment<'_> {
    fn drop(&mut self) {
        self.load.update(|load| load - self.tokens);
    }
}

impl Router {
    pub fn new(workers: usize) -> Self {
        Self((0..workers).map(|_| WorkerState::default()).collect())
    }

    pub fn route(&self, tokens: &[u32], growth: usize) -> Assignment<'_> {
        let mut hasher = DefaultHasher::new();
        let pages = tokens.chunks_exact(PAGE).filter(|_| self.0.len() > 1);
        let prefixes: Vec<_> = pages.map(|page| (page.hash(&mut hasher), hasher.finish()).1).collect();
        let unseen = |state: &WorkerState| {
            let seen = state.seen.borrow();
            tokens.len() - PAGE * prefixes.iter().take_while(|own| seen.iter().any(|set| set.contains(own))).count()
        };
        let costs = self.0.iter().map(|state| state.load.get() + PREFIX_AFFINITY * unseen(state));
        let worker = costs.zip(0..).min().map_or(0, |(_, worker)| worker);
        let (state, tokens) = (&self.0[worker], unseen(&self.0[worker]) + growth);
        let [latest, before] = &mut *state.seen.borrow_mut();
        latest.extend(prefixes);
        if latest.len() > REMEMBERED_PAGES {
            *before = std::mem::take(latest);
        }
        state.load.update(|load| load + tokens);
        Assignment { worker, load: &state.load, tokens }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sharers_of_a_prefix_stay_together_until_their_worker_is_far_behind() {
        let router = Router::new(3);
        let route = |prefix: u32, own: u32| router.route(&[vec![prefix; 10 * PAGE], vec![own; 8]].concat(), 0);
        let workers =
            |assignments: &[Assignment]| Vec::from_iter(assignments.iter().map(|assignment| assignment.worker));
        let few: Vec<_> = (0..9).map(|own| route(own / 3, own)).collect();
        assert_eq!(workers(&few), [0, 0, 0, 1, 1, 1, 2, 2, 2]);
        drop(few);
        assert_eq!(route(2, 9).worker, 2);
        let flood = workers(&Vec::from_iter((0..900).map(|own| route(0, own))));
        assert!((0..3).all(|worker| flood.iter().filter(|own| **own == worker).count() > 250));
    }
}
