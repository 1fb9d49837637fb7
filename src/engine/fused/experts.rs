//! One projection of all a layer's experts in one launch.

use candle_core::{DType, Tensor};

use super::WARP;
use super::launch::{Launcher, unwritten, upload};
use crate::engine::portable::Matrix;
use crate::error::Result;

/// The kernel's tile.
const ROWS: usize = 64;
const COLUMNS: usize = 128;
const DEPTH: usize = 64;

/// Absent for matrices that are quantised, or no whole number of tiles.
pub fn product(launcher: &dyn Launcher, x: &Tensor, groups: &[(&Matrix, usize)]) -> Result<Option<Tensor>> {
    let (mut records, mut start, mut outputs) = (Vec::new(), 0, 0);
    for (matrix, rows) in groups {
        let Matrix::Dense(matrix) = matrix else { return Ok(None) };
        let address = launcher.address(matrix)?;
        for first in (0..*rows).step_by(ROWS) {
            records.push([
                address as u32,
                (address >> 32) as u32,
                (start + first) as u32,
                ROWS.min(rows - first) as u32,
            ]);
        }
        (start, outputs) = (start + rows, matrix.dim(0)?);
    }
    let (rows, inputs) = x.dims2()?;
    if !outputs.is_multiple_of(COLUMNS) || !inputs.is_multiple_of(DEPTH) {
        return Ok(None);
    }
    let ([groups], out) =
        (upload([records.as_flattened()], x.device())?, unwritten((rows, outputs), DType::BF16, x.device())?);
    let arguments = [(&groups).into(), x.into(), (&out).into(), inputs.into()];
    // SAFETY: the groups cover the rows of `x`, and a layer's experts all have the shape `[outputs, inputs]`.
    unsafe { launcher.run("grouped_product", [records.len(), outputs / COLUMNS], 4 * WARP, &arguments)? };
    Ok(Some(out))
}
