//! One layer's KV pages, and causal attention over them for a packed batch.
//!
//! Keys are stored transposed, so both products are the matmul's tile. A row's softmax and its sum
//! over values go page by page in position order, and masked positions add exactly zero.

use std::ops::Range;

use rayon::prelude::*;

use super::buffer::Buffer;
use super::simd::{Isa, Kernel, Simd};
use super::tile::{Element, Left, SharedOut, Tile, even_part};
use crate::engine::batch::{Batch, Chunk, PAGE};
use crate::engine::config::Heads;
use crate::engine::math;
use crate::engine::rope::Rotation;
use crate::error::Result;

/// Value rows are padded to a multiple of the widest tile.
const WIDEST_TILE: usize = 32;

/// Tiles of queries per task: enough to amortise its scratch space, few enough to balance threads.
const TASK_TILES: usize = 8;

/// `[KV head][page]`, each keys `[dim][slot]` and then values `[slot][padded dim]`.
pub struct Pages<E> {
    data: Buffer<E>,
    heads: Heads,
    count: usize,
}

fn padded_dim(heads: Heads) -> usize {
    heads.dim.next_multiple_of(WIDEST_TILE)
}

/// Elements of one page of one KV head.
pub fn page_len(heads: Heads) -> usize {
    PAGE * (heads.dim + padded_dim(heads))
}

impl<E: Element> Pages<E> {
    pub fn new(heads: Heads, count: usize) -> Result<Self> {
        Ok(Self { data: Buffer::zeroed(heads.kv * count * page_len(heads))?, heads, count })
    }

    /// `qkv` is `[tokens, (query + 2 kv) heads, dim]`; the result is `[tokens, query heads, dim]`.
    pub fn attend(&mut self, isa: Isa, qkv: &[f32], rotation: &Rotation, window: usize, batch: &Batch) -> Vec<f32> {
        self.write(qkv, rotation, batch);
        let heads = self.heads;
        // A KV head's query heads are rows of one product, so its pages are read once for all.
        let mut spans = Vec::new();
        for chunk in &batch.chunks {
            let rows = chunk.rows.len() * heads.group();
            let parts = rows.div_ceil(TASK_TILES * isa.tile_rows);
            spans.extend((0..parts).map(|part| (chunk, even_part(rows, parts, part))));
        }
        let mut result = vec![0.0; batch.tokens.len() * heads.query * heads.dim];
        let out = SharedOut(result.as_mut_ptr());
        // Head by head, so sequences with a common prefix find its pages in cache.
        (0..heads.kv * spans.len()).into_par_iter().for_each_init(Scratch::default, |scratch, task| {
            let (head, (chunk, rows)) = (task / spans.len(), spans[task % spans.len()].clone());
            isa.run(Attend { pages: self, qkv, rotation, window, chunk, head, rows, scratch, out });
        });
        result
    }

    /// Stores the batch's keys and values, then makes its page copies.
    fn write(&mut self, qkv: &[f32], rotation: &Rotation, batch: &Batch) {
        let heads = self.heads;
        let (dim, padded, page_len) = (heads.dim, padded_dim(heads), page_len(heads));
        self.data.par_chunks_mut(self.count * page_len).enumerate().for_each(|(head, data)| {
            let mut key = vec![0.0; dim];
            for chunk in &batch.chunks {
                for (row, position) in chunk.rows.clone().zip(chunk.start..) {
                    let vector = |head: usize| &qkv[row * heads.qkv_width() + head * dim..][..dim];
                    let page = &mut data[chunk.pages[position / PAGE] * page_len..][..page_len];
                    let ((keys, values), slot) = (page.split_at_mut(dim * PAGE), position % PAGE);
                    rotation.apply(row, vector(heads.query + head), &mut key);
                    for (line, key) in keys.chunks_exact_mut(PAGE).zip(&key) {
                        line[slot] = E::narrow(*key);
                    }
                    for (to, value) in values[slot * padded..].iter_mut().zip(vector(heads.query + heads.kv + head)) {
                        *to = E::narrow(*value);
                    }
                }
            }
            for copy in &batch.copies {
                let key_lines = (0..dim).map(|line| (line * PAGE, copy.slots));
                for (offset, len) in key_lines.chain([(dim * PAGE, copy.slots * padded)]) {
                    let from = copy.from * page_len + offset;
                    data.copy_within(from..from + len, copy.to * page_len + offset);
                }
            }
        });
    }
}

#[derive(Default)]
struct Scratch {
    rotated: Vec<f32>,
    /// `[dim][row]`
    queries: Vec<f32>,
    /// `[page][row][slot]`
    scores: Vec<f32>,
    /// `[row][padded dim]`
    mixed: Vec<f32>,
    totals: Vec<f32>,
}

/// Some rows of one chunk against one KV head. Row `r` is the chunk's token `r / group`, and the
/// KV head's query head `r % group`.
struct Attend<'a, E> {
    pages: &'a Pages<E>,
    qkv: &'a [f32],
    rotation: &'a Rotation,
    window: usize,
    chunk: &'a Chunk,
    head: usize,
    rows: Range<usize>,
    scratch: &'a mut Scratch,
    out: SharedOut,
}

impl<E: Element> Kernel for Attend<'_, E> {
    #[inline(always)]
    unsafe fn run<S: Simd>(mut self) {
        let (first, tiles) = (self.rows.start, self.rows.len().div_ceil(S::ROWS));
        for tile in 0..tiles {
            let part = even_part(self.rows.len(), tiles, tile);
            let rows = first + part.start..first + part.end;
            self.gather_queries(rows.clone());
            // SAFETY: the caller vouches for `S`, and a part has at most `S::ROWS` rows.
            unsafe {
                self.score::<S>(rows.clone());
                self.softmax(rows.clone());
                self.mix_values::<S>(rows);
            }
        }
    }
}

impl<E: Element> Attend<'_, E> {
    /// The batch row and the query head of `row`.
    #[inline(always)]
    fn locate(&self, row: usize) -> (usize, usize) {
        let group = self.pages.heads.group();
        (self.chunk.rows.start + row / group, self.head * group + row % group)
    }

    /// One past the last position that `row` attends to.
    #[inline(always)]
    fn visible(&self, row: usize) -> usize {
        self.chunk.start + row / self.pages.heads.group() + 1
    }

    /// The pages that any of `rows` attends to. Scratch space counts pages from the first of these.
    #[inline(always)]
    fn seen_pages(&self, rows: &Range<usize>) -> Range<usize> {
        self.visible(rows.start).saturating_sub(self.window) / PAGE..self.visible(rows.end - 1).div_ceil(PAGE)
    }

    /// The sequence's `index`th page, or its last one when asked past the end.
    #[inline(always)]
    fn page(&self, index: usize) -> *const E {
        let id = self.chunk.pages[index.min(self.chunk.pages.len() - 1)];
        let len = page_len(self.pages.heads);
        self.pages.data[(self.head * self.pages.count + id) * len..][..len].as_ptr()
    }

    #[inline(always)]
    fn gather_queries(&mut self, rows: Range<usize>) {
        let heads = self.pages.heads;
        self.scratch.rotated.resize(heads.dim, 0.0);
        self.scratch.queries.resize(heads.dim * rows.len(), 0.0);
        for (slot, row) in rows.clone().enumerate() {
            let (token, head) = self.locate(row);
            let query = &self.qkv[token * heads.qkv_width() + head * heads.dim..][..heads.dim];
            self.rotation.apply(token, query, &mut self.scratch.rotated);
            for (line, value) in self.scratch.queries.chunks_exact_mut(rows.len()).zip(&self.scratch.rotated) {
                line[slot] = value * heads.scale;
            }
        }
    }

    #[inline(always)]
    unsafe fn score<S: Simd>(&mut self, rows: Range<usize>) {
        let (dim, width) = (self.pages.heads.dim, 2 * S::LANES);
        let pages = self.seen_pages(&rows);
        self.scratch.scores.resize(pages.len() * rows.len() * PAGE, 0.0);
        for (nth, page) in pages.clone().enumerate() {
            let keys = self.page(page);
            let next = if page + 1 < pages.end {
                self.page(page + 1)
            } else {
                self.page(pages.start).wrapping_add(dim * PAGE)
            };
            for slot in (0..PAGE).step_by(width) {
                // SAFETY: keys are `[dim][PAGE]`, and the scratch space was just sized to match.
                unsafe {
                    Tile {
                        rows: rows.len(),
                        depth: dim,
                        left: self.scratch.queries.as_ptr(),
                        layout: Left::Interleaved,
                        panel: keys.add(slot),
                        panel_stride: PAGE,
                        out: self.scratch.scores.as_mut_ptr().add(nth * rows.len() * PAGE + slot),
                        out_stride: PAGE,
                        accumulate: false,
                        prefetch: (next.wrapping_add(slot * dim).cast(), width * size_of::<E>()),
                    }
                    .run::<S>();
                }
            }
        }
    }

    /// Turns scores into unnormalised weights, and keeps each row's total.
    #[inline(always)]
    fn softmax(&mut self, rows: Range<usize>) {
        self.scratch.totals.clear();
        let first = self.seen_pages(&rows).start * PAGE;
        for (slot, row) in rows.clone().enumerate() {
            let (expired, visible) = (self.visible(row).saturating_sub(self.window) - first, self.visible(row) - first);
            let lines = self.scratch.scores.as_chunks_mut::<PAGE>().0;
            let pages = lines.len() / rows.len();
            for page in 0..expired.div_ceil(PAGE) {
                lines[page * rows.len() + slot][..PAGE.min(expired - page * PAGE)].fill(f32::NEG_INFINITY);
            }
            for page in visible / PAGE..pages {
                lines[page * rows.len() + slot][visible.saturating_sub(page * PAGE)..].fill(f32::NEG_INFINITY);
            }
            let mut peaks = [f32::NEG_INFINITY; PAGE];
            for page in 0..pages {
                for (peak, score) in peaks.iter_mut().zip(&lines[page * rows.len() + slot]) {
                    *peak = math::larger(*peak, *score);
                }
            }
            let peak = math::max(&peaks);
            let mut totals = [0.0; PAGE];
            for page in 0..pages {
                for (total, score) in totals.iter_mut().zip(&mut lines[page * rows.len() + slot]) {
                    *score = math::exp(*score - peak);
                    *total += *score;
                }
            }
            self.scratch.totals.push(math::sum_of(&totals, |total| total));
        }
    }

    #[inline(always)]
    unsafe fn mix_values<S: Simd>(&mut self, rows: Range<usize>) {
        let heads = self.pages.heads;
        let (dim, padded, width) = (heads.dim, padded_dim(heads), 2 * S::LANES);
        let visible = self.visible(rows.end - 1);
        self.scratch.mixed.resize(rows.len() * padded, 0.0);
        for (nth, page) in self.seen_pages(&rows).enumerate() {
            let (values, next) =
                (self.page(page).wrapping_add(dim * PAGE), self.page(page + 1).wrapping_add(dim * PAGE));
            for column in (0..dim).step_by(width) {
                // SAFETY: values are `[PAGE][padded]`, `score` sized the weights, and `mixed` has
                // `padded` columns for each row.
                unsafe {
                    Tile {
                        rows: rows.len(),
                        depth: PAGE.min(visible - page * PAGE),
                        left: self.scratch.scores.as_ptr().add(nth * rows.len() * PAGE),
                        layout: Left::RowMajor { stride: PAGE },
                        panel: values.add(column),
                        panel_stride: padded,
                        out: self.scratch.mixed.as_mut_ptr().add(column),
                        out_stride: padded,
                        accumulate: nth > 0,
                        prefetch: (next.wrapping_add(column * PAGE).cast(), width * size_of::<E>()),
                    }
                    .run::<S>();
                }
            }
        }
        for (slot, row) in rows.enumerate() {
            let (token, head) = self.locate(row);
            // SAFETY: the result is `[tokens, query heads, dim]`, and this row is this task's alone.
            let out =
                unsafe { std::slice::from_raw_parts_mut(self.out.0.add((token * heads.query + head) * dim), dim) };
            let scale = 1.0 / self.scratch.totals[slot];
            for (out, mixed) in out.iter_mut().zip(&self.scratch.mixed[slot * padded..]) {
                *out = mixed * scale;
            }
        }
    }
}
