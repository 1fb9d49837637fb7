//! Weights at 8 bits: each run of 32 in a row is whole multiples of one scale, as in GGUF's q8_0.
//! Coarser GGUF formats are held this way too, which adds little to their own error.

use rayon::prelude::*;

use super::matmul::{Packed, Stored};
use super::simd::Isa;
use crate::error::Result;
use crate::models::Weight;

/// Weights that share a scale.
pub const RUN: usize = 32;

/// Rows that are widened to f32 at a time.
const TASK_ROWS: usize = 64;

impl Stored for i8 {
    type Loaded = f32;

    fn value(self, scale: impl FnOnce() -> f32) -> f32 {
        f32::from(self) * scale()
    }

    /// Widens the panel once for all the tiles that pass over it.
    #[inline(always)]
    fn ready<'a>(
        panel: &'a [Self],
        width: usize,
        scales: impl Fn(usize) -> &'a [f32],
        scratch: &'a mut Vec<f32>,
    ) -> &'a [f32] {
        scratch.resize(panel.len(), 0.0);
        for (run, (to, from)) in scratch.chunks_exact_mut(RUN * width).zip(panel.chunks_exact(RUN * width)).enumerate()
        {
            let scales = &scales(run)[..width];
            for (to, from) in to.chunks_exact_mut(width).zip(from.chunks_exact(width)) {
                for column in 0..width {
                    to[column] = f32::from(from[column]) * scales[column];
                }
            }
        }
        scratch
    }
}

/// Rows must be whole runs.
pub fn pack(isa: Isa, parts: &[Weight]) -> Result<Packed<i8>> {
    let inputs = parts[0].shape[1];
    let spans = |part| (0..Weight::rows(part)).step_by(TASK_ROWS).map(move |first| (part, first));
    let quantise = |(part, first): (&Weight, usize)| -> Result<(Vec<i8>, Vec<f32>)> {
        let mut values = part.rows_to_f32(first..part.rows().min(first + TASK_ROWS))?;
        let scales = values.chunks_exact_mut(RUN).map(|run| {
            // A weight that is not a number must spoil the output here too, not turn into zero.
            let scale = run.iter().map(|weight| weight.abs()).max_by(f32::total_cmp).unwrap_or_default() / 127.0;
            run.iter_mut().for_each(|weight| *weight = (*weight / scale).round_ties_even());
            scale
        });
        let scales = scales.collect();
        Ok((values.into_iter().map(|value| value as i8).collect(), scales))
    };
    let done: Vec<_> =
        parts.iter().flat_map(spans).collect::<Vec<_>>().into_par_iter().map(quantise).collect::<Result<_>>()?;

    let rows: Vec<&[u8]> =
        done.iter().flat_map(|(values, _)| values.chunks(inputs)).map(bytemuck::cast_slice).collect();
    let mut packed = Packed::new(isa, &rows, |value: i8| value)?;
    let padded = rows.len().next_multiple_of(isa.tile_width);
    packed.scales = vec![0.0; inputs / RUN * padded];
    for (output, scales) in done.iter().flat_map(|(_, scales)| scales.chunks(inputs / RUN)).enumerate() {
        scales.iter().enumerate().for_each(|(run, scale)| packed.scales[run * padded + output] = *scale);
    }
    Ok(packed)
}
