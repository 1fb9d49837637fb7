//! The contract between the scheduler and the decoder: one step's work, as plain vectors.

use std::ops::Range;

/// Tokens in a KV page.
pub const PAGE: usize = 32;

pub type PageId = usize;

/// In each layer the decoder writes every chunk's keys and values, then makes the copies in order,
/// and only then attends. So a chunk may build on a prefix that another computes in this step.
#[derive(Debug, Default)]
pub struct Batch {
    /// Every chunk's tokens, back to back.
    pub tokens: Vec<u32>,
    pub chunks: Vec<Chunk>,
    pub copies: Vec<PageCopy>,
    /// The rows whose final state and logits are wanted, ascending.
    pub outputs: Vec<u32>,
}

/// Consecutive tokens of one sequence.
#[derive(Debug)]
pub struct Chunk {
    /// Where they lie in [`Batch::tokens`].
    pub rows: Range<usize>,
    /// The position of the first one in its sequence.
    pub start: usize,
    /// The sequence's pages, up to the chunk's last token.
    pub pages: Vec<PageId>,
}

/// Takes over a prefix that ends inside a page.
#[derive(Debug)]
pub struct PageCopy {
    pub from: PageId,
    pub to: PageId,
    /// How many slots, from the first.
    pub slots: usize,
}

impl Chunk {
    /// Where a position lies in a pool of whole pages.
    pub fn slot(&self, position: usize) -> u32 {
        (self.pages[position / PAGE] * PAGE + position % PAGE) as u32
    }
}

impl Batch {
    /// Where each row's key and value go.
    pub fn slots(&self) -> impl Iterator<Item = u32> {
        self.chunks.iter().flat_map(|chunk| (chunk.start..chunk.start + chunk.rows.len()).map(|at| chunk.slot(at)))
    }

    /// Each row's position in its sequence.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.chunks.iter().flat_map(|chunk| chunk.start..chunk.start + chunk.rows.len())
    }
}
