//! Routes sequences to the workers of one model. A sequence goes to the worker that has seen its prefix, unless that
//! worker is far busier than another.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::engine::batch::PAGE;

/// Computing one token again costs as much as waiting behind this many. It is above 1, because a prefix that is
/// computed twice also takes pages twice.
const PREFIX_AFFINITY: usize = 4;

/// At least this many pages are remembered for each worker, which is about what the largest KV cache holds.
const REMEMBERED_PAGES: usize = 1 << 14;

#[derive(Default)]
struct WorkerState {
    /// An upper bound on the tokens that the worker's sequences have yet to compute.
    load: Cell<usize>,
    prefixes: RefCell<SeenPrefixes>,
}

/// The hashes of the whole-page prefixes that a worker has been sent. They are kept in two generations, so that old
/// ones can be forgotten cheaply.
#[derive(Default)]
struct SeenPrefixes {
    recent: HashSet<u64>,
    older: HashSet<u64>,
}

impl SeenPrefixes {
    fn contains(&self, hash: u64) -> bool {
        self.recent.contains(&hash) || self.older.contains(&hash)
    }

    fn add(&mut self, hashes: Vec<u64>) {
        self.recent.extend(hashes);
        if self.recent.len() > REMEMBERED_PAGES {
            self.older = std::mem::take(&mut self.recent);
        }
    }
}

pub struct Router {
    workers: Vec<WorkerState>,
}

/// The worker that a sequence was sent to. The sequence counts toward that worker's load until this is dropped.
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
        Self { workers: (0..workers).map(|_| WorkerState::default()).collect() }
    }

    /// Picks the worker for a sequence of `tokens` that may grow by `growth` more.
    pub fn route(&self, tokens: &[u32], growth: usize) -> Assignment<'_> {
        let hashes = if self.workers.len() > 1 { prefix_hashes(tokens) } else { Vec::new() };
        let unseen_tokens = |state: &WorkerState| {
            let seen = state.prefixes.borrow();
            tokens.len() - PAGE * hashes.iter().take_while(|hash| seen.contains(**hash)).count()
        };
        let costs = self.workers.iter().map(|state| state.load.get() + PREFIX_AFFINITY * unseen_tokens(state));
        let worker = costs.zip(0..).min().map_or(0, |(_, worker)| worker);
        let state = &self.workers[worker];
        let added_load = unseen_tokens(state) + growth;
        state.prefixes.borrow_mut().add(hashes);
        state.load.update(|load| load + added_load);
        Assignment { worker, load: &state.load, tokens: added_load }
    }
}

/// A hash of each prefix of `tokens` that ends at the end of a page.
fn prefix_hashes(tokens: &[u32]) -> Vec<u64> {
    let mut hasher = DefaultHasher::new();
    let mut hashes = Vec::new();
    for page in tokens.chunks_exact(PAGE) {
        page.hash(&mut hasher);
        hashes.push(hasher.finish());
    }
    hashes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sharers_of_a_prefix_stay_together_until_their_worker_is_far_behind() {
        let router = Router::new(3);
        let route = |prefix: u32, suffix: u32| router.route(&[vec![prefix; 10 * PAGE], vec![suffix; 8]].concat(), 0);
        let workers =
            |assignments: &[Assignment]| Vec::from_iter(assignments.iter().map(|assignment| assignment.worker));
        let few: Vec<_> = (0..9).map(|suffix| route(suffix / 3, suffix)).collect();
        assert_eq!(workers(&few), [0, 0, 0, 1, 1, 1, 2, 2, 2]);
        drop(few);
        assert_eq!(route(2, 9).worker, 2);
        let flood = workers(&Vec::from_iter((0..900).map(|suffix| route(0, suffix))));
        assert!((0..3).all(|worker| flood.iter().filter(|chosen| **chosen == worker).count() > 250));
    }
}
