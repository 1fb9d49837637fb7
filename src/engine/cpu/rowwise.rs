//! Operations on one token's activations at a time: the norm and the gated activation.

use rayon::prelude::*;

use super::simd::{Isa, Kernel, Simd};
use crate::engine::config::Activation;
use crate::engine::math;

/// Fewer elements than this are not worth handing to another thread.
const TASK_ELEMENTS: usize = 16_384;

trait RowOp: Sync {
    fn apply(&self, row: &[f32], out: &mut [f32]);
}

struct OnRow<'a, Op>(&'a Op, &'a [f32], &'a mut [f32]);

impl<Op: RowOp> Kernel for OnRow<'_, Op> {
    /// Plain loops, which the compiler vectorises for the instruction set.
    #[inline(always)]
    unsafe fn run<S: Simd>(self) {
        self.0.apply(self.1, self.2);
    }
}

fn map_rows(isa: Isa, op: &impl RowOp, x: &[f32], width: usize, out_width: usize) -> Vec<f32> {
    let mut result = vec![0.0; x.len() / width * out_width];
    x.par_chunks(width)
        .zip(result.par_chunks_mut(out_width))
        .with_min_len(TASK_ELEMENTS.div_ceil(width))
        .for_each(|(row, out)| isa.run(OnRow(op, row, out)));
    result
}

pub fn rms_norm(isa: Isa, x: &[f32], weight: &[f32], epsilon: f32) -> Vec<f32> {
    struct Norm<'a>(&'a [f32], f32);
    impl RowOp for Norm<'_> {
        #[inline(always)]
        fn apply(&self, row: &[f32], out: &mut [f32]) {
            let Self(weight, epsilon) = *self;
            let scale = 1.0 / (math::sum_of(row, |x| x * x) / row.len() as f32 + epsilon).sqrt();
            for ((out, x), weight) in out.iter_mut().zip(row).zip(weight) {
                *out = x * scale * weight;
            }
        }
    }
    map_rows(isa, &Norm(weight, epsilon), x, weight.len(), weight.len())
}

/// Each row of `width` is a gate half and then an up half; the result is `activation(gate) * up`.
pub fn gate(isa: Isa, x: &[f32], width: usize, activation: Activation) -> Vec<f32> {
    struct Gate(f32, f32);
    impl RowOp for Gate {
        #[inline(always)]
        fn apply(&self, row: &[f32], out: &mut [f32]) {
            let (gates, ups) = row.split_at(out.len());
            for ((out, gate), up) in out.iter_mut().zip(gates).zip(ups) {
                *out = gate / (1.0 + math::exp(-gate * (self.0 + self.1 * gate * gate))) * up;
            }
        }
    }
    let (a, b) = activation.coefficients();
    map_rows(isa, &Gate(a, b), x, width, width / 2)
}
