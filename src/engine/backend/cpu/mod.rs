//! The tuned CPU backend: our own kernels behind candle tensors. Activations are f32, weights stay
//! in their stored format, and a row's bits do not depend on its batch or on the thread count.
//!
//! Start with `tile`, the inner loop of both `matmul` and `attention`. To add an instruction set, implement the trait
//! in `simd`. To add a weight format, implement `WeightFormat` as `dense` and `quantised` do.

mod attention;
mod buffer;
mod dense;
mod matmul;
mod pages;
mod peaks;
mod prefetch;
mod quantised;
mod rowwise;
mod simd;
#[cfg(test)]
mod tests;
mod thread_pool;
mod tile;

use candle_core::{DType, Device, Storage, Tensor};
use half::{bf16, f16};

use self::matmul::Packed;
use self::pages::Pages;
pub use self::peaks::Peaks;
use self::quantised::Q8;
pub use self::simd::{Isa, math};
use self::tile::Element;
use super::qkv::BiasAndNorms;
use super::{Backend, Precision};
use crate::engine::batch::Batch;
use crate::engine::metrics::{Phase, timed};
use crate::engine::model::config::{Activation, Config, Heads, Span};
use crate::engine::model::rope::Rotation;
use crate::error::{Error, Result};
use crate::models::{Format, Weight};

pub struct Cpu {
    pub isa: Isa,
    pub precision: Precision,
}

pub enum Matrix {
    Bf16(Packed<bf16>),
    F16(Packed<f16>),
    F32(Packed<f32>),
    Q8(Packed<Q8>),
}

macro_rules! with_packed {
    ($matrix:expr, $packed:ident => $body:expr) => {
        match $matrix {
            Matrix::Bf16($packed) => $body,
            Matrix::F16($packed) => $body,
            Matrix::F32($packed) => $body,
            Matrix::Q8($packed) => $body,
        }
    };
}

pub enum KvLayer {
    F16(Pages<f16>),
    F32(Pages<f32>),
}

impl Cpu {
    fn quantises(&self, stored: Format) -> bool {
        self.precision == Precision::Q8 || stored.block_size() > 1
    }
}

impl Backend for Cpu {
    type Matrix = Matrix;
    type KvLayer = KvLayer;
    type Step = Vec<Rotation>;

    fn placement(&self) -> (&Device, DType) {
        (&Device::Cpu, DType::F32)
    }

    fn with_threads_awake<T>(step: impl FnOnce() -> T) -> T {
        thread_pool::awake(step)
    }

    fn bytes_per_weight(&self, stored: Format) -> f64 {
        match self.precision {
            _ if self.quantises(stored) => quantised::GROUP_BYTES as f64 / quantised::GROUP_SIZE as f64,
            Precision::Bf16 => 2.0,
            _ => stored.type_size() as f64,
        }
    }

    fn page_bytes(&self, heads: Heads) -> usize {
        heads.kv * pages::page_len(heads) * if self.precision == Precision::F32 { 4 } else { 2 }
    }

    fn load_matrix(&self, parts: &[Weight]) -> Result<Matrix> {
        let format = parts[0].format;
        let inputs = parts[0].shape[1];
        if parts.iter().any(|part| self.quantises(part.format)) && inputs.is_multiple_of(quantised::GROUP_SIZE) {
            let shape = (parts.iter().map(Weight::rows).sum(), inputs);
            return quantised::pack(self.isa, shape, |rows| stacked_rows(parts, rows)).map(Matrix::Q8);
        }
        if parts.iter().any(|part| part.format != format) {
            return Err(Error::input("the projections of one layer are stored in different number formats"));
        }
        let row_bytes = inputs * format.type_size();
        let rows: Vec<_> = parts.iter().flat_map(|part| part.bytes.chunks_exact(row_bytes)).collect();
        // Widening is exact, so `Precision::F32` has no need to store wider weights.
        Ok(match (format, self.precision) {
            (Format::BF16, _) => Matrix::Bf16(dense::pack(self.isa, &rows, |w: bf16| w)?),
            (Format::F16, Precision::Bf16) => {
                Matrix::Bf16(dense::pack(self.isa, &rows, |w: f16| bf16::narrow(w.widen()))?)
            }
            (Format::F16, _) => Matrix::F16(dense::pack(self.isa, &rows, |w: f16| w)?),
            (_, Precision::Bf16) => Matrix::Bf16(dense::pack(self.isa, &rows, bf16::narrow)?),
            _ => Matrix::F32(dense::pack(self.isa, &rows, |w: f32| w)?),
        })
    }

    fn kv_layer(&self, heads: Heads, pages: usize) -> Result<KvLayer> {
        Ok(match self.precision {
            Precision::F32 => KvLayer::F32(Pages::new(heads, pages)?),
            _ => KvLayer::F16(Pages::new(heads, pages)?),
        })
    }

    fn prepare_step(&self, batch: &Batch, config: &Config) -> Result<Vec<Rotation>> {
        Ok(config.ropes.iter().map(|rope| rope.at(batch.positions())).collect())
    }

    fn lookup_rows(&self, matrix: &Matrix, ids: &[u32]) -> Result<Tensor> {
        let mut values = Vec::new();
        with_packed!(matrix, packed => {
            for id in ids {
                packed.extend_with_row(*id as usize, &mut values);
            }
            tensor(values, packed.inputs)
        })
    }

    fn linear(&self, x: &Tensor, matrix: &Matrix) -> Result<Tensor> {
        with_packed!(matrix, packed => {
            let product = with_values(x, |x| timed(Phase::Products, || packed.multiply(x)))?;
            tensor(product, packed.outputs)
        })
    }

    fn rms_norm(&self, x: &Tensor, weight: &Tensor, epsilon: f32) -> Result<Tensor> {
        let values =
            with_values(x, |x| with_values(weight, |weight| rowwise::rms_norm(self.isa, x, weight, epsilon)))??;
        tensor(values, weight.elem_count())
    }

    /// candle's own sum would wake a second pool of threads, which then spin against ours.
    fn add_norm(&self, x: &Tensor, delta: &Tensor, weight: &Tensor, epsilon: f32) -> Result<(Tensor, Tensor)> {
        let sum =
            with_values(x, |x| with_values(delta, |delta| rowwise::add(self.isa, x, delta, weight.elem_count())))??;
        let sum = tensor(sum, weight.elem_count())?;
        self.rms_norm(&sum, weight, epsilon).map(|normed| (sum, normed))
    }

    fn gate(&self, x: &Tensor, activation: Activation) -> Result<Tensor> {
        let width = x.dim(1)?;
        tensor(with_values(x, |x| rowwise::gate(self.isa, x, width, activation))?, width / 2)
    }

    fn attend(
        &self,
        qkv: &Tensor,
        bias_and_norms: &BiasAndNorms,
        span: Span,
        kv: &mut KvLayer,
        batch: &Batch,
        step: &Vec<Rotation>,
    ) -> Result<Tensor> {
        let values = with_values(&bias_and_norms.apply(self, qkv)?, |qkv| {
            timed(Phase::Attention, || match kv {
                KvLayer::F16(pages) => attention::attend(self.isa, pages, qkv, &step[span.rope], span.window, batch),
                KvLayer::F32(pages) => attention::attend(self.isa, pages, qkv, &step[span.rope], span.window, batch),
            })
        })?;
        let width = values.len() / batch.tokens.len();
        tensor(values, width)
    }
}

/// Reads some rows of the matrix that `parts` form when they are stacked.
fn stacked_rows(parts: &[Weight], rows: std::ops::Range<usize>) -> Result<Vec<f32>> {
    let mut pieces = Vec::new();
    let mut first = 0;
    for part in parts {
        let start = rows.start.saturating_sub(first).min(part.rows());
        let end = rows.end.saturating_sub(first).min(part.rows());
        if start < end {
            pieces.push(part.rows_to_f32(start..end)?);
        }
        first += part.rows();
    }
    Ok(if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat() })
}

/// Calls `with` on a contiguous f32 tensor's values, without copying them.
fn with_values<T>(tensor: &Tensor, with: impl FnOnce(&[f32]) -> T) -> Result<T> {
    let (storage, layout) = tensor.storage_and_layout();
    match (&*storage, layout.contiguous_offsets()) {
        (Storage::Cpu(storage), Some((start, end))) => Ok(with(&storage.as_slice::<f32>()?[start..end])),
        _ => Err(Error::failure("the CPU kernels need contiguous CPU tensors")),
    }
}

fn tensor(values: Vec<f32>, width: usize) -> Result<Tensor> {
    let rows = values.len() / width;
    Ok(Tensor::from_vec(values, (rows, width), &Device::Cpu)?)
}
