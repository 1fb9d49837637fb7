//! The backend in plain candle operations, for any candle device. It is also the independent twin
//! that the CPU kernels are tested against.

use candle_core::{D, DType, Device, Tensor};

use super::backend::Backend;
use super::batch::{Batch, Chunk, PAGE};
use super::config::Heads;
use super::rope::Rotation;
use crate::error::Result;
use crate::models::{Weight, Weights};

pub struct Portable {
    pub device: Device,
    pub dtype: DType,
}

/// Both are `[pages * PAGE, KV heads, dim]`.
pub struct KvLayer {
    keys: Tensor,
    values: Tensor,
    heads: Heads,
}

impl Backend for Portable {
    type Matrix = Tensor;
    type KvLayer = KvLayer;

    fn placement(&self) -> (&Device, DType) {
        (&self.device, self.dtype)
    }

    fn weight_bytes(&self, weights: &Weights) -> u64 {
        weights.size(1) * self.dtype.size_in_bytes() as u64
    }

    fn page_bytes(&self, heads: Heads) -> usize {
        2 * PAGE * heads.kv * heads.dim * self.dtype.size_in_bytes()
    }

    fn matrix(&self, parts: &[Weight]) -> Result<Tensor> {
        let parts = parts.iter().map(|part| self.tensor(part)).collect::<Result<Vec<_>>>()?;
        Ok(Tensor::cat(&parts, 0)?)
    }

    fn kv_layer(&self, heads: Heads, pages: usize) -> Result<KvLayer> {
        let pool = || Tensor::zeros((pages * PAGE, heads.kv, heads.dim), self.dtype, &self.device);
        Ok(KvLayer { keys: pool()?, values: pool()?, heads })
    }

    fn rows(&self, matrix: &Tensor, ids: &[u32]) -> Result<Tensor> {
        Ok(matrix.index_select(&Tensor::new(ids, &self.device)?, 0)?)
    }

    fn linear(&self, x: &Tensor, matrix: &Tensor) -> Result<Tensor> {
        Ok(x.matmul(&matrix.t()?)?)
    }

    fn rms_norm(&self, x: &Tensor, weight: &Tensor, epsilon: f32) -> Result<Tensor> {
        Ok(candle_nn::ops::rms_norm(x, weight, epsilon)?)
    }

    fn silu_gate(&self, x: &Tensor) -> Result<Tensor> {
        let halves = x.chunk(2, 1)?;
        Ok((halves[0].silu()? * &halves[1])?)
    }

    fn attend(&self, qkv: &Tensor, rotation: &Rotation, kv: &mut KvLayer, batch: &Batch) -> Result<Tensor> {
        let (heads, tokens) = (kv.heads, batch.tokens.len());
        let qkv = qkv.reshape((tokens, (), heads.dim))?;
        let angles =
            |values: &[f32]| Tensor::from_slice(values, (tokens, heads.dim / 2), &self.device)?.to_dtype(self.dtype);
        let unrotated = qkv.narrow(1, 0, heads.query + heads.kv)?.unsqueeze(0)?.contiguous()?;
        let rotated = candle_nn::rotary_emb::rope_thd(&unrotated, &angles(&rotation.cos)?, &angles(&rotation.sin)?)?
            .squeeze(0)?;

        let slots = batch.chunks.iter().flat_map(|chunk| slots(chunk).skip(chunk.start));
        let slots = Tensor::from_iter(slots, &self.device)?.reshape((tokens, 1, 1))?;
        let slots = slots.broadcast_as((tokens, heads.kv, heads.dim))?.contiguous()?;
        let keys = rotated.narrow(1, heads.query, heads.kv)?;
        let values = qkv.narrow(1, heads.query + heads.kv, heads.kv)?;
        for (pool, new) in [(&kv.keys, keys), (&kv.values, values)] {
            pool.scatter_set(&slots, &new.contiguous()?, 0)?;
            for copy in &batch.copies {
                let prefix = pool.narrow(0, copy.from * PAGE, copy.slots)?.force_contiguous()?;
                pool.slice_set(&prefix, 0, copy.to * PAGE)?;
            }
        }

        let queries = rotated.narrow(1, 0, heads.query)?;
        let mixed = batch.chunks.iter().map(|chunk| self.attend_chunk(&queries, kv, chunk));
        Ok(Tensor::cat(&mixed.collect::<candle_core::Result<Vec<_>>>()?, 0)?)
    }
}

impl Portable {
    fn attend_chunk(&self, queries: &Tensor, kv: &KvLayer, chunk: &Chunk) -> candle_core::Result<Tensor> {
        let (heads, len) = (kv.heads, chunk.rows.len());
        let visible = chunk.start + len;
        let slots = Tensor::from_iter(slots(chunk), &self.device)?;
        // [KV heads, visible, dim]
        let gather = |pool: &Tensor| pool.index_select(&slots, 0)?.transpose(0, 1)?.contiguous();
        // [KV heads, group * len, dim]
        let queries = queries.narrow(0, chunk.rows.start, len)?.transpose(0, 1)?.reshape((heads.kv, (), heads.dim))?;
        let scores = queries.contiguous()?.matmul(&gather(&kv.keys)?.t()?)?.to_dtype(DType::F32)?;
        let scores = (scores.reshape((heads.query, len, visible))? * f64::from(heads.scale))?;

        let hidden = |query| (0..visible).map(move |key| if key > query { f32::NEG_INFINITY } else { 0.0 });
        let mask = Tensor::from_iter((chunk.start..visible).flat_map(hidden), &self.device)?.reshape((len, visible))?;
        let weights = candle_nn::ops::softmax_last_dim(&scores.broadcast_add(&mask)?)?.to_dtype(self.dtype)?;
        let mixed = weights.reshape((heads.kv, (), visible))?.matmul(&gather(&kv.values)?)?;
        mixed.reshape((heads.query, len, heads.dim))?.transpose(0, 1)?.flatten_from(D::Minus2)
    }
}

/// Where each position, up to the chunk's last, lies in the pool.
fn slots(chunk: &Chunk) -> impl Iterator<Item = u32> {
    (0..chunk.start + chunk.rows.len()).map(|position| (chunk.pages[position / PAGE] * PAGE + position % PAGE) as u32)
}
