//! Which tensors a config implies, by name and shape, grouped as the decoder uses them.

use std::collections::HashSet;

use super::architecture::{Norms, QkNorm};
use super::config::{Config, LayerConfig};
use crate::error::Result;
use crate::models::Weights;

/// The name of the decoder's module and of the head's in a checkpoint.
#[derive(Clone, Copy)]
struct Prefixes {
    decoder: &'static str,
    head: &'static str,
}

/// The known prefixes, starting with those of a text-only model. A checkpoint with a vision tower nests its decoder.
const PREFIXES: [Prefixes; 3] = [
    Prefixes { decoder: "model", head: "lm_head" },
    Prefixes { decoder: "language_model.model", head: "language_model.lm_head" },
    Prefixes { decoder: "model.language_model", head: "lm_head" },
];

/// A tensor whose name contains one of these may go unused: text never passes through it, or it repeats the config or
/// the embedding.
const UNUSED: [&str; 4] = ["vision_tower.", "multi_modal_projector.", "lm_head.weight", ".inv_freq"];

/// The name and shape of one tensor of a checkpoint.
pub struct TensorSpec {
    pub name: String,
    pub shape: Vec<usize>,
}

/// The norms of a block's input and of its output, where the architecture has them. A block is an attention or an MLP.
pub struct BlockNorms<T> {
    pub before: Option<T>,
    pub after: Option<T>,
}

/// The norms of the queries and of the keys.
pub struct QkNorms<T> {
    pub query: T,
    pub key: T,
}

/// The tensors of one gated MLP, which may be an expert.
pub struct MlpLayout {
    /// The gate and up projections: two tensors, or one if the checkpoint stores them fused.
    pub gate_up: Vec<TensorSpec>,
    pub down: TensorSpec,
}

/// The tensors of one layer. Those in a list are stacked into one matrix or vector, and an empty list means that the
/// model has none.
pub struct LayerLayout {
    pub attention_norms: BlockNorms<TensorSpec>,
    pub qkv: Vec<TensorSpec>,
    pub qkv_bias: Vec<TensorSpec>,
    pub qk_norms: Option<QkNorms<TensorSpec>>,
    pub attention_out: TensorSpec,
    pub mlp_norms: BlockNorms<TensorSpec>,
    pub router: Option<TensorSpec>,
    /// The layer's one MLP, or each of its experts.
    pub mlps: Vec<MlpLayout>,
}

pub struct Layout<'a> {
    pub config: &'a Config,
    prefixes: Prefixes,
}

fn part(name: &str, shape: &[usize]) -> TensorSpec {
    TensorSpec { name: format!("{name}.weight"), shape: shape.into() }
}

impl<'a> Layout<'a> {
    /// Finds the tensors' name prefixes in `weights`. Without weights, it takes those of a text-only model.
    pub fn new(config: &'a Config, weights: Option<&Weights>) -> Self {
        let is_used = |prefixes: &Prefixes| {
            weights.is_some_and(|weights| weights.has(&format!("{}.norm.weight", prefixes.decoder)))
        };
        Self { config, prefixes: PREFIXES.into_iter().find(is_used).unwrap_or(PREFIXES[0]) }
    }

    pub fn embedding(&self) -> TensorSpec {
        part(&format!("{}.embed_tokens", self.prefixes.decoder), &[self.config.vocab, self.config.hidden])
    }

    pub fn final_norm(&self) -> TensorSpec {
        part(&format!("{}.norm", self.prefixes.decoder), &[self.config.hidden])
    }

    /// Returns `None` if the embedding serves as the head too.
    pub fn head(&self) -> Option<TensorSpec> {
        (!self.config.tied_head).then(|| part(self.prefixes.head, &[self.config.vocab, self.config.hidden]))
    }

    /// The names of the embedding and the head, which a checkpoint may tie.
    pub fn tieable_names(&self) -> [String; 2] {
        [self.embedding().name, part(self.prefixes.head, &[]).name]
    }

    pub fn layers(&self) -> impl Iterator<Item = LayerLayout> {
        self.config.layers.iter().enumerate().map(|(index, layer)| self.layer(index, layer))
    }

    fn layer(&self, index: usize, layer: &LayerConfig) -> LayerLayout {
        let Config { ref architecture, hidden, heads, .. } = *self.config;
        let at = format!("{}.layers.{index}", self.prefixes.decoder);
        let part = |name: &str, shape: &[usize]| part(&format!("{at}.{name}"), shape);
        let query_width = heads.query * heads.dim;
        let kv_width = heads.kv * heads.dim;
        let qkv: &[_] = if architecture.fused {
            &[("qkv_proj", heads.qkv_width())]
        } else {
            &[("q_proj", query_width), ("k_proj", kv_width), ("v_proj", kv_width)]
        };
        let bias = |(name, width): &(&str, usize)| TensorSpec {
            name: format!("{at}.self_attn.{name}.bias"),
            shape: vec![*width],
        };
        let mlp = |name: &str| {
            let names: &[_] = if architecture.fused { &["gate_up_proj"] } else { &["gate_proj", "up_proj"] };
            let rows = 2 * layer.intermediate / names.len();
            MlpLayout {
                gate_up: names
                    .iter()
                    .map(|projection| part(&format!("{name}.{projection}"), &[rows, hidden]))
                    .collect(),
                down: part(&format!("{name}.down_proj"), &[hidden, layer.intermediate]),
            }
        };
        let norm = |name: &str| Some(part(&format!("{name}_layernorm"), &[hidden]));
        // Plain llama calls the norm before the MLP "post_attention".
        let (attention_norms, mlp_norms) = match architecture.norms {
            Norms::Before => (
                BlockNorms { before: norm("input"), after: None },
                BlockNorms { before: norm("post_attention"), after: None },
            ),
            Norms::After => (
                BlockNorms { before: None, after: norm("post_attention") },
                BlockNorms { before: None, after: norm("post_feedforward") },
            ),
            Norms::Both => (
                BlockNorms { before: norm("input"), after: norm("post_attention") },
                BlockNorms { before: norm("pre_feedforward"), after: norm("post_feedforward") },
            ),
        };
        LayerLayout {
            attention_norms,
            qkv: qkv.iter().map(|(name, width)| part(&format!("self_attn.{name}"), &[*width, hidden])).collect(),
            qkv_bias: if architecture.qkv_bias { qkv.iter().map(bias).collect() } else { Vec::new() },
            qk_norms: architecture.qk_norm.map(|kind| {
                let width = |all_heads| if kind == QkNorm::PerHead { heads.dim } else { all_heads };
                QkNorms {
                    query: part("self_attn.q_norm", &[width(query_width)]),
                    key: part("self_attn.k_norm", &[width(kv_width)]),
                }
            }),
            attention_out: part("self_attn.o_proj", &[hidden, query_width]),
            mlp_norms,
            router: layer.routing.map(|routing| part("mlp.gate", &[routing.experts, hidden])),
            mlps: match layer.routing {
                None => vec![mlp("mlp")],
                Some(routing) => (0..routing.experts).map(|expert| mlp(&format!("mlp.experts.{expert}"))).collect(),
            },
        }
    }

    /// The names of each group of matrices that is stacked into one.
    pub fn stacks(&self) -> impl Iterator<Item = Vec<String>> {
        let stacks = self.layers().flat_map(|layer| layer.mlps.into_iter().map(|mlp| mlp.gate_up).chain([layer.qkv]));
        stacks.map(|parts| parts.into_iter().map(|part| part.name).collect())
    }

    /// Every tensor that the decoder loads.
    pub fn tensors(&self) -> impl Iterator<Item = TensorSpec> {
        let layers = self.layers().flat_map(|layer| {
            let mut parts = vec![layer.attention_out];
            for norms in [layer.attention_norms, layer.mlp_norms] {
                parts.extend(norms.before.into_iter().chain(norms.after));
            }
            parts.extend(layer.router.into_iter().chain(layer.qkv).chain(layer.qkv_bias));
            if let Some(QkNorms { query, key }) = layer.qk_norms {
                parts.extend([query, key]);
            }
            parts.extend(layer.mlps.into_iter().flat_map(|mlp| [mlp.down].into_iter().chain(mlp.gate_up)));
            parts
        });
        [self.embedding(), self.final_norm()].into_iter().chain(self.head()).chain(layers)
    }

    /// Refuses weights that lack a tensor, or hold one that the decoder would ignore. It reads only their headers.
    pub fn check(&self, weights: &Weights) -> Result<()> {
        let mut used = HashSet::new();
        for part in self.tensors() {
            weights.check(&part.name, &part.shape)?;
            used.insert(part.name);
        }
        weights.reject_unknown_tensors(|name| used.contains(name) || UNUSED.iter().any(|unused| name.contains(unused)))
    }
}
