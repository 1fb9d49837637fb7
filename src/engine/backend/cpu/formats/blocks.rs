//! Matrices for the dot-product kernels. Each block of a row has one scale, in the weights and in the activations, so a
//! whole block is summed by those instructions alone. `numbers` says how a block is rounded.

use std::ops::Range;

use super::super::dot::{DotKernel, Line, UNSIGNED_OFFSET};
use super::super::isa::Isa;
use super::super::matmul::{Packed, PackedMatrix, WeightFormat};
use super::super::pass::{BLOCK, Pass};
use super::numbers::Number;
use crate::error::Result;

/// The memory that a weight takes in a whole block, with its share of the scale.
pub fn bytes_per_weight<T: Number>() -> f64 {
    Blocks::<T>::column_bytes(BLOCK) as f64 / BLOCK as f64
}

struct Blocks<T: 'static>(&'static DotKernel<T>);

impl<T> Blocks<T> {
    /// What is added to each byte of the weights as it is stored.
    fn offset(&self) -> u8 {
        if self.0.has_unsigned_weights { UNSIGNED_OFFSET } else { 0 }
    }
}

impl<T: Number> WeightFormat for Blocks<T> {
    type Line = Line<T>;

    #[inline(always)]
    fn line(values: &[f32]) -> Line<T> {
        T::round_activations(values)
    }

    fn column_bytes(depth: usize) -> usize {
        Line::<T>::weight_bytes(depth) + size_of::<f32>()
    }

    fn tile_rows(&self, _: Isa) -> usize {
        self.0.rows
    }

    fn extend_with_column(&self, panel: &[u8], width: usize, depth: usize, column: usize, to: &mut Vec<f32>) {
        let (weights, scales) = panel.split_at(width * Line::<T>::weight_bytes(depth));
        let scale = bytemuck::cast_slice::<u8, f32>(scales)[column];
        let stored = weights.chunks_exact(self.0.run_bytes).skip(column).step_by(width).flatten();
        let mut values = [T::zeroed(); BLOCK];
        for (byte, stored) in bytemuck::cast_slice_mut::<T, u8>(&mut values).iter_mut().zip(stored) {
            *byte = stored.wrapping_sub(self.offset());
        }
        to.extend(&T::restore(values.map(|value| value.into() * scale), depth)[..depth]);
    }

    unsafe fn multiply(&self, _: Isa, pass: &mut Pass<Line<T>>) {
        // SAFETY: the kernel is that of an available set, and the caller vouches for the pass.
        unsafe { (self.0.multiply)(pass) }
    }
}

/// Rounds and packs a matrix of `(outputs, inputs)` for one of the kernels of `isa`. `rows` gives the weights of some
/// outputs.
pub fn pack<T: Number>(
    isa: Isa,
    kernel: &'static DotKernel<T>,
    (outputs, inputs): (usize, usize),
    rows: impl Fn(Range<usize>) -> Result<Vec<f32>> + Sync,
) -> Result<Box<dyn PackedMatrix>> {
    let width = isa.tile_width;
    let format = Blocks(kernel);
    let offset = format.offset();
    let packed = Packed::new(isa, format, (outputs, inputs), |outputs, blocks| {
        let rows = rows(outputs)?;
        for (block, panel) in blocks.into_iter().enumerate() {
            let (weights, scales) = panel.split_at_mut(panel.len() - width * size_of::<f32>());
            for (column, row) in rows.chunks_exact(inputs).enumerate() {
                isa.vectorise(
                    #[inline(always)]
                    || {
                        let mut line = T::round_weights(&row[block * BLOCK..inputs.min((block + 1) * BLOCK)]);
                        let bytes = bytemuck::cast_slice_mut::<T, u8>(&mut line.values);
                        bytes.iter_mut().for_each(|byte| *byte = byte.wrapping_add(offset));
                        kernel.write_column(weights, width, column, bytes);
                        bytemuck::cast_slice_mut(scales)[column] = line.scale;
                    },
                );
            }
        }
        Ok(())
    })?;
    Ok(Box::new(packed))
}
