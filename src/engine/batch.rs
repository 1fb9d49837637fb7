//! The contract between the scheduler and the decoder: one step's work, as plain vectors.

use std::ops::Range;

/// The number of tokens in a KV page.
pub const PAGE: usize = 32;

pub type PageId = usize;

/// The work of one step.
///
/// In each layer the decoder writes every chunk's keys and values, then makes the copies in order,
/// and only then attends. So a chunk may build on a prefix that another computes in this step.
#[derive(Debug, Default)]
pub struct Batch {
    /// Every chunk's tokens, back to back.
    pub tokens: Vec<u32>,
    pub chunks: Vec<Chunk>,
    pub copies: Vec<PageCopy>,
    /// The rows whose final state and logits are wanted, in ascending order.
    pub outputs: Vec<u32>,
}

/// Consecutive tokens of one sequence.
#[derive(Debug)]
pub struct Chunk {
    /// Where the chunk's tokens lie in [`Batch::tokens`].
    pub rows: Range<usize>,
    /// The position of the chunk's first token in its sequence.
    pub start: usize,
    /// The sequence's pages, up to the chunk's last token.
    pub pages: Vec<PageId>,
}

/// Copies the start of one page into another, so that a sequence can reuse a prefix that ends inside a page.
#[derive(Debug)]
pub struct PageCopy {
    pub from: PageId,
    pub to: PageId,
    /// The number of slots to copy, counted from the start of the page.
    pub slots: usize,
}

impl Chunk {
    /// The index of a position's slot in the layer's pool of pages.
    pub fn slot(&self, position: usize) -> u32 {
        (self.pages[position / PAGE] * PAGE + position % PAGE) as u32
    }
}

impl Batch {
    /// The slot that each row's key and value are written to.
    pub fn slots(&self) -> impl Iterator<Item = u32> {
        self.chunks.iter().flat_map(|chunk| (chunk.start..chunk.start + chunk.rows.len()).map(|at| chunk.slot(at)))
    }

    /// Each row's position in its sequence.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.chunks.iter().flat_map(|chunk| chunk.start..chunk.start + chunk.rows.len())
    }
}
