//! The register tile under both matmul and attention: a few f32 rows times one narrow panel of
//! 16- or 32-bit values, widened as they are loaded.
//!
//! Each output is one chain of fused multiply-adds along the depth. No lane or row touches
//! another, which is why a row's result does not depend on what it is batched with.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::prefetch::Prefetch;
use super::simd::Simd;

/// The maximum number of columns in a tile, over all instruction sets.
pub const MAX_TILE_WIDTH: usize = 32;

/// A number format that panels are stored in.
pub trait Element: bytemuck::Pod + Send + Sync {
    fn narrow(value: f32) -> Self;
    fn widen(self) -> f32;

    fn narrow_all(values: &[f32], to: &mut [Self]) {
        for (to, value) in to.iter_mut().zip(values) {
            *to = Self::narrow(*value);
        }
    }

    /// Where `column` lies in a panel row of `width` elements.
    #[inline(always)]
    fn slot(column: usize, _width: usize) -> usize {
        column
    }

    /// # Safety
    /// The conditions of [`Simd`] apply, and `from` must be valid for one panel row.
    unsafe fn load_row<S: Simd>(from: *const Self) -> [S::Vector; 2];
}

impl Element for f32 {
    fn narrow(value: f32) -> Self {
        value
    }

    fn widen(self) -> f32 {
        self
    }

    #[inline(always)]
    unsafe fn load_row<S: Simd>(from: *const Self) -> [S::Vector; 2] {
        // SAFETY: a panel row is two vectors.
        unsafe { [S::load(from), S::load(from.add(S::LANES))] }
    }
}

impl Element for f16 {
    fn narrow_all(values: &[f32], to: &mut [Self]) {
        to.convert_from_f32_slice(values);
    }

    fn narrow(value: f32) -> Self {
        Self::from_f32(value)
    }

    fn widen(self) -> f32 {
        self.to_f32()
    }

    #[inline(always)]
    unsafe fn load_row<S: Simd>(from: *const Self) -> [S::Vector; 2] {
        // SAFETY: a panel row is two vectors.
        unsafe { [S::load_f16(from), S::load_f16(from.add(S::LANES))] }
    }
}

impl Element for bf16 {
    #[inline(always)]
    fn narrow(value: f32) -> Self {
        Self::from_f32(value)
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        self.to_f32()
    }

    /// The first vector's columns take the even places, the second's the odd ones.
    #[inline(always)]
    fn slot(column: usize, width: usize) -> usize {
        let lanes = width / 2;
        2 * (column % lanes) + column / lanes
    }

    #[inline(always)]
    unsafe fn load_row<S: Simd>(from: *const Self) -> [S::Vector; 2] {
        // SAFETY: a panel row is two vectors.
        unsafe { S::load_bf16_pairs(from) }
    }
}

/// Computes `out[row][column] = Σ left[row][k] * panel[k][column]` over `k` below `depth`.
pub struct Tile<E> {
    pub depth: usize,
    pub left: *const f32,
    pub left_row_stride: usize,
    pub left_depth_stride: usize,
    pub panel: *const E,
    pub panel_stride: usize,
    /// The distance from one panel to the next, where there are several, in elements.
    pub panel_gap: usize,
    /// The distance from one panel's columns of `out` to the next panel's.
    pub out_gap: usize,
    pub out: *mut f32,
    pub out_stride: usize,
    /// Whether to add to `out` instead of overwriting it.
    pub accumulate: bool,
}

impl<E: Element> Tile<E> {
    /// # Safety
    /// The CPU must have `S`, the pointers must be valid for the extents that the fields describe, and no
    /// other thread may touch that part of `out`.
    #[inline(always)]
    pub unsafe fn run<S: Simd, const ROWS: usize, const PANELS: usize>(&self, ahead: &mut Prefetch) {
        let mut left = self.left;
        let mut weights = self.panel;
        let Self { panel_gap, out_gap, .. } = *self;
        // SAFETY: the caller upholds this method's conditions, and every access is below `ROWS`, `PANELS` and `depth`.
        unsafe {
            let mut sums = [[[S::splat(0.0); 2]; PANELS]; ROWS];
            macro_rules! step {
                () => {
                    for panel in 0..PANELS {
                        let columns = E::load_row::<S>(weights.add(panel * panel_gap));
                        for (row, sums) in sums.iter_mut().enumerate() {
                            let value = S::splat(*left.add(row * self.left_row_stride));
                            let [first, second] = sums[panel];
                            sums[panel] = [S::mul_add(value, columns[0], first), S::mul_add(value, columns[1], second)];
                        }
                    }
                    left = left.wrapping_add(self.left_depth_stride);
                    weights = weights.wrapping_add(self.panel_stride);
                };
            }
            for _ in 0..self.depth / 4 {
                step!();
                step!();
                step!();
                step!();
                ahead.advance(4 * PANELS * 2 * S::LANES * size_of::<E>());
            }
            for _ in 0..self.depth % 4 {
                step!();
            }
            for (row, sums) in sums.iter().enumerate() {
                for (index, sum) in sums.as_flattened().iter().enumerate() {
                    let out = self.out.add(row * self.out_stride + index / 2 * out_gap + index % 2 * S::LANES);
                    S::store(out, if self.accumulate { S::add(S::load(out), *sum) } else { *sum });
                }
            }
        }
    }
}

/// Evaluates `$body` with `$rows`, which is within `1..=S::ROWS`, as the constant `$name`.
macro_rules! by_rows {
    ($rows:expr, $simd:ty, $name:ident => $body:expr) => {
        by_rows!(@ [1 2 3 4 5 6 7 8 9 10 11 12] $rows, $simd, $name => $body)
    };
    (@ [$($count:literal)*] $rows:expr, $simd:ty, $name:ident => $body:expr) => {
        match $rows {
            $($count if const { $count <= <$simd>::ROWS } => {
                const $name: usize = $count;
                $body
            })*
            _ => unreachable!("a tile has 1 to {} rows", <$simd>::ROWS),
        }
    };
}
pub(super) use by_rows;

/// Cuts `0..total` into `parts` ranges whose lengths differ by at most one, and returns the `index`th.
pub fn even_part(total: usize, parts: usize, index: usize) -> std::ops::Range<usize> {
    index * total / parts..(index + 1) * total / parts
}

/// An output buffer whose disjoint parts several threads write.
pub struct SharedOut<T>(pub *mut T);

impl<T> SharedOut<T> {
    #[inline(always)]
    pub fn at(self, index: usize) -> *mut T {
        self.0.wrapping_add(index)
    }
}

impl<T> Clone for SharedOut<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for SharedOut<T> {}

// SAFETY: every kernel gives each output element to exactly one task.
unsafe impl<T: Send> Send for SharedOut<T> {}
// SAFETY: every kernel gives each output element to exactly one task.
unsafe impl<T: Send> Sync for SharedOut<T> {}
