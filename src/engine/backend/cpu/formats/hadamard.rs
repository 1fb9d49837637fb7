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

/// The orthonormal Walsh-Hadamard transform, which is its own inverse. `LEN` is a power of four.
#[inline(always)]
fn transform<const LEN: usize>(values: &mut [f32; LEN]) {
    let mut between = [0.0; LEN];
    for _ in 0..LEN.ilog2() / 2 {
        butterflies(values, &mut between);
        butterflies(&between, values);
    }
    for value in values {
        *value /= LEN.isqrt() as f32;
    }
}

/// Writes the sums of neighbours, and then their differences. Every stage has this one shape, which vectorises.
#[inline(always)]
fn butterflies<const LEN: usize>(from: &[f32; LEN], to: &mut [f32; LEN]) {
    let (sums, differences) = to.split_at_mut(LEN / 2);
    for ((sum, difference), [first, second]) in sums.iter_mut().zip(differences).zip(from.as_chunks().0) {
        *sum = first + second;
        *difference = first - second;
    }
}
