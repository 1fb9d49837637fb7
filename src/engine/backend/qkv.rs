//! What some architectures do to queries, keys and values between their projection and their rotation.

use candle_core::Tensor;

use super::Backend;
use crate::engine::model::config::Heads;
use crate::engine::model::layout::QkNorms;
use crate::error::Result;

pub struct BiasAndNorms {
    pub heads: Heads,
    pub bias: Option<Tensor>,
    /// The length of a norm's weight says whether the norm spans one head or all of them.
    pub norms: Option<QkNorms<Tensor>>,
    pub epsilon: f32,
}

impl BiasAndNorms {
    /// `qkv` has each token's queries, keys and values side by side, and so has the result.
    pub fn apply<B: Backend + ?Sized>(&self, backend: &B, qkv: &Tensor) -> Result<Tensor> {
        let qkv = match &self.bias {
            Some(bias) => qkv.broadcast_add(bias)?,
            None => qkv.clone(),
        };
        let Some(QkNorms { query: query_norm, key: key_norm }) = &self.norms else { return Ok(qkv) };
        let query_width = self.heads.query * self.heads.dim;
        let kv_width = self.heads.kv * self.heads.dim;
        let normed = |start, width, weight: &Tensor| -> Result<_> {
            let rows = qkv.narrow(1, start, width)?.contiguous()?.reshape(((), weight.elem_count()))?;
            Ok(backend.rms_norm(&rows, weight, self.epsilon)?.reshape(((), width))?)
        };
        let values = qkv.narrow(1, query_width + kv_width, kv_width)?.contiguous()?;
        Ok(Tensor::cat(&[normed(0, query_width, query_norm)?, normed(query_width, kv_width, key_norm)?, values], 1)?)
    }
}
