//! A fixed rotation of a block of inputs: pseudo-random signs, and then a Hadamard transform, as in QuaRot (Ashkboos et
//! al., 2024).
//!
//! Rotating both activations and weights keeps their dot product. It spreads an outlier over the whole block, so one
//! scale serves all its values. The signs keep a pattern, such as a common mean, from gathering in one value.

use super::super::dot::DEPTH_MULTIPLE;
use super::super::pass::BLOCK;

static SIGNS: [f32; BLOCK] = {
    let mut signs = [1.0; BLOCK];
    let mut state: u64 = 1;
    let mut index = 0;
    while index < BLOCK {
        // This is Knuth's linear congruential generator, whose top bit is the most random.
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        signs[index] = if state >> 63 == 0 { 1.0 } else { -1.0 };
        index += 1;
    }
    signs
};

/// Rotates at most a block of values, which are first padded with zeros to a multiple of [`DEPTH_MULTIPLE`].
#[inline(always)]
pub fn rotate(values: &[f32]) -> [f32; BLOCK] {
    let mut block = [0.0; BLOCK];
    for ((signed, value), sign) in block.iter_mut().zip(values).zip(&SIGNS) {
        *signed = value * sign;
    }
    transform_block(&mut block, values.len());
    block
}

/// Undoes [`rotate`] for a block that had `len` values.
pub fn rotate_back(mut block: [f32; BLOCK], len: usize) -> [f32; BLOCK] {
    transform_block(&mut block, len);
    std::array::from_fn(|index| block[index] * SIGNS[index])
}

/// A transform's size is a power of two, so a block that is not whole has several small ones.
#[inline(always)]
fn transform_block(block: &mut [f32; BLOCK], len: usize) {
    let parts = len.div_ceil(DEPTH_MULTIPLE);
    if parts * DEPTH_MULTIPLE == BLOCK {
        return transform(block);
    }
    for part in &mut block.as_chunks_mut::<DEPTH_MULTIPLE>().0[..parts] {
        transform(part);
    }
}

/// The orthonormal Walsh-Hadamard transform, which is its own inverse. `LEN` is 64 or 256.
#[inline(always)]
fn transform<const LEN: usize>(values: &mut [f32; LEN]) {
    butterflies::<1>(values, 1.0);
    butterflies::<4>(values, 1.0);
    butterflies::<16>(values, 1.0 / LEN.isqrt() as f32);
    butterflies::<64>(values, 1.0);
}

/// Transforms each four values that lie `GAP` apart, and multiplies them by `factor`. It does nothing to fewer than
/// `4 * GAP` values.
#[inline(always)]
fn butterflies<const GAP: usize>(values: &mut [f32], factor: f32) {
    for [first, second, third, fourth] in values.as_chunks_mut::<GAP>().0.as_chunks_mut().0 {
        if GAP > 1 {
            // This has the compiler vectorise the inner loop. For AVX-512 it would take the outer one, with slow gathers.
            std::hint::black_box(());
        }
        for at in 0..GAP {
            let sums = [first[at] + second[at], third[at] + fourth[at]];
            let differences = [first[at] - second[at], third[at] - fourth[at]];
            first[at] = (sums[0] + sums[1]) * factor;
            second[at] = (differences[0] + differences[1]) * factor;
            third[at] = (sums[0] - sums[1]) * factor;
            fourth[at] = (differences[0] - differences[1]) * factor;
        }
    }
}
