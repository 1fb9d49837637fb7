//! The quantised weights of GGUF files. Each group of 32 weights in a row is whole numbers with an f16 scale, and at 4 bits
//! also an f16 offset. `q8` and `q4` describe the two layouts, and pack them.
//!
//! Activations are rounded to 16-bit integers, and a group's products are summed exactly, so a file's weights are
//! multiplied with almost no error beyond their own.

pub mod q4;
pub mod q8;

use std::marker::PhantomData;

use half::f16;

use super::super::isa::Isa;
use super::super::matmul::WeightFormat;
use super::super::pass::{BLOCK, Pass, by_shape};
use super::super::simd::{Kernel, Simd};
use super::rounding::{round, scale_of};

/// The number of weights that share a scale.
pub const GROUP_SIZE: usize = 32;

/// How a panel stores one group of inputs: `[column]` scales, then any `[column]` offsets, and then the weights in
/// quads of four inputs.
pub trait GroupLayout: Send + Sync {
    const BITS: usize;
    /// Whether a weight is `scale * integer + offset`, and not only `scale * integer`.
    const HAS_OFFSET: bool;
    /// The bytes of one column's scale and offset.
    const HEADER_BYTES: usize = size_of::<f16>() * (1 + Self::HAS_OFFSET as usize);
    const GROUP_BYTES: usize = Self::HEADER_BYTES + GROUP_SIZE * Self::BITS / 8;

    /// Reads one integer from a group's weights.
    fn integer(weights: &[u8], width: usize, input: usize, column: usize) -> i8;

    /// Loads the first or second pair of a quad's inputs, for all of a panel's columns.
    ///
    /// # Safety
    /// The CPU must have `S`, and `quad` must point to a quad of a panel that was packed for it.
    unsafe fn load<S: Simd>(quad: *const u8, pair: usize) -> [S::Pairs; 2];
}

/// The weight format whose groups have the layout `Q`.
struct Grouped<Q>(PhantomData<Q>);

/// One block of a row's activations, as whole multiples of `scale`.
struct Line {
    values: [i16; BLOCK],
    scale: f32,
    /// The sum of each group's values, which multiplies the group's offset.
    group_sums: [f32; BLOCK / GROUP_SIZE],
}

impl<Q: GroupLayout> WeightFormat for Grouped<Q> {
    type Line = Line;

    #[inline(always)]
    fn line(values: &[f32]) -> Line {
        let scale = scale_of(values, i16::MAX);
        let mut line = Line { values: [0; BLOCK], scale, group_sums: Default::default() };
        let inverse = 1.0 / scale;
        for (rounded, value) in line.values.iter_mut().zip(values) {
            *rounded = round(value * inverse);
        }
        if Q::HAS_OFFSET {
            for (sum, group) in line.group_sums.iter_mut().zip(line.values.as_chunks::<GROUP_SIZE>().0) {
                *sum = group.iter().fold(0, |sum, value| sum + i32::from(*value)) as f32;
            }
        }
        line
    }

    fn column_bytes(depth: usize) -> usize {
        depth / GROUP_SIZE * Q::GROUP_BYTES
    }

    fn extend_with_column(&self, panel: &[u8], width: usize, _: usize, column: usize, to: &mut Vec<f32>) {
        for group in panel.chunks_exact(Q::GROUP_BYTES * width) {
            let (header, weights) = group.split_at(Q::HEADER_BYTES * width);
            let read = |index: usize| f16::from_le_bytes(header.as_chunks().0[index]).to_f32();
            to.extend((0..GROUP_SIZE).map(|input| {
                let scaled = f32::from(Q::integer(weights, width, input, column)) * read(column);
                if Q::HAS_OFFSET { scaled + read(width + column) } else { scaled }
            }));
        }
    }

    unsafe fn multiply(&self, isa: Isa, pass: &mut Pass<Line>) {
        isa.run(Multiply::<Q>(pass, PhantomData));
    }
}

/// Holds a valid pass.
struct Multiply<'a, 'b, Q>(&'a mut Pass<'b, Line>, PhantomData<Q>);

impl<Q: GroupLayout> Kernel for Multiply<'_, '_, Q> {
    const USES_INTEGERS: bool = true;

    #[inline(always)]
    unsafe fn run<S: Simd>(self) {
        // SAFETY: the caller vouches for `S`, and the constants are the pass's shape.
        unsafe { by_shape!(self.0, S::ROWS, ROWS, PANELS => self.tile::<S, ROWS, PANELS>()) }
    }
}

impl<Q: GroupLayout> Multiply<'_, '_, Q> {
    #[inline(always)]
    unsafe fn tile<S: Simd, const ROWS: usize, const PANELS: usize>(self) {
        let pass = self.0;
        let mut ahead = pass.prefetch.for_panels(PANELS);
        let lines = &pass.lines[..ROWS];
        let width = 2 * S::LANES;
        let quad_bytes = 4 * width * Q::BITS / 8;
        let Pass { panel_gap, out_gap, .. } = *pass;

        // SAFETY: the caller vouches for `S`, the pass is valid, and every access is within the layout that `GroupLayout`
        // describes, and below `depth`.
        unsafe {
            let mut totals = [[[S::splat(0.0); 2]; PANELS]; ROWS];
            // The totals are kept in memory, because the integer sums need the registers.
            let totals = std::hint::black_box(&mut totals);
            for group in 0..pass.depth / GROUP_SIZE {
                let header = pass.panel.add(group * Q::GROUP_BYTES * width);
                let mut quad = header.add(Q::HEADER_BYTES * width);
                let mut left =
                    lines.as_ptr().cast::<u8>().add(std::mem::offset_of!(Line, values) + 2 * group * GROUP_SIZE);
                let mut sums = [[[S::splat_sum(0); 2]; PANELS]; ROWS];
                macro_rules! multiply_pair {
                    ($pair:literal) => {
                        for panel in 0..PANELS {
                            let columns = Q::load::<S>(quad.add(panel * panel_gap), $pair);
                            for (row, sums) in sums.iter_mut().enumerate() {
                                let pair = S::splat_pair(left.add(row * size_of::<Line>()).cast());
                                let [first, second] = sums[panel];
                                sums[panel] =
                                    [S::dot_add(pair, columns[0], first), S::dot_add(pair, columns[1], second)];
                            }
                        }
                        left = left.add(4);
                    };
                }
                for _ in 0..GROUP_SIZE / 8 {
                    ahead.advance(PANELS * 2 * quad_bytes);
                    multiply_pair!(0);
                    multiply_pair!(1);
                    quad = quad.add(quad_bytes);
                    multiply_pair!(0);
                    multiply_pair!(1);
                    quad = quad.add(quad_bytes);
                }
                ahead.advance(PANELS * width * Q::HEADER_BYTES);
                for panel in 0..PANELS {
                    for half in 0..2 {
                        let scales = header.add(panel * panel_gap).cast::<f16>().add(half * S::LANES);
                        let scale = S::load_f16(scales);
                        for row in 0..ROWS {
                            let total = &mut totals[row][panel][half];
                            *total = S::mul_add(S::to_float(sums[row][panel][half]), scale, *total);
                            if Q::HAS_OFFSET {
                                let group_sum = S::splat(lines[row].group_sums[group]);
                                *total = S::mul_add(group_sum, S::load_f16(scales.add(width)), *total);
                            }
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
        pass.prefetch = ahead;
    }
}
