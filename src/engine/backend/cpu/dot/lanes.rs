//! The register tile for integer instructions that keep one column's sum in each lane of a vector.

use std::hint::black_box;
use std::marker::PhantomData;

use super::super::pass::{Pass, by_shape};
use super::super::simd::Simd;
use super::kernel::{Line, store};

/// The bytes of a row, and of a column, that one lane multiplies at a time.
pub const RUN_BYTES: usize = 4;

type Sums<D> = <<D as LaneDot>::Simd as Simd>::Sums;

/// # Safety
/// Every method needs the CPU to have the instructions, and its pointer to be valid for what it loads.
pub trait LaneDot {
    type Simd: Simd;
    type Number;
    type Operand: Copy;
    const HAS_UNSIGNED_WEIGHTS: bool = false;

    /// Loads one run of weights into each lane.
    unsafe fn load(from: *const u8) -> Self::Operand;
    /// Puts one run of activations in every lane.
    unsafe fn splat(from: *const u8) -> Self::Operand;
    unsafe fn dot_add(inputs: Self::Operand, weights: Self::Operand, sums: Sums<Self>) -> Sums<Self>;
}

/// Multiplies 16-bit integers, which every set can.
pub struct Words<S>(PhantomData<S>);

impl<S: Simd> LaneDot for Words<S> {
    type Simd = S;
    type Number = i16;
    type Operand = S::Pairs;

    instructions! {
        load(from: *const u8) -> S::Pairs = S::load_pairs(from.cast());
        splat(from: *const u8) -> S::Pairs = S::splat_pair(from.cast());
        dot_add(inputs: S::Pairs, weights: S::Pairs, sums: S::Sums) -> S::Sums = S::dot_add(inputs, weights, sums);
    }
}

/// # Safety
/// The CPU must have the instructions of `D`, and the pass must be valid.
#[inline(always)]
pub unsafe fn multiply<D: LaneDot>(pass: &mut Pass<Line<D::Number>>) {
    // SAFETY: the caller upholds the same conditions, and the constants are the pass's shape.
    unsafe { by_shape!(pass, D::Simd::ROWS, ROWS, PANELS => tile::<D, ROWS, PANELS>(pass)) }
}

#[inline(always)]
unsafe fn tile<D: LaneDot, const ROWS: usize, const PANELS: usize>(shared: &mut Pass<Line<D::Number>>) {
    // The compiler keeps a copy's fields in registers, as it knows that no store to the outputs changes them.
    let pass = &Pass { ..*shared };
    let vector_bytes = D::Simd::LANES * RUN_BYTES;
    let mut prefetch = pass.prefetch.for_panels(PANELS);
    let mut inputs = pass.lines.as_ptr().cast::<u8>();
    let mut weights = pass.panel;
    // SAFETY: the caller vouches for the instructions and the pass. Lines and panels are both padded to the depth that
    // is read.
    unsafe {
        let mut sums = [[[D::Simd::splat_sum(0); 2]; PANELS]; ROWS];
        if D::HAS_UNSIGNED_WEIGHTS {
            for (sums, line) in sums.iter_mut().zip(&pass.lines[..ROWS]) {
                *sums = [[D::Simd::splat_sum(line.correction); 2]; PANELS];
            }
        }
        macro_rules! step {
            () => {
                for panel in 0..PANELS {
                    let from = weights.add(panel * pass.panel_gap);
                    let columns = [D::load(from), D::load(from.add(vector_bytes))];
                    for (row, sums) in sums.iter_mut().enumerate() {
                        let run = D::splat(inputs.add(row * size_of::<Line<D::Number>>()));
                        let [first, second] = sums[panel];
                        sums[panel] = [D::dot_add(run, columns[0], first), D::dot_add(run, columns[1], second)];
                    }
                }
                inputs = inputs.add(RUN_BYTES);
                weights = weights.add(2 * vector_bytes);
            };
        }
        for _ in 0..Line::<D::Number>::weight_bytes(pass.depth) / (4 * RUN_BYTES) {
            step!();
            step!();
            step!();
            step!();
            prefetch.advance(4 * PANELS * 2 * vector_bytes);
        }
        prefetch.advance(PANELS * 2 * D::Simd::LANES * size_of::<f32>());
        // The compiler would not unroll a loop over this many rows, and would then keep all the sums in memory.
        macro_rules! store_rows {
            ($($row:literal)*) => {$(
                if let Some(sums) = sums.get($row) {
                    for (panel, [first, second]) in sums.iter().enumerate() {
                        store::<D::Simd, _>(pass, $row, panel, [D::Simd::to_float(*first), D::Simd::to_float(*second)]);
                    }
                }
            )*};
        }
        store_rows!(0 1 2 3 4 5 6 7 8 9 10 11);
    }
    shared.prefetch = prefetch;
}

/// # Safety
/// The CPU must have the instructions of `D`.
#[inline(always)]
pub unsafe fn repeat<D: LaneDot>(steps: usize) -> usize {
    // SAFETY: the caller vouches for the instructions, and one run is loaded from an integer of its size.
    unsafe {
        // There are as many independent sums as in the largest tile.
        let mut sums = [[D::Simd::splat_sum(0); 2]; 12];
        for (row, sums) in (0..).zip(&mut sums) {
            *sums = [D::Simd::splat_sum(row), D::Simd::splat_sum(!row)];
        }
        for _ in 0..steps {
            // The run is loaded anew each time, or the compiler could multiply just once.
            let run = D::splat(std::ptr::from_ref(black_box(&0_u32)).cast());
            for [first, second] in &mut sums[..D::Simd::ROWS] {
                *first = D::dot_add(run, run, *first);
                *second = D::dot_add(run, run, *second);
            }
        }
        for [first, second] in &sums[..D::Simd::ROWS] {
            black_box([*first, *second]);
        }
    }
    steps * D::Simd::ROWS * 2 * D::Simd::LANES * RUN_BYTES / size_of::<D::Number>()
}
