//! Weight matrices, packed once into the order that the tiles read them, and `x · Wᵀ` over them.
//!
//! A task owns a few panels of columns. For each block of inputs, their weights (a slab) sit in L2,
//! and each tile of rows sits in L1 while it passes over them and fetches its share of the next slab.

#[cfg(test)]
mod tests;

use std::marker::PhantomData;
use std::ops::Range;

use rayon::prelude::*;

use super::buffer::Buffer;
use super::prefetch::{CACHE_LINE, Prefetch, fetch};
use super::simd::{Isa, Kernel, Simd};
use super::thread_pool;
use super::tile::{SharedOut, by_rows, even_part};
use crate::error::Result;

/// The number of inputs that one pass sums. Block sums are added in order, so changing this changes the last bits of
/// the results, and needs new values for the CPU numerics versions in `llm_engine`.
pub const BLOCK: usize = 256;

/// The maximum number of columns in a task. Two slabs of this width, the current one and the next, fit a small L2.
const TASK_COLUMNS: usize = 512;

/// A product of one row is limited by memory, which serves a core a third faster in this many streams than in one.
const STREAMS: usize = 4;

/// A number format that matrices are held in, with its register tile.
pub trait WeightFormat: Sized + Sync {
    /// One row's block of activations, as the tile reads it.
    type Line: Send + Sync;
    const USES_INTEGERS: bool;

    /// Converts one block of a row's activations. `values` may be shorter than a block.
    fn line(values: &[f32]) -> Self::Line;

    /// The bytes that `depth` inputs of one column take.
    fn column_bytes(depth: usize) -> usize;

    /// Reads one weight from one block of a panel.
    fn weight(panel: &[u8], width: usize, input: usize, column: usize) -> f32;

    /// # Safety
    /// The CPU must have `S`, the panels must be packed for it, and `out` must be valid for `ROWS` rows of
    /// their columns, which no other thread touches.
    unsafe fn multiply<S: Simd, const ROWS: usize, const PANELS: usize>(pass: &Pass<Self>, ahead: &mut Prefetch);
}

/// One block of inputs of a few rows, times `PANELS` panels.
pub struct Pass<'a, F: WeightFormat> {
    pub lines: &'a [F::Line],
    pub depth: usize,
    pub panel: *const u8,
    /// The distance from one panel's weights to the next panel's, in bytes.
    pub panel_gap: usize,
    /// The distance from one panel's columns of `out` to the next panel's.
    pub out_gap: usize,
    pub out: *mut f32,
    pub out_stride: usize,
    /// Whether to add to `out` instead of overwriting it.
    pub accumulate: bool,
}

/// A matrix in the order `[block of inputs][panel of outputs]`, padded with zeros to whole panels.
pub struct Packed<F> {
    isa: Isa,
    data: Buffer<u8>,
    pub outputs: usize,
    pub inputs: usize,
    format: PhantomData<F>,
}

impl<F: WeightFormat> Packed<F> {
    /// Allocates a matrix, and calls `fill` for each panel with its range of outputs and its part of each block.
    pub fn new(
        isa: Isa,
        (outputs, inputs): (usize, usize),
        fill: impl Fn(Range<usize>, Vec<&mut [u8]>) -> Result<()> + Sync,
    ) -> Result<Self> {
        let width = isa.tile_width;
        let panels = outputs.div_ceil(isa.tile_width);
        let mut data = Buffer::zeroed(panels * width * F::column_bytes(inputs))?.with_huge_pages(0);
        let mut blocks_of: Vec<_> = (0..panels).map(|_| Vec::new()).collect();
        for block in data.chunks_mut(panels * width * F::column_bytes(BLOCK)) {
            let parts = block.chunks_exact_mut(block.len() / panels);
            for (blocks, part) in blocks_of.iter_mut().zip(parts) {
                blocks.push(part);
            }
        }
        let columns = |panel: usize| panel * width..outputs.min((panel + 1) * width);
        blocks_of.into_par_iter().enumerate().try_for_each(|(panel, blocks)| fill(columns(panel), blocks))?;
        Ok(Self { isa, data, outputs, inputs, format: PhantomData })
    }

    fn panels(&self) -> usize {
        self.outputs.div_ceil(self.isa.tile_width)
    }

    fn depth(&self, block: usize) -> usize {
        BLOCK.min(self.inputs - block * BLOCK)
    }

    /// The weights of some panels in one block.
    fn slab(&self, block: usize, panels: Range<usize>) -> &[u8] {
        let bytes = |depth| self.isa.tile_width * F::column_bytes(depth);
        let start = block * self.panels() * bytes(BLOCK);
        let each = bytes(self.depth(block));
        &self.data[start + panels.start * each..start + panels.end * each]
    }

    /// Appends one output's weights, so a tied embedding table needs no second copy.
    pub fn extend_with_row(&self, output: usize, to: &mut Vec<f32>) {
        let width = self.isa.tile_width;
        for block in 0..self.inputs.div_ceil(BLOCK) {
            let panel = self.slab(block, output / width..output / width + 1);
            to.extend((0..self.depth(block)).map(|input| F::weight(panel, width, input, output % width)));
        }
    }

    /// Multiplies `[rows, inputs]` activations by the matrix, giving `[rows, outputs]`.
    pub fn multiply(&self, x: &[f32]) -> Vec<f32> {
        let rows = x.len() / self.inputs;
        let panels = self.panels();
        let lines = &self.lines(x);
        let padded = panels * self.isa.tile_width;
        let threads = rayon::current_num_threads();
        let tasks = tasks(panels, TASK_COLUMNS / self.isa.tile_width, threads);
        let mut result = Vec::with_capacity(rows * padded);
        let out = SharedOut(result.as_mut_ptr());
        thread_pool::for_each(tasks.len(), |task| {
            // This guesses the thread's next task, as threads take tasks in turn. A wrong guess still leaves the
            // weights in the shared cache.
            let next_panels = tasks.get(task + threads).unwrap_or(&tasks[task]).clone();
            self.isa.run(Product { matrix: self, lines, rows, panels: tasks[task].clone(), next_panels, out });
        });
        // SAFETY: the tasks cover every panel and the tiles every row, so all of it is written.
        unsafe { result.set_len(rows * padded) };
        if padded == self.outputs {
            return result;
        }
        result.chunks_exact(padded).flat_map(|row| &row[..self.outputs]).copied().collect()
    }

    /// Rearranges `[rows, inputs]` activations into lines, in the order `[block][row]`.
    fn lines(&self, x: &[f32]) -> Vec<F::Line> {
        let rows = x.len() / self.inputs;
        let blocks = self.inputs.div_ceil(BLOCK);
        let mut lines = Vec::<F::Line>::with_capacity(blocks * rows);
        let out = SharedOut(lines.as_mut_ptr());
        thread_pool::for_each_row(
            self.isa,
            rows,
            self.inputs,
            #[inline(always)]
            |row| {
                for (block, values) in x[row * self.inputs..][..self.inputs].chunks(BLOCK).enumerate() {
                    // SAFETY: there is room for every block of every row, and this row is this task's.
                    unsafe { out.at(block * rows + row).write(F::line(values)) };
                }
            },
        );
        // SAFETY: every block of every row has been written.
        unsafe { lines.set_len(blocks * rows) };
        lines
    }
}

/// Cuts the panels into ranges that shrink towards the end, so that the threads finish together.
fn tasks(panels: usize, max_panels: usize, threads: usize) -> Vec<Range<usize>> {
    let min_panels = if panels >= STREAMS * threads { STREAMS } else { 1 };
    let after = |start: usize| {
        let len = ((panels - start) / (2 * threads)).clamp(1, max_panels).next_multiple_of(min_panels);
        (start < panels).then(|| start..panels.min(start + len))
    };
    std::iter::successors(after(0), |task| after(task.end)).collect()
}

/// One task: all rows times a range of panels.
struct Product<'a, F: WeightFormat> {
    matrix: &'a Packed<F>,
    lines: &'a [F::Line],
    rows: usize,
    panels: Range<usize>,
    /// The panels that this thread is likely to get next.
    next_panels: Range<usize>,
    out: SharedOut<f32>,
}

impl<F: WeightFormat> Kernel for Product<'_, F> {
    const USES_INTEGERS: bool = F::USES_INTEGERS;

    #[inline(always)]
    unsafe fn run<S: Simd>(self) {
        let blocks = self.matrix.inputs.div_ceil(BLOCK);
        let tiles = self.rows.div_ceil(S::ROWS);
        let count = self.panels.len();
        for block in 0..blocks {
            // SAFETY: the caller vouches for `S`, and the tiles' rows are among the product's.
            unsafe {
                if self.rows == 1 && count.is_multiple_of(STREAMS) {
                    self.sweep::<S, 1, STREAMS>(block, 0, None);
                } else if self.rows == 2 && count.is_multiple_of(2) {
                    self.sweep::<S, 2, 2>(block, 0, None);
                } else {
                    let next = match block + 1 {
                        next if next < blocks => self.matrix.slab(next, self.panels.clone()),
                        _ => self.matrix.slab(0, self.next_panels.clone()),
                    };
                    for tile in 0..tiles {
                        let rows = even_part(self.rows, tiles, tile);
                        let share = &next[even_part(next.len(), tiles, tile)];
                        by_rows!(rows.len(), S, ROWS => self.sweep::<S, ROWS, 1>(block, rows.start, Some(share)));
                    }
                }
            }
        }
    }
}

impl<F: WeightFormat> Product<'_, F> {
    /// Multiplies `ROWS` rows by one block of all the task's panels. Meanwhile it prefetches `to_prefetch`, or else the
    /// weights just ahead. `PANELS` must divide the number of panels.
    #[inline(always)]
    unsafe fn sweep<S: Simd, const ROWS: usize, const PANELS: usize>(
        &self,
        block: usize,
        row: usize,
        to_prefetch: Option<&[u8]>,
    ) {
        let slab = self.matrix.slab(block, self.panels.clone());
        let depth = self.matrix.depth(block);
        let width = 2 * S::LANES;
        let passes = self.panels.len() / PANELS;
        let each = slab.len() / self.panels.len();
        let mut ahead = to_prefetch.map_or(Prefetch::leading(slab, PANELS), |next| Prefetch::over(next, slab.len()));
        let lines = &self.lines[block * self.rows + row..][..ROWS];
        let out_stride = self.matrix.panels() * width;
        let mut pass = Pass {
            lines,
            depth,
            panel: slab.as_ptr(),
            panel_gap: passes * each,
            out_gap: passes * width,
            out: self.out.at(row * out_stride + self.panels.start * width),
            out_stride,
            accumulate: block > 0,
        };
        let mut next_lines = lines.as_ptr_range().end.cast::<u8>();
        let per_pass = size_of_val(lines).div_ceil(CACHE_LINE * passes);
        for _ in 0..passes {
            for row in 0..ROWS {
                fetch::<true>(pass.out.wrapping_add(row * out_stride).cast());
            }
            for _ in 0..per_pass {
                fetch::<false>(next_lines);
                next_lines = next_lines.wrapping_add(CACHE_LINE);
            }
            // SAFETY: the matrix was packed for this instruction set, and these columns are this task's.
            unsafe { F::multiply::<S, ROWS, PANELS>(&pass, &mut ahead) };
            pass.panel = pass.panel.wrapping_add(each);
            pass.out = pass.out.wrapping_add(width);
        }
    }
}
