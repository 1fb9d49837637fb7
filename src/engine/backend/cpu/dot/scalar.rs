//! The dot products in plain Rust, for a CPU that has none of the other sets.

use std::array::from_fn;

use super::super::pass::Pass;
use super::super::simd::{Scalar, Simd};
use super::kernel::{DotKernel, Line};
use super::lanes::{LaneDot, RUN_BYTES, Words};

pub static INT16: DotKernel<i16> = lane_kernel!(Words<Scalar>);
pub static INT8: DotKernel<i8> = lane_kernel!(Bytes);

type Runs = [[i8; RUN_BYTES]; Scalar::LANES];
type Sums = [i32; Scalar::LANES];

struct Bytes;

impl LaneDot for Bytes {
    type Simd = Scalar;
    type Number = i8;
    type Operand = Runs;

    instructions! {
        load(from: *const u8) -> Runs = from.cast::<Runs>().read();
        splat(from: *const u8) -> Runs = [from.cast::<[i8; RUN_BYTES]>().read(); Scalar::LANES];
        dot_add(inputs: Runs, weights: Runs, sums: Sums) -> Sums = dot_add(&inputs, &weights, &sums);
    }
}

/// This is not inlined, because it would take long to compile into every tile.
#[inline(never)]
fn dot_add(inputs: &Runs, weights: &Runs, sums: &Sums) -> Sums {
    let product = |(a, b): (i8, i8)| i32::from(a) * i32::from(b);
    from_fn(|lane| sums[lane] + inputs[lane].into_iter().zip(weights[lane]).map(product).sum::<i32>())
}
