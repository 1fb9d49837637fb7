//! Weights in 16- or 32-bit floats, multiplied in f32. A panel's block is `[input][column]`.

use std::marker::PhantomData;

use super::super::isa::Isa;
use super::super::matmul::{Packed, PackedMatrix, WeightFormat};
use super::super::pass::{BLOCK, Pass, by_shape};
use super::super::simd::{Kernel, Simd};
use super::super::tile::{Element, MAX_TILE_WIDTH, Tile};
use crate::error::Result;

/// The weights of the columns that pad a panel to its full width.
static ZEROS: [u8; BLOCK * size_of::<f32>()] = [0; _];

struct Dense<E>(PhantomData<E>);

impl<E: Element> WeightFormat for Dense<E> {
    type Line = [f32; BLOCK];

    #[inline(always)]
    fn line(values: &[f32]) -> Self::Line {
        let mut line = [0.0; BLOCK];
        line[..values.len()].copy_from_slice(values);
        line
    }

    fn column_bytes(depth: usize) -> usize {
        depth * size_of::<E>()
    }

    fn extend_with_column(&self, panel: &[u8], width: usize, _: usize, column: usize, to: &mut Vec<f32>) {
        let inputs = bytemuck::cast_slice::<u8, E>(panel).chunks_exact(width);
        to.extend(inputs.map(|weights| weights[E::slot(column, width)].widen()));
    }

    unsafe fn multiply(&self, isa: Isa, pass: &mut Pass<Self::Line>) {
        isa.run(Multiply::<E>(pass, PhantomData));
    }
}

/// Holds a valid pass.
struct Multiply<'a, 'b, E>(&'a mut Pass<'b, [f32; BLOCK]>, PhantomData<E>);

impl<E: Element> Kernel for Multiply<'_, '_, E> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self) {
        let pass = self.0;
        let tile = Tile {
            depth: pass.depth,
            left: pass.lines.as_ptr().cast(),
            left_row_stride: BLOCK,
            left_depth_stride: 1,
            panel: pass.panel.cast::<E>(),
            panel_stride: 2 * S::LANES,
            panel_gap: pass.panel_gap / size_of::<E>(),
            out_gap: pass.out_gap,
            out: pass.out,
            out_stride: pass.out_stride,
            accumulate: pass.accumulate,
        };
        by_shape!(pass, S::ROWS, ROWS, PANELS => {
            let mut prefetch = pass.prefetch.for_panels(PANELS);
            // SAFETY: the caller vouches for `S`, the pass is valid, and a line holds a whole block.
            unsafe { tile.run::<S, ROWS, PANELS>(&mut prefetch) };
            pass.prefetch = prefetch;
        });
    }
}

/// Packs a matrix for `isa`. `rows` holds each output's weights as little-endian `E` values.
pub fn pack<E: Element>(isa: Isa, rows: &[&[u8]]) -> Result<Box<dyn PackedMatrix>> {
    let width = isa.tile_width;
    let size = size_of::<E>();
    let packed = Packed::new(isa, Dense::<E>(PhantomData), (rows.len(), rows[0].len() / size), |outputs, blocks| {
        for (block, panel) in blocks.into_iter().enumerate() {
            let panel: &mut [E] = bytemuck::cast_slice_mut(panel);
            let depth = panel.len() / width;
            // Two neighbouring columns of the panel are written at a time, which halves the scattered writes.
            let mut sources = [&ZEROS[..depth * size]; MAX_TILE_WIDTH];
            for (column, row) in rows[outputs.clone()].iter().enumerate() {
                sources[E::slot(column, width)] = &row[block * BLOCK * size..][..depth * size];
            }
            let mut pairs = [[E::zeroed(); 2]; BLOCK];
            for (place, [first, second]) in sources[..width].as_chunks().0.iter().enumerate() {
                for (pair, (first, second)) in
                    pairs.iter_mut().zip(first.chunks_exact(size_of::<E>()).zip(second.chunks_exact(size_of::<E>())))
                {
                    *pair = [first, second].map(bytemuck::pod_read_unaligned);
                }
                for (line, pair) in panel.as_chunks_mut().0.chunks_exact_mut(width / 2).zip(&pairs) {
                    line[place] = *pair;
                }
            }
        }
        Ok(())
    })?;
    Ok(Box::new(packed))
}
