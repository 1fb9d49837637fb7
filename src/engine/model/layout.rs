//! Which tensors a config implies, by name and shape, grouped as the decoder uses them.

use std::collections::HashSet;

use super::architecture::{Norms, QkNorm};
use super::config::{Config, LayerConfig};
use crate::error::Result;
use crate::models::Weights;

/// Where checkpoints keep the decoder and its head. Those with a vision tower nest both.
const PLACES: [(&str, &str); 3] =
    [("model", "lm_head"), ("language_model.model", "language_model.lm_head"), ("model.language_model", "lm_head")];

/// Parts of the names of tensors that text never passes through, or that repeat the config or the embedding.
const UNUSED: [&str; 4] = ["vision_tower.", "multi_modal_projector.", "lm_head.weight", ".inv_freq"];

pub struct TensorSpec {
    pub name: String,
    pub shape: Vec<usize>,
}

/// A list of parts is stacked into one matrix or vector; an empty one means that the model has none.
pub struct LayerLayout {
    pub attention_norms: [Option<TensorSpec>; 2],
    pub qkv: Vec<TensorSpec>,
    pub qkv_bias: Vec<TensorSpec>,
    pub qk_norms: Option<[TensorSpec; 2]>,
    pub attention_out: TensorSpec,
    pub mlp_norms: [Option<TensorSpec>; 2],
    pub router: Option<TensorSpec>,
    /// Gate and up, and down: for the one MLP, or for each expert.
    pub mlps: Vec<(Vec<TensorSpec>, TensorSpec)>,
}

pub struct Layout<'a> {
    pub config: &'a Config,
    place: (&'static str, &'static str),
}

fn part(name: &str, shape: &[usize]) -> TensorSpec {
    TensorSpec { name: format!("{name}.weight"), shape: shape.into() }
}

impl<'a> Layout<'a> {
    /// With no `weights`, as a model of text alone is saved.
    pub fn new(config: &'a Config, weights: Option<&Weights>) -> Self {
        let holds =
            |place: &(&str, &str)| weights.is_some_and(|weights| weights.has(&format!("{}.norm.weight", place.0)));
        Self { config, place: PLACES.into_iter().find(holds).unwrap_or(PLACES[0]) }
    }

    pub fn embedding(&self) -> TensorSpec {
        part(&format!("{}.embed_tokens", self.place.0), &[self.config.vocab, self.config.hidden])
    }

    pub fn final_norm(&self) -> TensorSpec {
        part(&format!("{}.norm", self.place.0), &[self.config.hidden])
    }

    /// Absent when the embedding serves as the head too.
    pub fn head(&self) -> Option<TensorSpec> {
        (!self.config.tied_head).then(|| part(self.place.1, &[self.config.vocab, self.config.hidden]))
    }

    /// The names of the embedding and the head, which a checkpoint may tie.
    pub fn tieable_names(&self) -> [String; 2] {
        [self.embedding().name, part(self.place.1, &[]).name]
    }

    pub fn layers(&self) -> impl Iterator<Item = LayerLayout> {
        self.config.layers.iter().enumerate().map(|(index, layer)| self.layer(index, layer))
    }

    fn layer(&self, index: usize, layer: &LayerConfig) -> LayerLayout {
        let Config { ref architecture, hidden, heads, .. } = *self.config;
        let at = format!("{}.layers.{index}", self.place.0);
        let part = |name: &str, shape: &[usize]| part(&format!("{at}.{name}"), shape);
        let (query_width, kv_width) = (heads.query * heads.dim, heads.kv * heads.dim);
        let qkv: &[_] = match architecture.fused {
            true => &[("qkv_proj", heads.qkv_width())],
            false => &[("q_proj", query_width), ("k_proj", kv_width), ("v_proj", kv_width)],
        };
        let bias = |(name, width): &(&str, usize)| TensorSpec {
            name: format!("{at}.self_attn.{name}.bias"),
            shape: vec![*width],
        };
        let mlp = |name: &str| {
            let (gate_up, share): (&[_], _) =
                if architecture.fused { (&["gate_up_proj"], 2) } else { (&["gate_proj", "up_proj"], 1) };
            let gate_up =
                gate_up.iter().map(|half| part(&format!("{name}.{half}"), &[share * layer.intermediate, hidden]));
            (gate_up.collect(), part(&format!("{name}.down_proj"), &[hidden, layer.intermediate]))
        };
        // Before and after the attention, then the MLP. Plain llama calls the third "post_attention".
        let norms = match architecture.norms {
            Norms::Before => [Some("input"), None, Some("post_attention"), None],
            Norms::After => [None, Some("post_attention"), None, Some("post_feedforward")],
            Norms::Both => ["input", "post_attention", "pre_feedforward", "post_feedforward"].map(Some),
        };
        let [first, second, third, fourth] = norms.map(|name| Some(part(&format!("{}_layernorm", name?), &[hidden])));
        LayerLayout {
            attention_norms: [first, second],
            qkv: qkv.iter().map(|(name, width)| part(&format!("self_attn.{name}"), &[*width, hidden])).collect(),
            qkv_bias: qkv.iter().filter(|_| architecture.qkv_bias).map(bias).collect(),
            qk_norms: architecture.qk_norm.map(|kind| {
                let widths = if kind == QkNorm::PerHead { [heads.dim; 2] } else { [query_width, kv_width] };
                [part("self_attn.q_norm", &widths[..1]), part("self_attn.k_norm", &widths[1..])]
            }),
            attention_out: part("self_attn.o_proj", &[hidden, query_width]),
            mlp_norms: [third, fourth],
            router: layer.routing.map(|routing| part("mlp.gate", &[routing.experts, hidden])),
            mlps: match layer.routing {
                None => vec![mlp("mlp")],
                Some(routing) => (0..routing.experts).map(|expert| mlp(&format!("mlp.experts.{expert}"))).collect(),
            },
        }
    }

    /// The names of each group of matrices that is stacked into one.
    pub fn stacks(&self) -> impl Iterator<Item = Vec<String>> {
        let stacks =
            self.layers().flat_map(|layer| layer.mlps.into_iter().map(|(gate_up, _)| gate_up).chain([layer.qkv]));
        stacks.map(|parts| parts.into_iter().map(|part| part.name).collect())
    }

    pub fn tensors(&self) -> impl Iterator<Item = TensorSpec> {
        let layers = self.layers().flat_map(|layer| {
            let mut parts = vec![layer.attention_out];
            parts.extend(layer.attention_norms.into_iter().chain(layer.mlp_norms).chain([layer.router]).flatten());
            parts.extend(layer.qkv.into_iter().chain(layer.qkv_bias).chain(layer.qk_norms.into_iter().flatten()));
            parts.extend(layer.mlps.into_iter().flat_map(|(gate_up, down)| [down].into_iter().chain(gate_up)));
            parts
        });
        [self.embedding(), self.final_norm()].into_iter().chain(self.head()).chain(layers)
    }

    /// Refuses weights that lack a tensor, or hold one that the decoder would ignore. Reads headers only.
    pub fn check(&self, weights: &Weights) -> Result<()> {
        let mut used = HashSet::new();
        for part in self.tensors() {
            weights.check(&part.name, &part.shape)?;
            used.insert(part.name);
        }
        weights.refuse_others(|name| used.contains(name) || UNUSED.iter().any(|unused| name.contains(unused)))
    }
}
