//! The operations that the decoder is written in. A backend owns the layout of weights and of KV
//! pages; activations pass between operations as `[tokens, width]` candle tensors.

use candle_core::{DType, Device, Tensor};

use super::batch::Batch;
use super::config::Heads;
use super::rope::Rotation;
use crate::error::{Error, Result};
use crate::models::{Weight, Weights};

pub trait Backend {
    type Matrix;
    type KvLayer;

    /// Where activations live, and their number format.
    fn placement(&self) -> (&Device, DType);

    /// Memory that the weights take once loaded.
    fn weight_bytes(&self, weights: &Weights) -> u64;

    /// Memory that one page takes in one layer.
    fn page_bytes(&self, heads: Heads) -> usize;

    /// Stacks `[outputs, inputs]` weights, so projections of one input are one product.
    fn matrix(&self, parts: &[Weight]) -> Result<Self::Matrix>;

    fn kv_layer(&self, heads: Heads, pages: usize) -> Result<Self::KvLayer>;

    /// The embedding lookup.
    fn rows(&self, matrix: &Self::Matrix, ids: &[u32]) -> Result<Tensor>;

    fn linear(&self, x: &Tensor, matrix: &Self::Matrix) -> Result<Tensor>;

    fn rms_norm(&self, x: &Tensor, weight: &Tensor, epsilon: f32) -> Result<Tensor>;

    /// `silu(first half) * second half` of each row.
    fn silu_gate(&self, x: &Tensor) -> Result<Tensor>;

    /// Rotates queries and keys, updates the pages as [`Batch`] describes, and attends causally.
    fn attend(&self, qkv: &Tensor, rotation: &Rotation, kv: &mut Self::KvLayer, batch: &Batch) -> Result<Tensor>;

    /// A weight as a plain tensor, placed like the activations.
    fn tensor(&self, weight: &Weight) -> Result<Tensor> {
        let (device, dtype) = self.placement();
        Ok(Tensor::from_raw_buffer(&weight.bytes, weight.dtype, &weight.shape, device)?.to_dtype(dtype)?)
    }
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::failure(format!("the forward pass failed: {error}"))
    }
}
