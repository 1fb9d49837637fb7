//! Weights in 16- or 32-bit floats. A panel's block is `[input][column]`.

use super::matmul::{BLOCK, Packed, Pass, WeightFormat};
use super::prefetch::Prefetch;
use super::simd::{Isa, Simd};
use super::tile::{Element, MAX_TILE_WIDTH, Tile};
use crate::error::Result;

/// The weights of the columns that pad a panel to its full width.
static ZEROS: [u8; BLOCK * size_of::<f32>()] = [0; _];

impl<E: Element> WeightFormat for E {
    type Line = [f32; BLOCK];
    const USES_INTEGERS: bool = false;

    #[inline(always)]
    fn line(values: &[f32]) -> Self::Line {
        let mut line = [0.0; BLOCK];
        line[..values.len()].copy_from_slice(values);
        line
    }

    fn column_bytes(depth: usize) -> usize {
        depth * size_of::<E>()
    }

    fn weight(panel: &[u8], width: usize, input: usize, column: usize) -> f32 {
        bytemuck::cast_slice::<u8, E>(panel)[input * width + E::slot(column, width)].widen()
    }

    #[inline(always)]
    unsafe fn multiply<S: Simd, const ROWS: usize, const PANELS: usize>(pass: &Pass<Self>, ahead: &mut Prefetch) {
        let tile = Tile {
            depth: pass.depth,
            left: pass.lines[..ROWS].as_ptr().cast(),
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
        // SAFETY: the caller upholds the same conditions, and a line holds a whole block.
        unsafe { tile.run::<S, ROWS, PANELS>(ahead) }
    }
}

/// Packs a matrix for `isa`. `rows` holds each output's weights as little-endian `Source` values.
pub fn pack<Source: bytemuck::Pod, E: Element>(
    isa: Isa,
    rows: &[&[u8]],
    convert: impl Fn(Source) -> E + Sync,
) -> Result<Packed<E>> {
    let width = isa.tile_width;
    let size = size_of::<Source>();
    Packed::new(isa, (rows.len(), rows[0].len() / size), |outputs, blocks| {
        for (block, panel) in blocks.into_iter().enumerate() {
            let panel: &mut [E] = bytemuck::cast_slice_mut(panel);
            let value = |bytes| convert(bytemuck::pod_read_unaligned(bytes));
            let depth = panel.len() / width;
            // Two neighbouring columns of the panel are written at a time, which halves the scattered writes.
            let mut sources = [&ZEROS[..depth * size]; MAX_TILE_WIDTH];
            for (column, row) in rows[outputs.clone()].iter().enumerate() {
                sources[E::slot(column, width)] = &row[block * BLOCK * size..][..depth * size];
            }
            let mut pairs = [[E::zeroed(); 2]; BLOCK];
            for (place, [first, second]) in sources[..width].as_chunks().0.iter().enumerate() {
                for (pair, (first, second)) in pairs
                    .iter_mut()
                    .zip(first.chunks_exact(size_of::<Source>()).zip(second.chunks_exact(size_of::<Source>())))
                {
                    *pair = [value(first), value(second)];
                }
                for (line, pair) in panel.as_chunks_mut().0.chunks_exact_mut(width / 2).zip(&pairs) {
                    line[place] = *pair;
                }
            }
        }
        Ok(())
    })
}
