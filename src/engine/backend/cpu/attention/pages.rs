//! One layer's KV pages. Keys are stored transposed, so both of attention's products are the matmul's tile.

use super::super::buffer::Buffer;
use super::super::isa::Isa;
use super::super::thread_pool;
use super::super::tile::{Element, MAX_TILE_WIDTH, SharedOut};
use crate::engine::batch::{Batch, PAGE, PageId};
use crate::engine::model::config::Heads;
use crate::engine::model::rope::Rotation;
use crate::error::Result;

/// This much of a layer is not put in huge pages of memory, so that a short job does not occupy a whole one.
const SMALL_BYTES: usize = 2 << 20;

/// The layout is `[page][KV head]`. Each entry holds keys as `[dim][slot]`, and then values as `[slot][padded dim]`.
pub struct Pages<E> {
    data: Buffer<E>,
    pub heads: Heads,
}

pub fn padded_dim(heads: Heads) -> usize {
    heads.dim.next_multiple_of(MAX_TILE_WIDTH)
}

/// The number of elements in one page of one KV head.
pub fn page_len(heads: Heads) -> usize {
    PAGE * (heads.dim + padded_dim(heads))
}

impl<E: Element> Pages<E> {
    pub fn new(heads: Heads, count: usize) -> Result<Self> {
        Ok(Self { data: Buffer::zeroed(heads.kv * count * page_len(heads))?.with_huge_pages(SMALL_BYTES), heads })
    }

    #[inline(always)]
    pub fn page(&self, head: usize, id: PageId) -> &[E] {
        let len = page_len(self.heads);
        &self.data[(id * self.heads.kv + head) * len..][..len]
    }

    /// Stores the batch's keys and values, then makes its page copies.
    pub fn write(&mut self, isa: Isa, qkv: &[f32], rotation: &Rotation, batch: &Batch) {
        let heads = self.heads;
        let slots = batch.slots().collect::<Vec<_>>();
        let dim = heads.dim;
        let padded = padded_dim(heads);
        let page_len = page_len(heads);
        let len = self.data.len();
        let data = SharedOut(self.data.as_mut_ptr());
        thread_pool::for_each_row(
            isa,
            heads.kv,
            slots.len() * 2 * dim,
            #[inline(always)]
            |head| {
                let page = |id: PageId| {
                    let start = (id * heads.kv + head) * page_len;
                    assert!(start < len);
                    // SAFETY: the page is within the buffer, and this head's part of it is this task's alone. Only a
                    // copy holds two at once, and those differ.
                    unsafe { std::slice::from_raw_parts_mut(data.at(start), page_len) }
                };
                let mut key = vec![0.0; dim];
                let mut narrow = vec![E::zeroed(); dim];
                for (row, slot) in slots.iter().map(|slot| *slot as usize).enumerate() {
                    let vector = |head: usize| &qkv[row * heads.qkv_width() + head * dim..][..dim];
                    let (keys, values) = page(slot / PAGE).split_at_mut(dim * PAGE);
                    let slot = slot % PAGE;
                    rotation.apply(row, vector(heads.query + head), &mut key);
                    E::narrow_all(&key, &mut narrow);
                    keys.chunks_exact_mut(PAGE).zip(&narrow).for_each(|(line, key)| line[slot] = *key);
                    E::narrow_all(vector(heads.query + heads.kv + head), &mut values[slot * padded..][..dim]);
                }
                for copy in &batch.copies {
                    assert_ne!(copy.from, copy.to);
                    let from = page(copy.from);
                    let to = page(copy.to);
                    let key_lines = (0..dim).map(|line| line * PAGE..line * PAGE + copy.slots);
                    for part in key_lines.chain(std::iter::once(dim * PAGE..dim * PAGE + copy.slots * padded)) {
                        to[part.clone()].copy_from_slice(&from[part]);
                    }
                }
            },
        );
    }
}
