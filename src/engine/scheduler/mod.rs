//! Continuous batching: decides which tokens each step computes. It knows sequences and page ids,
//! never tensors.
//!
//! Sequences are served in arrival order, and a new one is admitted only when all before it have
//! their whole prompts planned. So it always finds their prefixes in the tree, even in one step.

mod prefix_tree;
pub mod router;
mod step_size;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use self::prefix_tree::PrefixTree;
use self::step_size::StepSize;
use super::batch::{Batch, Chunk, PAGE, PageCopy, PageId};

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub sequences: usize,
    /// The maximum number of tokens in a step. Longer prompts are computed in chunks.
    pub step_tokens: usize,
    pub pages: usize,
    pub reuse_prefixes: bool,
}

struct Sequence<T> {
    task: T,
    tokens: Vec<u32>,
    /// The first position whose output is still wanted. All later ones are wanted too.
    next_output: usize,
    /// The number of positions that are in `pages`, or will be after the planned step.
    stored: usize,
    pages: Vec<PageId>,
    preempted: bool,
}

impl<T> Sequence<T> {
    fn pages_missing(&self, len: usize) -> usize {
        len.div_ceil(PAGE) - self.pages.len()
    }
}

/// What happened while a step was planned.
#[derive(Debug, Default)]
pub struct StepStats {
    /// The prompt tokens of newly admitted sequences.
    pub admitted_tokens: usize,
    /// The part of `admitted_tokens` that was found in the prefix tree.
    pub reused_tokens: usize,
    pub preemptions: usize,
}

/// The waiting and running sequences of one worker, and their KV pages. `T` is whatever the caller keeps with each
/// sequence.
pub struct Scheduler<T> {
    limits: Limits,
    step_size: StepSize,
    tree: PrefixTree,
    waiting: VecDeque<Sequence<T>>,
    running: Vec<Sequence<T>>,
    /// The source pages of this step's copies, which are held so that they are not overwritten.
    copied_from: Vec<PageId>,
}

impl<T> Scheduler<T> {
    pub fn new(limits: Limits) -> Self {
        let tree = PrefixTree::new(limits.pages);
        let step_size = StepSize::new(limits.step_tokens);
        Self { limits, step_size, tree, waiting: VecDeque::new(), running: Vec::new(), copied_from: Vec::new() }
    }

    /// Queues a sequence whose outputs are wanted from position `first_output` on. At its longest, it must fit in the
    /// KV cache when it has all pages to itself.
    pub fn add(&mut self, task: T, tokens: Vec<u32>, first_output: usize) {
        let sequence =
            Sequence { task, tokens, next_output: first_output, stored: 0, pages: Vec::new(), preempted: false };
        self.waiting.push_back(sequence);
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    /// Plans the next step. `complete` or `retry_smaller` must follow before the next `plan`.
    pub fn plan(&mut self) -> (Batch, StepStats) {
        let mut batch = Batch::default();
        let mut stats = StepStats::default();
        let mut index = 0;
        while batch.tokens.len() < self.step_size.tokens() {
            if index == self.running.len() && (stats.preemptions > 0 || !self.admit(&mut batch, &mut stats)) {
                break;
            }
            let sequence = &self.running[index];
            let end = sequence.tokens.len().min(sequence.stored + self.step_size.tokens() - batch.tokens.len());
            if sequence.pages_missing(end) <= self.tree.available() {
                self.add_chunk(index, end, &mut batch);
                index += 1;
            } else {
                self.preempt_youngest();
                stats.preemptions += 1;
            }
        }
        (batch, stats)
    }

    /// The planned step's outputs in order, each with its sequence's task and tokens, and its position.
    pub fn outputs(&self) -> impl Iterator<Item = (&T, &[u32], usize)> {
        self.running.iter().flat_map(|sequence| {
            (sequence.next_output..sequence.stored).map(|position| (&sequence.task, &sequence.tokens[..], position))
        })
    }

    /// Hands each of the step's outputs, numbered in order, to `on_output` with its sequence's task
    /// and tokens. A sequence goes on for as long as it has tokens without an output, so generating
    /// is pushing a token. Returns the sequences that have ended.
    pub fn complete(&mut self, mut on_output: impl FnMut(&mut T, &mut Vec<u32>, usize)) -> Vec<(T, Vec<u32>)> {
        self.step_size.record_success();
        for page in self.copied_from.drain(..) {
            self.tree.release(&[page]);
        }
        let mut output = 0;
        for sequence in &mut self.running {
            while sequence.next_output < sequence.stored {
                on_output(&mut sequence.task, &mut sequence.tokens, output);
                sequence.next_output += 1;
                output += 1;
            }
        }
        let ended = self.running.extract_if(.., |sequence| sequence.next_output >= sequence.tokens.len());
        ended
            .map(|sequence| {
                self.tree.release(&sequence.pages);
                (sequence.task, sequence.tokens)
            })
            .collect()
    }

    /// Recovers from a step of `failed_tokens` that ran out of memory, and may have left any page half written. The KV
    /// cache is discarded, every sequence keeps its tokens and its place in the queue, and the next steps are smaller.
    pub fn retry_smaller(&mut self, failed_tokens: usize) {
        self.step_size.shrink(failed_tokens);
        self.tree = PrefixTree::new(self.limits.pages);
        self.copied_from = Vec::new();
        for sequence in self.running.drain(..).rev() {
            self.waiting.push_front(Sequence { stored: 0, pages: Vec::new(), preempted: true, ..sequence });
        }
    }

    /// Starts the oldest waiting sequence on its longest stored prefix. Returns false if there is none, if the batch is
    /// full, or if its whole prompt does not fit.
    fn admit(&mut self, batch: &mut Batch, stats: &mut StepStats) -> bool {
        if self.running.len() >= self.limits.sequences {
            return false;
        }
        let Some(next) = self.waiting.front() else { return false };
        let reusable = if self.limits.reuse_prefixes { next.next_output } else { 0 };
        let found = self.tree.longest_match(&next.tokens[..reusable]);
        let shared = found.whole_pages.iter().filter(|page| !self.tree.is_idle(**page)).count();
        // A spare page for each running sequence keeps a newcomer from being preempted at once.
        let needed = next.tokens.len().div_ceil(PAGE) - shared + self.running.len();
        let Some(spare) = self.tree.available().checked_sub(needed) else {
            return false;
        };

        let mut sequence = self.waiting.pop_front().expect("the queue has a front");
        sequence.pages = found.whole_pages;
        for page in &sequence.pages {
            self.tree.hold(*page);
        }
        sequence.stored = sequence.pages.len() * PAGE;
        if spare > 0
            && let Some((from, slots)) = found.partial
        {
            self.tree.hold(from);
            self.copied_from.push(from);
            let to = self.tree.allocate(sequence.pages.last().copied());
            self.tree.append(to, &sequence.tokens[sequence.stored..][..slots]);
            batch.copies.push(PageCopy { from, to, slots });
            sequence.pages.push(to);
            sequence.stored += slots;
        }
        if !sequence.preempted {
            stats.admitted_tokens += sequence.tokens.len();
            stats.reused_tokens += sequence.stored;
        }
        self.running.push(sequence);
        true
    }

    /// Plans the tokens of a running sequence up to position `end`.
    fn add_chunk(&mut self, index: usize, end: usize, batch: &mut Batch) {
        let sequence = &mut self.running[index];
        let start = sequence.stored;
        let first_row = batch.tokens.len();
        for page in start / PAGE..end.div_ceil(PAGE) {
            if page == sequence.pages.len() {
                sequence.pages.push(self.tree.allocate(sequence.pages.last().copied()));
            }
            self.tree
                .append(sequence.pages[page], &sequence.tokens[start.max(page * PAGE)..end.min((page + 1) * PAGE)]);
        }
        sequence.stored = end;
        batch.tokens.extend_from_slice(&sequence.tokens[start..end]);
        batch.outputs.extend((sequence.next_output..end).map(|position| (first_row + position - start) as u32));
        batch.chunks.push(Chunk { rows: first_row..batch.tokens.len(), start, pages: sequence.pages.clone() });
    }

    /// Sends the youngest running sequence back to the queue. It is never in the planned batch yet. Its pages stay in
    /// the tree, so it recomputes only those that are evicted before its turn comes again.
    fn preempt_youngest(&mut self) {
        let mut sequence = self.running.pop().expect("a sequence is being planned");
        assert!(!self.running.is_empty(), "a sequence alone always fits");
        self.tree.release(&std::mem::take(&mut sequence.pages));
        sequence.stored = 0;
        sequence.preempted = true;
        self.waiting.push_front(sequence);
    }
}
