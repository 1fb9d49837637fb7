//! The register tile under both matmul and attention: a few f32 rows times one narrow panel of
//! 16- or 32-bit values, widened as they are loaded.
//!
//! Each output is one chain of fused multiply-adds along the depth. No lane or row touches
//! another, which is why a row's result does not depend on what it is batched with.

use half::{bf16, f16};

use super::simd::Simd;

/// A number format that panels are stored in.
pub trait Element: bytemuck::Pod + Send + Sync {
    fn narrow(value: f32) -> Self;
    fn widen(self) -> f32;

    /// Where `column` lies in a panel row of `width` elements.
    #[inline(always)]
    fn slot(column: usize, _width: usize) -> usize {
        column
    }

    /// # Safety
    /// As for [`Simd`], with `from` valid for one panel row.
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
    fn narrow(value: f32) -> Self {
        Self::from_f32(value)
    }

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

/// `out[row][column] (+)= Σ left[row][k] * panel[k][column]` for `k` below `depth`.
pub struct Tile<E> {
    pub rows: usize,
    pub depth: usize,
    pub left: *const f32,
    pub layout: Left,
    pub panel: *const E,
    pub panel_stride: usize,
    pub out: *mut f32,
    pub out_stride: usize,
    /// Add to `out` instead of overwriting it.
    pub accumulate: bool,
    /// Memory that is needed next, and how many bytes of it to fetch per step of depth.
    pub prefetch: (*const u8, usize),
}

#[derive(Clone, Copy)]
pub enum Left {
    /// `[depth][rows]`: one sequential stream.
    Interleaved,
    /// `[rows][stride]`.
    RowMajor { stride: usize },
}

impl<E: Element> Tile<E> {
    /// # Safety
    /// The CPU must have `S`, `rows` must be within `1..=S::ROWS`, the pointers must be valid for the
    /// extents that the fields describe, and no other thread may touch that part of `out`.
    #[inline(always)]
    pub unsafe fn run<S: Simd>(&self) {
        macro_rules! by_rows {
            ($($rows:literal)*) => {
                match self.rows {
                    // SAFETY: the caller's conditions, passed on.
                    $($rows if $rows <= S::ROWS => unsafe { self.run_rows::<S, $rows>() },)*
                    _ => unreachable!("a tile has 1 to {} rows", S::ROWS),
                }
            };
        }
        by_rows!(1 2 3 4 5 6 7 8 9 10 11 12)
    }

    #[inline(always)]
    unsafe fn run_rows<S: Simd, const ROWS: usize>(&self) {
        let (row_stride, depth_stride) = match self.layout {
            Left::Interleaved => (1, ROWS),
            Left::RowMajor { stride } => (stride, 1),
        };
        let (mut left, mut panel, (mut ahead, ahead_stride)) = (self.left, self.panel, self.prefetch);
        // SAFETY: `run`'s conditions; every access is below `ROWS` and `depth`.
        unsafe {
            let mut sums = [[S::splat(0.0); 2]; ROWS];
            macro_rules! step {
                () => {
                    let columns = E::load_row::<S>(panel);
                    for (row, sum) in sums.iter_mut().enumerate() {
                        let value = S::splat(*left.add(row * row_stride));
                        *sum = [S::mul_add(value, columns[0], sum[0]), S::mul_add(value, columns[1], sum[1])];
                    }
                    left = left.wrapping_add(depth_stride);
                    panel = panel.wrapping_add(self.panel_stride);
                };
            }
            for _ in 0..self.depth / 2 {
                S::prefetch(ahead);
                // Two rows of a wide panel span two cache lines.
                if size_of::<E>() * S::LANES > 16 {
                    S::prefetch(ahead.wrapping_add(ahead_stride));
                }
                ahead = ahead.wrapping_add(2 * ahead_stride);
                step!();
                step!();
            }
            for _ in 0..self.depth % 2 {
                step!();
            }
            for (row, sum) in sums.iter().enumerate() {
                for (half, sum) in sum.iter().enumerate() {
                    let out = self.out.add(row * self.out_stride + half * S::LANES);
                    S::store(out, if self.accumulate { S::add(S::load(out), *sum) } else { *sum });
                }
            }
        }
    }
}

/// Cuts `0..total` into `parts` ranges whose lengths differ by at most one.
pub fn even_part(total: usize, parts: usize, index: usize) -> std::ops::Range<usize> {
    index * total / parts..(index + 1) * total / parts
}

/// An output buffer whose disjoint parts several threads write.
#[derive(Clone, Copy)]
pub struct SharedOut(pub *mut f32);

// SAFETY: every kernel gives each output element to exactly one task.
unsafe impl Send for SharedOut {}
// SAFETY: as for `Send`.
unsafe impl Sync for SharedOut {}
