//! What every dot-product kernel is given, and what becomes of its sums.

use super::super::pass::{BLOCK, Pass};
use super::super::simd::Simd;

/// A block is padded to a multiple of this many inputs, which is the longest row of an AMX tile.
pub const DEPTH_MULTIPLE: usize = 64;

/// x86's vector instructions take one 8-bit operand without a sign, so their weights are stored with this added.
pub const UNSIGNED_OFFSET: u8 = 128;

/// One instruction set's tile for numbers of type `T`.
pub struct DotKernel<T> {
    /// The most rows in a pass.
    pub rows: usize,
    /// The bytes of one column's weights that lie together.
    pub run_bytes: usize,
    pub has_unsigned_weights: bool,
    /// The CPU must have the kernel's instructions, and the pass must be valid.
    pub multiply: unsafe fn(&mut Pass<Line<T>>),
    /// Repeats the kernel's instructions on registers alone, and returns the number of multiply-adds. The CPU must have
    /// the instructions.
    pub repeat: unsafe fn(steps: usize) -> usize,
}

impl<T> DotKernel<T> {
    /// Writes one column into a panel's weights. `values` is a whole block, of which the panel takes what it has room for.
    #[inline(always)]
    pub fn write_column(&self, weights: &mut [u8], width: usize, column: usize, values: &[u8]) {
        #[inline(always)]
        fn write<const RUN_BYTES: usize>(weights: &mut [u8], width: usize, column: usize, values: &[u8]) {
            let runs = weights.as_chunks_mut::<RUN_BYTES>().0;
            for (columns, run) in runs.chunks_exact_mut(width).zip(values.as_chunks().0) {
                columns[column] = *run;
            }
        }
        match self.run_bytes {
            4 => write::<4>(weights, width, column, values),
            8 => write::<8>(weights, width, column, values),
            other => unreachable!("no instruction multiplies runs of {other} bytes"),
        }
    }
}

/// One block of a row, as multiples of `scale`. The kernels rely on the values coming first in memory.
#[repr(C, align(64))]
pub struct Line<T> {
    pub values: [T; BLOCK],
    pub scale: f32,
    /// The sum of 8-bit values times minus [`UNSIGNED_OFFSET`], which takes that offset out of a product again.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only x86 has unsigned weights"))]
    pub correction: i32,
}

impl<T> Line<T> {
    /// The bytes of one column's weights in a block of `depth` inputs, without their scale.
    #[inline(always)]
    pub fn weight_bytes(depth: usize) -> usize {
        depth.next_multiple_of(DEPTH_MULTIPLE) * size_of::<T>()
    }
}

/// Scales the sums of one row and one panel, and stores them in the pass's output.
///
/// # Safety
/// The CPU must have `S`, and the pass must be valid and have this row and panel.
#[inline(always)]
pub unsafe fn store<S: Simd, T>(pass: &Pass<Line<T>>, row: usize, panel: usize, sums: [S::Vector; 2]) {
    let scales_start = panel * pass.panel_gap + 2 * S::LANES * Line::<T>::weight_bytes(pass.depth);
    for (half, sum) in sums.into_iter().enumerate() {
        // SAFETY: the caller vouches for `S`, the row, the panel and the outputs.
        unsafe {
            let out = pass.out(row, panel).add(half * S::LANES);
            let scales = S::load(pass.panel.add(scales_start).cast::<f32>().add(half * S::LANES));
            let before = if pass.accumulate { S::load(out) } else { S::splat(0.0) };
            S::store(out, S::mul_add(S::mul(sum, scales), S::splat(pass.lines.get_unchecked(row).scale), before));
        }
    }
}
