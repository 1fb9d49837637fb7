//! The dot products of ARM: SDOT, which works by lanes, and the matrix instructions SMMLA and BFMMLA.
//!
//! A matrix instruction multiplies 8 bytes of two rows by 8 bytes of two columns, and keeps the four sums in one
//! register, row by row. All three are in assembly, as stable Rust has no intrinsics for them.

use std::arch::aarch64::*;
use std::hint::black_box;

use half::bf16;

use super::super::pass::{Pass, by_shape};
use super::super::simd::Simd;
use super::super::simd::arm::Neon;
use super::kernel::{DotKernel, Line, store};
use super::lanes::{LaneDot, Words};

const RUN_BYTES: usize = 8;
const ROW_PAIRS: usize = Neon::ROWS / 2;
/// The number of pairs of columns in a panel.
const COLUMN_PAIRS: usize = Neon::LANES;

macro_rules! matrix_kernel {
    ($instruction:ty, $features:literal) => {{
        #[target_feature(enable = $features)]
        unsafe fn multiply(pass: &mut Pass<Line<<$instruction as MatrixDot>::Number>>) {
            // SAFETY: the caller vouches for the features and the pass, and the constant is its number of rows.
            unsafe {
                by_shape!(pass, Neon::ROWS, ROWS, PANELS => for panel in 0..PANELS {
                    tile::<$instruction, ROWS>(pass, panel);
                })
            }
        }
        #[target_feature(enable = $features)]
        unsafe fn repeat(steps: usize) -> usize {
            // SAFETY: the caller vouches for the features.
            unsafe { repeat_instruction::<$instruction>(steps) }
        }
        DotKernel { rows: Neon::ROWS, run_bytes: RUN_BYTES, has_unsigned_weights: false, multiply, repeat }
    }};
}

pub static NEON_INT16: DotKernel<i16> = lane_kernel!(Words<Neon>);
pub static NEON_INT8: DotKernel<i8> = lane_kernel!(Bytes<false>);
pub static DOTPROD: DotKernel<i8> = lane_kernel!(Bytes<true>, "dotprod");
pub static I8MM: DotKernel<i8> = matrix_kernel!(Smmla, "i8mm");
pub static BF16: DotKernel<bf16> = matrix_kernel!(Bfmmla, "bf16");

pinned!(sdot, "dotprod", int32x4_t, vreg, "sdot {sum:v}.4s, {a:v}.16b, {b:v}.16b");
pinned!(smmla, "i8mm", int32x4_t, vreg, "smmla {sum:v}.4s, {a:v}.16b, {b:v}.16b");
pinned!(bfmmla, "bf16", int32x4_t, vreg, "bfmmla {sum:v}.4s, {a:v}.8h, {b:v}.8h");

/// Does the work of SDOT without it. Two products of values within ±127 fit 16 bits.
#[inline]
#[target_feature(enable = "neon")]
fn plain_dot(a: int32x4_t, b: int32x4_t, sums: int32x4_t) -> int32x4_t {
    let a = vreinterpretq_s8_s32(a);
    let b = vreinterpretq_s8_s32(b);
    vpadalq_s16(sums, vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)))
}

type Vector = [int32x4_t; 2];

struct Bytes<const SDOT: bool>;

impl<const SDOT: bool> LaneDot for Bytes<SDOT> {
    type Simd = Neon;
    type Number = i8;
    type Operand = Vector;

    instructions! {
        load(from: *const u8) -> Vector = [vld1q_s32(from.cast()), vld1q_s32(from.add(16).cast())];
        splat(from: *const u8) -> Vector = [vld1q_dup_s32(from.cast()); 2];
        dot_add(inputs: Vector, weights: Vector, sums: Vector) -> Vector = if SDOT {
            [sdot(inputs[0], weights[0], sums[0]), sdot(inputs[1], weights[1], sums[1])]
        } else {
            [plain_dot(inputs[0], weights[0], sums[0]), plain_dot(inputs[1], weights[1], sums[1])]
        };
    }
}

/// A matrix instruction. Its registers are typed as integers, whatever they hold.
trait MatrixDot {
    type Number;

    unsafe fn multiply_add(rows: int32x4_t, columns: int32x4_t, sums: int32x4_t) -> int32x4_t;
    unsafe fn to_float(sums: int32x4_t) -> float32x4_t;
}

struct Smmla;

impl MatrixDot for Smmla {
    type Number = i8;

    instructions! {
        multiply_add(rows: int32x4_t, columns: int32x4_t, sums: int32x4_t) -> int32x4_t = smmla(rows, columns, sums);
        to_float(sums: int32x4_t) -> float32x4_t = vcvtq_f32_s32(sums);
    }
}

struct Bfmmla;

impl MatrixDot for Bfmmla {
    type Number = bf16;

    instructions! {
        multiply_add(rows: int32x4_t, columns: int32x4_t, sums: int32x4_t) -> int32x4_t = bfmmla(rows, columns, sums);
        to_float(sums: int32x4_t) -> float32x4_t = vreinterpretq_f32_s32(sums);
    }
}

/// Multiplies the pass's rows by one of its panels. An odd last row is paired with itself.
#[inline(always)]
unsafe fn tile<M: MatrixDot, const ROWS: usize>(pass: &Pass<Line<M::Number>>, panel: usize) {
    // SAFETY: the caller vouches for the instructions and the pass. Lines and panels are both padded to the depth that
    // is read.
    unsafe {
        let mut sums = [[vdupq_n_s32(0); COLUMN_PAIRS]; ROW_PAIRS];
        let mut inputs = pass.lines.as_ptr().cast::<u8>();
        let mut weights = pass.panel.add(panel * pass.panel_gap);
        for _ in 0..Line::<M::Number>::weight_bytes(pass.depth) / RUN_BYTES {
            let run = |row: usize| vld1_s32(inputs.add(row.min(ROWS - 1) * size_of::<Line<M::Number>>()).cast());
            let rows: [_; ROW_PAIRS] = std::array::from_fn(|pair| vcombine_s32(run(2 * pair), run(2 * pair + 1)));
            for column_pair in 0..COLUMN_PAIRS {
                let columns = vld1q_s32(weights.cast());
                for (sums, rows) in sums.iter_mut().zip(rows).take(ROWS.div_ceil(2)) {
                    sums[column_pair] = M::multiply_add(rows, columns, sums[column_pair]);
                }
                weights = weights.add(2 * RUN_BYTES);
            }
            inputs = inputs.add(RUN_BYTES);
        }
        for row in 0..ROWS {
            let of_row = |sums| if row % 2 == 0 { vget_low_s32(sums) } else { vget_high_s32(sums) };
            let pairs = sums[row / 2].map(of_row);
            let four = |index: usize| M::to_float(vcombine_s32(pairs[2 * index], pairs[2 * index + 1]));
            store::<Neon, _>(pass, row, panel, [[four(0), four(1)], [four(2), four(3)]]);
        }
    }
}

#[inline(always)]
unsafe fn repeat_instruction<M: MatrixDot>(steps: usize) -> usize {
    // SAFETY: the caller vouches for the instruction.
    unsafe {
        let zeros = vdupq_n_s32(0);
        let mut sums = [zeros; ROW_PAIRS * COLUMN_PAIRS];
        for _ in 0..steps {
            for sum in &mut sums {
                *sum = M::multiply_add(zeros, zeros, *sum);
            }
        }
        steps * black_box(sums).len() * 4 * RUN_BYTES / size_of::<M::Number>()
    }
}
