//! Which tensors a config implies, by name and shape, grouped as the decoder uses them.

use super::config::Config;
use crate::error::Result;
use crate::models::Weights;

pub struct Part {
    pub name: String,
    pub shape: Vec<usize>,
}

pub struct LayerLayout {
    pub attention_norm: Part,
    pub qkv: [Part; 3],
    pub attention_out: Part,
    pub mlp_norm: Part,
    pub gate_up: [Part; 2],
    pub down: Part,
}

pub struct Layout<'a>(pub &'a Config);

fn part(name: &str, shape: &[usize]) -> Part {
    Part { name: format!("{name}.weight"), shape: shape.into() }
}

impl Layout<'_> {
    pub fn embedding(&self) -> Part {
        part("model.embed_tokens", &[self.0.vocab, self.0.hidden])
    }

    pub fn final_norm(&self) -> Part {
        part("model.norm", &[self.0.hidden])
    }

    /// Absent when the embedding serves as the head too.
    pub fn head(&self) -> Option<Part> {
        (!self.0.tied_head).then(|| part("lm_head", &[self.0.vocab, self.0.hidden]))
    }

    pub fn layers(&self) -> impl Iterator<Item = LayerLayout> {
        let Config { hidden, intermediate, heads, layers, .. } = *self.0;
        let (query_width, kv_width) = (heads.query * heads.dim, heads.kv * heads.dim);
        (0..layers).map(move |index| {
            let part = |name: &str, shape: &[usize]| part(&format!("model.layers.{index}.{name}"), shape);
            LayerLayout {
                attention_norm: part("input_layernorm", &[hidden]),
                qkv: [
                    part("self_attn.q_proj", &[query_width, hidden]),
                    part("self_attn.k_proj", &[kv_width, hidden]),
                    part("self_attn.v_proj", &[kv_width, hidden]),
                ],
                attention_out: part("self_attn.o_proj", &[hidden, query_width]),
                mlp_norm: part("post_attention_layernorm", &[hidden]),
                gate_up: ["mlp.gate_proj", "mlp.up_proj"].map(|name| part(name, &[intermediate, hidden])),
                down: part("mlp.down_proj", &[hidden, intermediate]),
            }
        })
    }

    /// Refuses weights that lack a tensor, or hold one that the decoder would ignore. Reads headers only.
    pub fn check(&self, weights: &Weights) -> Result<()> {
        let layers = self.layers().flat_map(|layer| {
            let single = [layer.attention_norm, layer.attention_out, layer.mlp_norm, layer.down];
            single.into_iter().chain(layer.qkv).chain(layer.gate_up)
        });
        let mut used = std::collections::HashSet::new();
        for part in [self.embedding(), self.final_norm()].into_iter().chain(self.head()).chain(layers) {
            weights.check(&part.name, &part.shape)?;
            used.insert(part.name);
        }
        // Some checkpoints also store the tied head, or RoPE's frequencies.
        weights.refuse_others(|name| used.contains(name) || name == "lm_head.weight" || name.ends_with(".inv_freq"))
    }
}
