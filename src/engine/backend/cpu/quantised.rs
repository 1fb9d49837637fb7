//! Weights at 8 bits, as in GGUF's q8_0: each group of 32 in a row is whole multiples of one f16 scale. A panel's block
//! holds, for each group, `[column]` scales and then `[pair of inputs][column][2]` weights.
//!
//! Activations are rounded to 16-bit integers, and a group's products are summed exactly. Without VNNI,
//! 8-bit activations would be no faster, and they are far less exact.

use std::ops::Range;

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::matmul::{BLOCK, Packed, Pass, WeightFormat};
use super::prefetch::Prefetch;
use super::simd::math::ROUNDING_OFFSET;
use super::simd::{Isa, Simd};
use super::tile::MAX_TILE_WIDTH;
use crate::error::Result;

/// The number of weights that share a scale.
pub const GROUP_SIZE: usize = 32;
pub const GROUP_BYTES: usize = GROUP_SIZE + size_of::<f16>();

/// This is added to a magnitude, so that the inverse of its scale is finite.
const TINY: f32 = 1e-30;

pub struct Q8;

/// One block of a row's activations, as whole multiples of `scale`.
pub struct Line {
    values: [i16; BLOCK],
    scale: f32,
}

/// The largest magnitude, or NaN if there is one: a value that is not a number must spoil the output, not
/// turn into zero.
#[inline(always)]
fn magnitude(values: &[f32]) -> f32 {
    f32::from_bits(values.iter().fold(0, |max, value| value.abs().to_bits().max(max)))
}

/// The nearest integer, for values that fit. This vectorises, which a cast does not.
#[inline(always)]
fn round(value: f32) -> i16 {
    (value + ROUNDING_OFFSET).to_bits() as i16
}

impl WeightFormat for Q8 {
    type Line = Line;
    const USES_INTEGERS: bool = true;

    #[inline(always)]
    fn line(values: &[f32]) -> Line {
        let scale = (magnitude(values) + TINY) / f32::from(i16::MAX);
        let mut line = Line { values: [0; BLOCK], scale };
        let inverse = 1.0 / scale;
        for (rounded, value) in line.values.iter_mut().zip(values) {
            *rounded = round(value * inverse);
        }
        line
    }

    fn column_bytes(depth: usize) -> usize {
        depth / GROUP_SIZE * GROUP_BYTES
    }

    fn weight(panel: &[u8], width: usize, input: usize, column: usize) -> f32 {
        let (scales, weights) = panel[input / GROUP_SIZE * GROUP_BYTES * width..].split_at(2 * width);
        let weight = weights[(input % GROUP_SIZE / 2 * width + column) * 2 + input % 2].cast_signed();
        f32::from(weight) * f16::from_le_bytes(scales.as_chunks().0[column]).to_f32()
    }

    #[inline(always)]
    unsafe fn multiply<S: Simd, const ROWS: usize, const PANELS: usize>(pass: &Pass<Self>, ahead: &mut Prefetch) {
        let lines = &pass.lines[..ROWS];
        let width = 2 * S::LANES;
        let Pass { panel_gap, out_gap, .. } = *pass;

        // SAFETY: the caller upholds this method's conditions, and every access is within the layout that the module
        // describes, and below `depth`.
        unsafe {
            let mut totals = [[[S::splat(0.0); 2]; PANELS]; ROWS];
            // The totals are kept in memory, because the integer sums need the registers.
            let totals = std::hint::black_box(&mut totals);
            for group in 0..pass.depth / GROUP_SIZE {
                let scales = pass.panel.add(group * GROUP_BYTES * width);
                let mut weights = scales.add(2 * width).cast::<i8>();
                let mut left =
                    lines.as_ptr().cast::<u8>().add(std::mem::offset_of!(Line, values) + 2 * group * GROUP_SIZE);
                let mut sums = [[[S::zero_sums(); 2]; PANELS]; ROWS];
                macro_rules! step {
                    () => {
                        for panel in 0..PANELS {
                            let from = weights.add(panel * panel_gap);
                            let columns = [S::load_i8_pairs(from), S::load_i8_pairs(from.add(width))];
                            for (row, sums) in sums.iter_mut().enumerate() {
                                let pair = S::splat_pair(left.add(row * size_of::<Line>()).cast());
                                let [first, second] = sums[panel];
                                sums[panel] =
                                    [S::dot_add(pair, columns[0], first), S::dot_add(pair, columns[1], second)];
                            }
                        }
                        left = left.add(4);
                        weights = weights.add(2 * width);
                    };
                }
                for _ in 0..GROUP_SIZE / 8 {
                    ahead.advance(PANELS * width * 8);
                    step!();
                    step!();
                    step!();
                    step!();
                }
                ahead.advance(PANELS * width * size_of::<f16>());
                for panel in 0..PANELS {
                    for half in 0..2 {
                        let scale = S::load_f16(scales.add(panel * panel_gap).cast::<f16>().add(half * S::LANES));
                        for (totals, sums) in totals.iter_mut().zip(&sums) {
                            totals[panel][half] =
                                S::mul_add(S::to_float(sums[panel][half]), scale, totals[panel][half]);
                        }
                    }
                }
            }
            for (row, totals) in totals.iter().enumerate() {
                for (index, total) in totals.as_flattened().iter().enumerate() {
                    let out = pass.out.add(row * pass.out_stride + index / 2 * out_gap + index % 2 * S::LANES);
                    let before = if pass.accumulate { S::load(out) } else { S::splat(0.0) };
                    S::store(out, S::mul_add(*total, S::splat(lines[row].scale), before));
                }
            }
        }
    }
}

/// Quantises and packs a matrix. `rows` gives the weights of some outputs, and `inputs` must be a whole number of
/// groups. The weights of a q8_0 file come out unchanged, and coarser formats gain little further error.
pub fn pack(
    isa: Isa,
    (outputs, inputs): (usize, usize),
    rows: impl Fn(Range<usize>) -> Result<Vec<f32>> + Sync,
) -> Result<Packed<Q8>> {
    let width = isa.tile_width;
    Packed::new(isa, (outputs, inputs), |outputs, blocks| {
        let values = rows(outputs)?;
        let groups = blocks.into_iter().flat_map(|block| block.chunks_exact_mut(GROUP_BYTES * width));
        for (index, group) in groups.enumerate() {
            isa.vectorise(
                #[inline(always)]
                || {
                    let (scales, weights) = group.split_at_mut(2 * width);
                    let mut exact = [0.0; MAX_TILE_WIDTH];
                    let mut rounded = [[0; GROUP_SIZE]; MAX_TILE_WIDTH];
                    for ((row, scale), rounded) in values.chunks_exact(inputs).zip(&mut exact).zip(&mut rounded) {
                        *scale = round_group(&row.as_chunks().0[index], rounded);
                    }
                    bytemuck::cast_slice_mut::<u8, f16>(scales).convert_from_f32_slice(&exact[..width]);
                    for (pair, line) in weights.chunks_exact_mut(2 * width).enumerate() {
                        for (to, rounded) in line.as_chunks_mut::<2>().0.iter_mut().zip(&rounded) {
                            *to = rounded.as_chunks().0[pair];
                        }
                    }
                },
            );
        }
        Ok(())
    })
}

/// Quantises one group of weights into `rounded`, and returns its scale.
#[inline(always)]
fn round_group(group: &[f32; GROUP_SIZE], rounded: &mut [u8; GROUP_SIZE]) -> f32 {
    let scale = (magnitude(group) + TINY) / 127.0;
    let inverse = 1.0 / scale;
    for (rounded, weight) in rounded.iter_mut().zip(group) {
        *rounded = round(weight * inverse) as u8;
    }
    scale
}
