//! Rounds floats to small integers, in ways that vectorise.

use super::super::simd::math::ROUNDING_OFFSET;

/// This is added to a magnitude, so that the inverse of its scale is finite.
const TINY: f32 = 1e-30;

/// The scale at which the largest magnitude becomes `max_integer`. It is NaN if a value is: a value that is not a number
/// must spoil the output, not turn into zero.
#[inline(always)]
pub fn scale_of(values: &[f32], max_integer: i16) -> f32 {
    let magnitude = f32::from_bits(values.iter().fold(0, |max, value| value.abs().to_bits().max(max)));
    (magnitude + TINY) / f32::from(max_integer)
}

/// The nearest integer, for values that fit. This vectorises, which a cast does not.
#[inline(always)]
pub fn round(value: f32) -> i16 {
    (value + ROUNDING_OFFSET).to_bits() as i16
}
