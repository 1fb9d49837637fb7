//! Weight matrices, packed once into the order that the tile reads them, and `x · Wᵀ` over them.

use std::ops::Range;

use rayon::prelude::*;

use super::buffer::Buffer;
use super::quantised::RUN;
use super::simd::{Isa, Kernel, Simd};
use super::tile::{Element, Left, SharedOut, Tile, even_part};
use crate::error::Result;

/// Inputs summed per pass: a panel's block stays in L1 and a step's activations in L2. Block sums
/// are added in order, so changing this changes the last bits: raise `NUMERICS_VERSION` with it.
const BLOCK: usize = 256;

/// Bounds the output block that a task revisits in every pass.
const TASK_COLUMNS: usize = 256;

/// A number format that matrices are held in.
pub trait Stored: bytemuck::Pod + Send + Sync {
    /// What the tile reads.
    type Loaded: Element;

    fn value(self, scale: impl FnOnce() -> f32) -> f32;

    /// One block of a panel, as the tile reads it. `scales` gives each run's, from the panel's first column.
    fn ready<'a>(
        panel: &'a [Self],
        width: usize,
        scales: impl Fn(usize) -> &'a [f32],
        scratch: &'a mut Vec<f32>,
    ) -> &'a [Self::Loaded];
}

impl<E: Element> Stored for E {
    type Loaded = E;

    fn value(self, _: impl FnOnce() -> f32) -> f32 {
        self.widen()
    }

    #[inline(always)]
    fn ready<'a>(panel: &'a [E], _: usize, _: impl Fn(usize) -> &'a [f32], _: &'a mut Vec<f32>) -> &'a [E] {
        panel
    }
}

/// `[block of inputs][panel of outputs][input][column]`, padded with zeros to whole panels.
pub struct Packed<E> {
    isa: Isa,
    data: Buffer<E>,
    /// `[run of inputs][padded output]`, for 8-bit weights only.
    pub scales: Vec<f32>,
    pub outputs: usize,
    pub inputs: usize,
}

impl<E: Stored> Packed<E> {
    /// `rows` holds each output's weights as little-endian `Source` values.
    pub fn new<Source: bytemuck::Pod>(isa: Isa, rows: &[&[u8]], convert: impl Fn(Source) -> E + Sync) -> Result<Self> {
        let (outputs, inputs, width) = (rows.len(), rows[0].len() / size_of::<Source>(), isa.tile_width);
        let padded = outputs.next_multiple_of(width);
        let mut data = Buffer::zeroed(padded * inputs)?.with_huge_pages();
        data.par_chunks_mut(padded * BLOCK).enumerate().for_each(|(block, data)| {
            let depth = data.len() / padded;
            data.par_chunks_mut(depth * width).zip(rows.par_chunks(width)).for_each(|(panel, rows)| {
                for (column, row) in rows.iter().enumerate() {
                    let values = row[block * BLOCK * size_of::<Source>()..].chunks_exact(size_of::<Source>());
                    let slot = E::Loaded::slot(column, width);
                    for (line, value) in panel.chunks_exact_mut(width).zip(values) {
                        line[slot] = convert(bytemuck::pod_read_unaligned(value));
                    }
                }
            });
        });
        Ok(Self { isa, data, scales: Vec::new(), outputs, inputs })
    }

    fn panels(&self) -> usize {
        self.outputs.div_ceil(self.isa.tile_width)
    }

    /// Offset and depth of one panel's part of the block that starts at input `start`.
    fn locate(&self, start: usize, panel: usize) -> (usize, usize) {
        let depth = BLOCK.min(self.inputs - start);
        ((start * self.panels() + panel * depth) * self.isa.tile_width, depth)
    }

    /// Appends one output's weights, so a tied embedding table needs no second copy.
    pub fn extend_with_row(&self, output: usize, to: &mut Vec<f32>) {
        let width = self.isa.tile_width;
        let slot = E::Loaded::slot(output % width, width);
        for start in (0..self.inputs).step_by(BLOCK) {
            let (offset, depth) = self.locate(start, output / width);
            let lines = (start..).zip(self.data[offset..][..depth * width].chunks_exact(width));
            to.extend(
                lines.map(|(input, line)| {
                    line[slot].value(|| self.scales[input / RUN * self.panels() * width + output])
                }),
            );
        }
    }

    /// `[rows, inputs]` to `[rows, outputs]`.
    pub fn multiply(&self, x: &[f32]) -> Vec<f32> {
        let rows = x.len() / self.inputs;
        let tiles: Vec<_> = {
            let count = rows.div_ceil(self.isa.tile_rows);
            (0..count).map(|tile| even_part(rows, count, tile)).collect()
        };
        let left = interleave(x, self.inputs, &tiles);

        let (panels, threads) = (self.panels(), rayon::current_num_threads());
        let padded = panels * self.isa.tile_width;
        let tasks = padded.div_ceil(TASK_COLUMNS).next_multiple_of(2 * threads).min(panels);
        let mut result = Vec::with_capacity(rows * padded);
        let out = SharedOut(result.as_mut_ptr());
        (0..tasks).into_par_iter().for_each(|task| {
            let panels = even_part(panels, tasks, task);
            self.isa.run(Product { matrix: self, left: &left, rows, tiles: &tiles, panels, out });
        });
        // SAFETY: the tasks cover every panel and the tiles every row, so all of it is written.
        unsafe { result.set_len(rows * padded) };
        if padded == self.outputs {
            return result;
        }
        result.chunks_exact(padded).flat_map(|row| &row[..self.outputs]).copied().collect()
    }
}

/// Reorders `[rows, inputs]` as `[block][tile][input][row of the tile]`.
fn interleave(x: &[f32], inputs: usize, tiles: &[Range<usize>]) -> Vec<f32> {
    let rows = x.len() / inputs;
    if rows <= 1 {
        return x.to_vec();
    }
    let mut left = vec![0.0; x.len()];
    left.par_chunks_mut(rows * BLOCK).enumerate().for_each(|(block, left)| {
        let depth = left.len() / rows;
        for tile in tiles {
            let packed = &mut left[tile.start * depth..tile.end * depth];
            for (slot, row) in tile.clone().enumerate() {
                let values = &x[row * inputs + block * BLOCK..][..depth];
                for (line, value) in packed.chunks_exact_mut(tile.len()).zip(values) {
                    line[slot] = *value;
                }
            }
        }
    });
    left
}

/// All rows times a run of panels.
struct Product<'a, E> {
    matrix: &'a Packed<E>,
    left: &'a [f32],
    rows: usize,
    tiles: &'a [Range<usize>],
    panels: Range<usize>,
    out: SharedOut,
}

impl<E: Stored> Kernel for Product<'_, E> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self) {
        let (matrix, width) = (self.matrix, 2 * S::LANES);
        let (data, out_stride) = (matrix.data.as_ptr(), matrix.panels() * width);
        // While the tiles work on one panel, each fetches its share of the next from memory.
        let share = (width * size_of::<E>()).div_ceil(self.tiles.len().max(1));
        let mut scratch = Vec::new();
        for start in (0..matrix.inputs).step_by(BLOCK) {
            for panel in self.panels.clone() {
                let (offset, depth) = matrix.locate(start, panel);
                let next = if panel + 1 == self.panels.end && start + depth < matrix.inputs {
                    matrix.locate(start + depth, self.panels.start).0
                } else {
                    offset + depth * width
                };
                let scales = |run| &matrix.scales[(start / RUN + run) * out_stride + panel * width..];
                let ready = E::ready(&matrix.data[offset..][..depth * width], width, scales, &mut scratch);
                for (index, rows) in self.tiles.iter().enumerate() {
                    // SAFETY: the matrix was packed for this instruction set, `left` holds `depth`
                    // inputs for each of these rows, and these columns belong to this task alone.
                    unsafe {
                        Tile {
                            rows: rows.len(),
                            depth,
                            left: self.left.as_ptr().add(start * self.rows + rows.start * depth),
                            layout: Left::Interleaved,
                            panel: ready.as_ptr(),
                            panel_stride: width,
                            out: self.out.0.add(rows.start * out_stride + panel * width),
                            out_stride,
                            accumulate: start > 0,
                            prefetch: (data.add(next).cast::<u8>().wrapping_add(index * share * depth), share),
                        }
                        .run::<S>();
                    }
                }
            }
        }
    }
}
