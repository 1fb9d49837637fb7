//! Weight matrices, packed once into the order that the tiles read them, and `x · Wᵀ` over them.
//!
//! A task owns a few panels of columns. For each block of inputs, their weights (a slab) sit in L2,
//! and each tile of rows sits in L1 while it passes over them and fetches its share of the next slab.

use std::cell::RefCell;
use std::ops::Range;

use rayon::prelude::*;

use super::buffer::Buffer;
use super::isa::Isa;
use super::pass::{BLOCK, MAX_PANELS, Pass, panels_for};
use super::prefetch::{CACHE_LINE, Prefetch, fetch};
use super::thread_pool;
use super::tile::{SharedOut, even_part};
use crate::error::Result;

/// The maximum number of columns in a task. Two slabs of this width, the current one and the next, fit a small L2.
const TASK_COLUMNS: usize = 512;

/// The sums of one row of a task. The extra cache line keeps the rows from meeting in the same sets of the cache.
#[derive(Clone)]
#[repr(C, align(64))]
struct SumsRow([f32; TASK_COLUMNS + CACHE_LINE / size_of::<f32>()]);

thread_local! {
    /// A task adds up its blocks here, and writes the result once. Threads that added into one result would take cache
    /// lines from each other, which is slow between the chiplets of a CPU.
    static SUMS: RefCell<Vec<SumsRow>> = RefCell::default();
}

/// A number format that matrices are held in, with its register tile.
pub trait WeightFormat: Send + Sync {
    /// One row's block of activations, as the tile reads it.
    type Line: Send + Sync;

    /// Converts one block of a row's activations. `values` may be shorter than a block.
    fn line(values: &[f32]) -> Self::Line;

    /// The bytes that `depth` inputs of one column take.
    fn column_bytes(depth: usize) -> usize;

    /// The most rows in a pass.
    fn tile_rows(&self, isa: Isa) -> usize {
        isa.tile_rows
    }

    /// Appends one column's weights from one block of a panel.
    fn extend_with_column(&self, panel: &[u8], width: usize, depth: usize, column: usize, to: &mut Vec<f32>);

    /// # Safety
    /// The pass must be valid, and its panels packed for `isa`.
    unsafe fn multiply(&self, isa: Isa, pass: &mut Pass<Self::Line>);
}

/// A packed matrix of any format.
pub trait PackedMatrix: Send + Sync {
    fn inputs(&self) -> usize;
    fn outputs(&self) -> usize;

    /// Appends one output's weights, so a tied embedding table needs no second copy.
    fn extend_with_row(&self, output: usize, to: &mut Vec<f32>);

    /// Multiplies `[rows, inputs]` activations by the matrix, giving `[rows, outputs]`.
    fn multiply(&self, x: &[f32]) -> Vec<f32>;
}

/// A matrix in the order `[block of inputs][panel of outputs]`, padded with zeros to whole panels.
pub struct Packed<F> {
    isa: Isa,
    data: Buffer<u8>,
    outputs: usize,
    inputs: usize,
    format: F,
}

impl<F: WeightFormat> Packed<F> {
    /// Allocates a matrix, and calls `fill` for each panel with its range of outputs and its part of each block.
    pub fn new(
        isa: Isa,
        format: F,
        (outputs, inputs): (usize, usize),
        fill: impl Fn(Range<usize>, Vec<&mut [u8]>) -> Result<()> + Sync,
    ) -> Result<Self> {
        let width = isa.tile_width;
        let panels = outputs.div_ceil(isa.tile_width);
        let depths = (0..inputs).step_by(BLOCK).map(|start| BLOCK.min(inputs - start));
        let mut data = Buffer::zeroed(panels * width * depths.map(F::column_bytes).sum::<usize>())?.with_huge_pages(0);
        let mut blocks_of: Vec<_> = (0..panels).map(|_| Vec::new()).collect();
        for block in data.chunks_mut(panels * width * F::column_bytes(BLOCK)) {
            let parts = block.chunks_exact_mut(block.len() / panels);
            for (blocks, part) in blocks_of.iter_mut().zip(parts) {
                blocks.push(part);
            }
        }
        let columns = |panel: usize| panel * width..outputs.min((panel + 1) * width);
        blocks_of.into_par_iter().enumerate().try_for_each(|(panel, blocks)| fill(columns(panel), blocks))?;
        Ok(Self { isa, data, outputs, inputs, format })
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

impl<F: WeightFormat> PackedMatrix for Packed<F> {
    fn inputs(&self) -> usize {
        self.inputs
    }

    fn outputs(&self) -> usize {
        self.outputs
    }

    fn extend_with_row(&self, output: usize, to: &mut Vec<f32>) {
        let width = self.isa.tile_width;
        for block in 0..self.inputs.div_ceil(BLOCK) {
            let panel = self.slab(block, output / width..output / width + 1);
            self.format.extend_with_column(panel, width, self.depth(block), output % width, to);
        }
    }

    fn multiply(&self, x: &[f32]) -> Vec<f32> {
        let rows = x.len() / self.inputs;
        let panels = self.panels();
        let lines = &self.lines(x);
        let threads = rayon::current_num_threads();
        let tasks = tasks(panels, TASK_COLUMNS / self.isa.tile_width, threads);
        let mut result = Vec::with_capacity(rows * self.outputs);
        let out = SharedOut(result.as_mut_ptr());
        thread_pool::for_each(tasks.len(), |task| {
            // This guesses the thread's next task, as threads take tasks in turn. A wrong guess still leaves the
            // weights in the shared cache.
            let next_panels = tasks.get(task + threads).unwrap_or(&tasks[task]).clone();
            let panels = tasks[task].clone();
            SUMS.with_borrow_mut(|sums| {
                sums.resize(sums.len().max(rows), SumsRow([0.0; _]));
                let product =
                    Product { matrix: self, lines, rows, panels, next_panels, sums: sums.as_mut_ptr().cast() };
                product.run();
                product.write_out(&sums[..rows], out);
            });
        });
        // SAFETY: the tasks cover every column of every row, so all of it is written.
        unsafe { result.set_len(rows * self.outputs) };
        result
    }
}

/// Cuts the panels into ranges that shrink towards the end, so that the threads finish together.
fn tasks(panels: usize, max_panels: usize, threads: usize) -> Vec<Range<usize>> {
    let min_panels = if panels >= MAX_PANELS * threads { MAX_PANELS } else { 1 };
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
    /// This has a [`SumsRow`] for each row.
    sums: *mut f32,
}

impl<F: WeightFormat> Product<'_, F> {
    fn run(&self) {
        let Packed { isa, inputs, format, .. } = self.matrix;
        let blocks = inputs.div_ceil(BLOCK);
        let tiles = self.rows.div_ceil(format.tile_rows(*isa));
        let at_once = panels_for(self.rows);
        for block in 0..blocks {
            let slab = self.matrix.slab(block, self.panels.clone());
            if at_once > 1 && self.panels.len().is_multiple_of(at_once) {
                self.sweep(block, 0..self.rows, at_once, Prefetch::leading(slab, at_once));
                continue;
            }
            let next = match block + 1 {
                next if next < blocks => self.matrix.slab(next, self.panels.clone()),
                _ => self.matrix.slab(0, self.next_panels.clone()),
            };
            for tile in 0..tiles {
                let share = &next[even_part(next.len(), tiles, tile)];
                self.sweep(block, even_part(self.rows, tiles, tile), 1, Prefetch::over(share, slab.len()));
            }
        }
    }

    /// Copies the task's columns, without any that only pad the last panel, into the `[rows, outputs]` result.
    fn write_out(&self, sums: &[SumsRow], out: SharedOut<f32>) {
        let Packed { isa, outputs, .. } = *self.matrix;
        let columns = self.panels.start * isa.tile_width..outputs.min(self.panels.end * isa.tile_width);
        for (row, SumsRow(sums)) in sums.iter().enumerate() {
            let sums = &sums[..columns.len()];
            // SAFETY: the result has these rows and columns, and the columns are this task's alone.
            unsafe { out.at(row * outputs + columns.start).copy_from_nonoverlapping(sums.as_ptr(), sums.len()) };
        }
    }

    /// Multiplies one tile's rows by one block of all the task's panels, `at_once` at a time.
    fn sweep(&self, block: usize, rows: Range<usize>, at_once: usize, prefetch: Prefetch) {
        let Packed { isa, format, .. } = self.matrix;
        let slab = self.matrix.slab(block, self.panels.clone());
        let width = isa.tile_width;
        let passes = self.panels.len() / at_once;
        let each = slab.len() / self.panels.len();
        let lines = &self.lines[block * self.rows..][rows.clone()];
        let out_stride = size_of::<SumsRow>() / size_of::<f32>();
        let mut pass = Pass {
            lines,
            depth: self.matrix.depth(block),
            panels: at_once,
            panel: slab.as_ptr(),
            panel_gap: passes * each,
            out_gap: passes * width,
            out: self.sums.wrapping_add(rows.start * out_stride),
            out_stride,
            accumulate: block > 0,
            prefetch,
        };
        let mut next_lines = lines.as_ptr_range().end.cast::<u8>();
        let per_pass = size_of_val(lines).div_ceil(CACHE_LINE * passes);
        for _ in 0..passes {
            for row in 0..rows.len() {
                for offset in (0..width).step_by(CACHE_LINE / size_of::<f32>()) {
                    fetch::<true>(pass.out(row, 0).wrapping_add(offset).cast());
                }
            }
            for _ in 0..per_pass {
                fetch::<false>(next_lines);
                next_lines = next_lines.wrapping_add(CACHE_LINE);
            }
            // SAFETY: the matrix was packed for this instruction set, and the sums have room for a task's columns.
            unsafe { format.multiply(*isa, &mut pass) };
            pass.panel = pass.panel.wrapping_add(each);
            pass.out = pass.out.wrapping_add(width);
        }
    }
}
