//! The one decoder: a transformer over packed tokens and a paged KV cache, on any backend.

use candle_core::{DType, Tensor};

use super::backend::Backend;
use super::batch::Batch;
use super::config::Config;
use super::layout::{LayerLayout, Layout, Part};
use crate::error::Result;
use crate::models::Weights;

/// One row for each of [`Batch::outputs`].
#[derive(Default)]
pub struct Outputs {
    /// `[outputs, hidden]`, after the final norm.
    pub states: Vec<f32>,
    /// `[outputs, vocab]`
    pub logits: Vec<f32>,
}

struct Layer<B: Backend> {
    attention_norm: Tensor,
    qkv: B::Matrix,
    attention_out: B::Matrix,
    mlp_norm: Tensor,
    gate_up: B::Matrix,
    down: B::Matrix,
    kv: B::KvLayer,
}

pub struct Decoder<B: Backend> {
    backend: B,
    config: Config,
    embedding: B::Matrix,
    layers: Vec<Layer<B>>,
    final_norm: Tensor,
    /// Absent when the embedding serves as the head too.
    head: Option<B::Matrix>,
}

impl<B: Backend> Decoder<B> {
    pub fn load(backend: B, config: Config, weights: &Weights, pages: usize) -> Result<Self> {
        let get = |part: &Part| weights.get(&part.name, &part.shape);
        let norm = |part: Part| backend.tensor(&get(&part)?);
        let matrix = |parts: &[Part]| backend.matrix(&parts.iter().map(get).collect::<Result<Vec<_>>>()?);
        let layer = |parts: LayerLayout| {
            Ok(Layer {
                attention_norm: norm(parts.attention_norm)?,
                qkv: matrix(&parts.qkv)?,
                attention_out: matrix(&[parts.attention_out])?,
                mlp_norm: norm(parts.mlp_norm)?,
                gate_up: matrix(&parts.gate_up)?,
                down: matrix(&[parts.down])?,
                kv: backend.kv_layer(config.heads, pages)?,
            })
        };
        let layout = Layout(&config);
        let layers = layout.layers().map(layer).collect::<Result<_>>()?;
        Ok(Self {
            embedding: matrix(&[layout.embedding()])?,
            layers,
            final_norm: norm(layout.final_norm())?,
            head: layout.head().map(|head| matrix(&[head])).transpose()?,
            backend,
            config,
        })
    }

    pub fn forward(&mut self, batch: &Batch) -> Result<Outputs> {
        let Self { backend, config, .. } = self;
        let rotation = config.rope.at(batch.positions());
        let mut x = backend.rows(&self.embedding, &batch.tokens)?;
        for (index, layer) in self.layers.iter_mut().enumerate() {
            let normed = backend.rms_norm(&x, &layer.attention_norm, config.norm_epsilon)?;
            let qkv = backend.linear(&normed, &layer.qkv)?;
            let mut mixed = backend.attend(&qkv, &rotation, &mut layer.kv, batch)?;
            if index + 1 == config.layers {
                // Every key and value is stored now; only the wanted rows need to go on.
                if batch.outputs.is_empty() {
                    return Ok(Outputs::default());
                }
                let wanted = Tensor::new(batch.outputs.as_slice(), x.device())?;
                (x, mixed) = (x.index_select(&wanted, 0)?, mixed.contiguous()?.index_select(&wanted, 0)?);
            }
            x = (x + backend.linear(&mixed, &layer.attention_out)?)?;

            let normed = backend.rms_norm(&x, &layer.mlp_norm, config.norm_epsilon)?;
            let gated = backend.silu_gate(&backend.linear(&normed, &layer.gate_up)?)?;
            x = (x + backend.linear(&gated, &layer.down)?)?;
        }
        let states = backend.rms_norm(&x, &self.final_norm, config.norm_epsilon)?;
        let logits = backend.linear(&states, self.head.as_ref().unwrap_or(&self.embedding))?;
        let to_host = |tensor: Tensor| tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1();
        Ok(Outputs { states: to_host(states)?, logits: to_host(logits)? })
    }
}
