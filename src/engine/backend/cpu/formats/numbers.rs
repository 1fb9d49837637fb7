//! Rounds a block of weights or activations to the numbers that dot-product instructions take.

use half::bf16;

use super::super::dot::{Line, UNSIGNED_OFFSET};
use super::super::pass::BLOCK;
use super::super::simd::math;
use super::hadamard;
use super::rounding::{round, scale_of};

/// The methods that round take at most a block of values, and must be `#[inline(always)]`.
pub trait Number: bytemuck::Pod + Into<f32> + Send + Sync {
    fn round_weights(values: &[f32]) -> Line<Self>;
    fn round_activations(values: &[f32]) -> Line<Self>;

    /// Gives back a block of `len` weights from its scaled numbers.
    fn restore(scaled: [f32; BLOCK], _len: usize) -> [f32; BLOCK] {
        scaled
    }
}

#[inline(always)]
fn line_of<T: Number>(values: &[f32], scale: f32, narrow: impl Fn(f32) -> T) -> Line<T> {
    let mut line = Line { values: [T::zeroed(); BLOCK], scale, correction: 0 };
    let inverse = 1.0 / scale;
    for (number, value) in line.values.iter_mut().zip(values) {
        *number = narrow(value * inverse);
    }
    line
}

impl Number for bf16 {
    #[inline(always)]
    fn round_weights(values: &[f32]) -> Line<Self> {
        line_of(values, 1.0, Self::from_f32)
    }

    #[inline(always)]
    fn round_activations(values: &[f32]) -> Line<Self> {
        Self::round_weights(values)
    }
}

/// The largest Euclidean norms of a block's 16-bit integers. Rounding adds at most 8 to each. A dot product is at most
/// the product of the norms, so every sum fits 32 bits.
const MAX_ACTIVATION_NORM: f32 = 32_750.0;
const MAX_WEIGHT_NORM: f32 = 65_500.0;

/// The Euclidean norm. The addend covers values whose squares are too small for an f32.
#[inline(always)]
fn norm(values: &[f32]) -> f32 {
    math::sum_of(values, |value| value * value).sqrt() + 1e-16
}

/// The rounding error is about 0.014% of a block's root mean square, which is a tenth of bf16's.
impl Number for i16 {
    /// The scale is a power of two, so a bf16 weight stays exact unless it is far smaller than the others of its block.
    #[inline(always)]
    fn round_weights(values: &[f32]) -> Line<Self> {
        const FRACTION_BITS: u32 = (1 << 23) - 1;
        let min_scale = math::larger(norm(values) / MAX_WEIGHT_NORM, scale_of(values, Self::MAX));
        let power_of_two = f32::from_bits(min_scale.to_bits().wrapping_add(FRACTION_BITS) & !FRACTION_BITS);
        line_of(values, if min_scale.is_finite() { power_of_two } else { min_scale }, round)
    }

    #[inline(always)]
    fn round_activations(values: &[f32]) -> Line<Self> {
        line_of(values, norm(values) / MAX_ACTIVATION_NORM, round)
    }
}

/// Weights and activations are both rotated first, so that an outlier does not set the scale for its block.
impl Number for i8 {
    #[inline(always)]
    fn round_weights(values: &[f32]) -> Line<Self> {
        let rotated = hadamard::rotate(values);
        line_of(&rotated, scale_of(&rotated, Self::MAX.into()), |value| round(value) as Self)
    }

    /// The sum of each pair is kept within ±128 too. Its products with two unsigned weights then fit 16 bits, which x86
    /// needs without VNNI.
    #[inline(always)]
    fn round_activations(values: &[f32]) -> Line<Self> {
        let rotated = hadamard::rotate(values);
        let mut pair_bounds = [0.0; BLOCK / 2];
        for (bound, [first, second]) in pair_bounds.iter_mut().zip(rotated.as_chunks().0) {
            *bound = math::larger((first + second).abs(), math::larger(first.abs(), second.abs()));
        }
        let mut line = line_of(&rotated, scale_of(&pair_bounds, Self::MAX.into()), |value| round(value) as Self);
        line.correction =
            -line.values.iter().fold(0, |sum, value| sum + i32::from(*value)) * i32::from(UNSIGNED_OFFSET);
        line
    }

    fn restore(scaled: [f32; BLOCK], len: usize) -> [f32; BLOCK] {
        hadamard::rotate_back(scaled, len)
    }
}
