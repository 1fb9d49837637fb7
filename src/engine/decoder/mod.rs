//! The one decoder that serves every architecture: a transformer over packed tokens and a paged KV cache, on any
//! backend. [`Decoder::states`] is the forward pass.

pub mod mlp;

use candle_core::{DType, Tensor};

use self::mlp::{GatedMlp, Mlp};
use super::backend::experts::ExpertLayout;
use super::backend::output::{Output, OutputRequest};
use super::backend::qkv::BiasAndNorms;
use super::backend::{Backend, LoadWeight, with_autorelease_pool};
use super::batch::Batch;
use super::metrics::{Phase, timed};
use super::model::config::{Config, LayerConfig, Span};
use super::model::layout::{BlockNorms, LayerLayout, Layout, MlpLayout, QkNorms, TensorSpec};
use crate::error::Result;

struct Layer<B: Backend> {
    attention_norms: BlockNorms<Tensor>,
    attention: Attention<B>,
    mlp_norms: BlockNorms<Tensor>,
    mlp: Mlp<B>,
}

struct Attention<B: Backend> {
    qkv: B::Matrix,
    bias_and_norms: BiasAndNorms,
    span: Span,
    kv: B::KvLayer,
    out: B::Matrix,
}

pub struct Decoder<B: Backend> {
    backend: B,
    config: Config,
    embedding: B::Matrix,
    layers: Vec<Layer<B>>,
    final_norm: Tensor,
    /// This is `None` if the embedding serves as the head too.
    head: Option<B::Matrix>,
}

impl<B: Backend> Decoder<B> {
    /// Loads the tensors of `layout` through `get`, and allocates `pages` KV pages in each layer.
    pub fn load(backend: B, layout: &Layout, get: &LoadWeight, pages: usize) -> Result<Self> {
        let config = layout.config;
        let (device, dtype) = backend.placement();
        let vector = |parts: &[TensorSpec], offset: f32| -> Result<_> {
            let values = parts.iter().map(|part| get(part)?.to_f32()).collect::<Result<Vec<_>>>()?.concat();
            let vector = Tensor::from_iter(values.into_iter().map(|value| value + offset), device)?;
            backend.register_vector(&parts[0].name, vector.to_dtype(dtype)?)
        };
        let norm = |part: TensorSpec| vector(&[part], config.architecture.norms_add_one.into());
        let norms = |BlockNorms { before, after }: BlockNorms<TensorSpec>| -> Result<_> {
            Ok(BlockNorms { before: before.map(norm).transpose()?, after: after.map(norm).transpose()? })
        };
        let qk_norms = |QkNorms { query, key }: QkNorms<TensorSpec>| -> Result<_> {
            Ok(QkNorms { query: norm(query)?, key: norm(key)? })
        };
        let matrix = |parts: &[TensorSpec]| {
            backend.register_matrix(
                &parts[0].name,
                backend.load_matrix(&parts.iter().map(get).collect::<Result<Vec<_>>>()?)?,
            )
        };
        let gated = |MlpLayout { gate_up, down }: &MlpLayout, activation| -> Result<_> {
            Ok(GatedMlp { gate_up: matrix(gate_up)?, down: matrix(std::slice::from_ref(down))?, activation })
        };
        let mixture = |router, layout: ExpertLayout| -> Result<_> {
            if let Some(experts) = backend.fused_experts(&layout, get)? {
                return Ok(Mlp::Fused { router, experts });
            }
            let experts = layout.mlps.iter().map(|mlp| gated(mlp, layout.activation)).collect::<Result<_>>()?;
            Ok(Mlp::Routed { router, routing: layout.routing, experts })
        };
        let layer = |(parts, layer): (LayerLayout, &LayerConfig)| {
            let attention = Attention {
                qkv: matrix(&parts.qkv)?,
                bias_and_norms: BiasAndNorms {
                    heads: config.heads,
                    bias: (!parts.qkv_bias.is_empty()).then(|| vector(&parts.qkv_bias, 0.0)).transpose()?,
                    norms: parts.qk_norms.map(qk_norms).transpose()?,
                    epsilon: config.norm_epsilon,
                },
                span: layer.span,
                kv: backend.kv_layer(config.heads, pages)?,
                out: matrix(&[parts.attention_out])?,
            };
            let activation = config.activation;
            let mlp = match parts.router.zip(layer.routing) {
                None => Mlp::Dense(gated(&parts.mlps[0], activation)?),
                Some((router, routing)) => {
                    mixture(matrix(&[router])?, ExpertLayout { mlps: &parts.mlps, routing, activation })?
                }
            };
            Ok(Layer {
                attention_norms: norms(parts.attention_norms)?,
                attention,
                mlp_norms: norms(parts.mlp_norms)?,
                mlp,
            })
        };
        Ok(Self {
            embedding: matrix(&[layout.embedding()])?,
            layers: layout
                .layers()
                .zip(&config.layers)
                .map(|parts| with_autorelease_pool(|| layer(parts)))
                .collect::<Result<_>>()?,
            final_norm: norm(layout.final_norm())?,
            head: layout.head().map(|head| matrix(&[head])).transpose()?,
            config: config.clone(),
            backend,
        })
    }

    /// Runs one step. `requests` has one entry for each of [`Batch::outputs`], and so has the result.
    pub fn forward(&mut self, batch: &Batch, requests: &[OutputRequest]) -> Result<Vec<Output>> {
        with_autorelease_pool(|| B::with_threads_awake(|| self.step(batch, requests)))
    }

    fn step(&mut self, batch: &Batch, requests: &[OutputRequest]) -> Result<Vec<Output>> {
        let Some(states) = self.states(batch)? else { return Ok(Vec::new()) };
        let Self { backend, config, .. } = &*self;
        let logits = backend.logits(&states, self.head.as_ref().unwrap_or(&self.embedding), requests)?;
        let mut outputs =
            timed(Phase::Sampling, || backend.read_outputs(&scaled(logits, config.logit_scale)?, requests))?;
        for (row, output) in outputs.iter_mut().enumerate() {
            if let Output::HiddenState(state) = output {
                *state = states.get(row)?.to_dtype(DType::F32)?.to_vec1()?;
            }
        }
        Ok(outputs)
    }

    /// Returns the hidden states after the final norm, as `[outputs, hidden]`, or `None` if the batch has no outputs.
    pub fn states(&mut self, batch: &Batch) -> Result<Option<Tensor>> {
        let Self { backend, config, .. } = self;
        let step = backend.prepare_step(batch, config)?;
        let x = scaled(backend.lookup_rows(&self.embedding, &batch.tokens)?, config.embedding_scale)?;
        let mut stream = Residual { backend, config, x, delta: None };
        for (index, Layer { attention_norms, attention, mlp_norms, mlp }) in self.layers.iter_mut().enumerate() {
            let Attention { qkv, bias_and_norms, span, kv, out } = attention;
            let qkv = backend.linear(&stream.read(attention_norms.before.as_ref())?, qkv)?;
            let mut attended = backend.attend(&qkv, bias_and_norms, *span, kv, batch, &step)?;
            if index + 1 == config.layers.len() {
                // Every key and value is stored now; only the wanted rows need to go on.
                if batch.outputs.is_empty() {
                    return Ok(None);
                }
                let wanted = Tensor::new(batch.outputs.as_slice(), attended.device())?;
                stream.x = stream.x.index_select(&wanted, 0)?;
                attended = attended.contiguous()?.index_select(&wanted, 0)?;
            }
            stream.write(backend.linear(&attended, out)?, attention_norms.after.as_ref())?;
            let input = stream.read(mlp_norms.before.as_ref())?;
            stream.write(mlp.forward(backend, &input)?, mlp_norms.after.as_ref())?;
        }
        stream.read(Some(&self.final_norm)).map(Some)
    }
}

/// The residual stream. A block's output is added only when the next block reads, so that a backend
/// can fuse the sum with the norm.
struct Residual<'a, B> {
    backend: &'a B,
    config: &'a Config,
    x: Tensor,
    delta: Option<Tensor>,
}

impl<B: Backend> Residual<'_, B> {
    /// Adds the pending block output to the stream, and returns the next block's input.
    fn read(&mut self, norm: Option<&Tensor>) -> Result<Tensor> {
        let epsilon = self.config.norm_epsilon;
        let normed;
        (self.x, normed) = match (self.delta.take(), norm) {
            (Some(delta), Some(weight)) => self.backend.add_norm(&self.x, &delta, weight, epsilon)?,
            (Some(delta), None) => (&self.x + delta).map(|sum| (sum.clone(), sum))?,
            (None, Some(weight)) => (self.x.clone(), self.backend.rms_norm(&self.x, weight, epsilon)?),
            (None, None) => (self.x.clone(), self.x.clone()),
        };
        Ok(normed)
    }

    /// Keeps a block's output until the next `read`.
    fn write(&mut self, mut delta: Tensor, norm: Option<&Tensor>) -> Result<()> {
        if let Some(weight) = norm {
            delta = self.backend.rms_norm(&delta, weight, self.config.norm_epsilon)?;
        }
        self.delta = Some(scaled(delta, self.config.residual_scale)?);
        Ok(())
    }
}

fn scaled(x: Tensor, scale: f64) -> Result<Tensor> {
    Ok(if scale == 1.0 { x } else { (x * scale)? })
}
