//! A model as the decoder sees it: sizes, scales and each layer's variant, read from its config.json.

use serde::Deserialize;
use serde_json::Value;

use super::architecture::Architecture;
use super::rope::Rope;
use crate::error::{Error, Result};
use crate::models::ModelFiles;

const MAX_LAYERS: usize = 1024;

/// The number of attention heads of each kind, and their size.
#[derive(Debug, Clone, Copy)]
pub struct Heads {
    pub query: usize,
    pub kv: usize,
    pub dim: usize,
    /// The factor that multiplies attention scores before the softmax.
    pub scale: f32,
}

impl Heads {
    /// The number of query heads that share one KV head.
    pub fn group(self) -> usize {
        self.query / self.kv
    }

    pub fn qkv_width(self) -> usize {
        (self.query + 2 * self.kv) * self.dim
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Activation {
    #[serde(rename = "silu")]
    Silu,
    #[serde(rename = "gelu_pytorch_tanh")]
    GeluTanh,
}

impl Activation {
    /// Returns `a` and `b` such that the activation is `x · sigmoid(a·x + b·x³)`.
    pub fn coefficients(self) -> (f32, f32) {
        let a = (8.0 / std::f32::consts::PI).sqrt();
        match self {
            Self::Silu => (1.0, 0.0),
            Self::GeluTanh => (a, a * 0.044715),
        }
    }
}

/// How one layer attends: with which rotary embedding, and how far back.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    /// An index into [`Config::ropes`].
    pub rope: usize,
    /// The number of positions that a token sees, including itself. It is `usize::MAX` without a sliding window.
    pub window: usize,
}

/// How a mixture-of-experts layer sends each token to `top_k` of its experts.
#[derive(Debug, Clone, Copy)]
pub struct Routing {
    pub experts: usize,
    pub top_k: usize,
    /// Whether the chosen experts' weights are scaled to sum to 1.
    pub renormalise: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct LayerConfig {
    pub span: Span,
    /// The intermediate size of the MLP, or of each expert.
    pub intermediate: usize,
    pub routing: Option<Routing>,
}

#[derive(Debug, Clone)]
pub struct Config {
    pub architecture: Architecture,
    pub vocab: usize,
    pub hidden: usize,
    pub layers: Vec<LayerConfig>,
    pub heads: Heads,
    pub context: usize,
    pub norm_epsilon: f32,
    pub activation: Activation,
    pub ropes: Vec<Rope>,
    pub tied_head: bool,
    pub embedding_scale: f64,
    pub residual_scale: f64,
    pub logit_scale: f64,
}

/// The keys of config.json, after the architecture's defaults have been filled in.
#[derive(Deserialize)]
struct Settings {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    rms_norm_eps: Option<f32>,
    #[serde(default)]
    tie_word_embeddings: bool,
    hidden_act: Option<String>,
    hidden_activation: Option<String>,

    sliding_window: Option<usize>,
    sliding_window_pattern: Option<usize>,
    layer_types: Option<Vec<String>>,
    no_rope_layers: Option<Vec<u8>>,
    no_rope_layer_interval: Option<usize>,

    query_pre_attn_scalar: Option<f32>,
    attention_multiplier: Option<f32>,
    embedding_multiplier: Option<f64>,
    residual_multiplier: Option<f64>,
    logits_scaling: Option<f64>,

    num_experts: Option<usize>,
    num_local_experts: Option<usize>,
    #[serde(default)]
    num_experts_per_tok: usize,
    #[serde(default)]
    moe_intermediate_size: usize,
    #[serde(default)]
    norm_topk_prob: bool,
    #[serde(default)]
    decoder_sparse_step: usize,
    #[serde(default)]
    mlp_only_layers: Vec<usize>,
}

impl Config {
    pub fn read(files: &ModelFiles) -> Result<Self> {
        Self::parse(&files.config()?).map_err(|cause| {
            Error::in_file(&files.config_path(), cause).help("choose another model; docs/models.md lists what runs")
        })
    }

    pub fn parse(json: &Value) -> Result<Self, String> {
        let (architecture, values) = Architecture::of(json)?;
        let settings = Settings::deserialize(&values).map_err(|e| e.to_string())?;
        let query = settings.num_attention_heads;
        let kv = settings.num_key_value_heads.unwrap_or(query);
        let dim = settings.head_dim.unwrap_or(settings.hidden_size / query.max(1));
        let sizes = [settings.vocab_size, settings.hidden_size, query, kv, dim];
        if !sizes.into_iter().all(is_size)
            || !(1..=MAX_LAYERS).contains(&settings.num_hidden_layers)
            || !query.is_multiple_of(kv)
            || !dim.is_multiple_of(2)
        {
            return Err(IMPOSSIBLE.into());
        }

        let mut ropes = Vec::new();
        let layer = |index| settings.layer(index, &values, dim, &mut ropes);
        let layers = (0..settings.num_hidden_layers).map(layer).collect::<Result<_, _>>()?;
        let activation = settings.hidden_activation.or(settings.hidden_act).unwrap_or("silu".into());
        let scale = settings
            .attention_multiplier
            .unwrap_or(settings.query_pre_attn_scalar.unwrap_or(dim as f32).sqrt().recip());
        let embedding_scale = if architecture.scales_embedding { (settings.hidden_size as f64).sqrt() } else { 1.0 };
        Ok(Self {
            architecture,
            vocab: settings.vocab_size,
            hidden: settings.hidden_size,
            layers,
            heads: Heads { query, kv, dim, scale },
            context: settings.max_position_embeddings,
            norm_epsilon: settings.rms_norm_eps.unwrap_or(1e-6),
            activation: Activation::deserialize(Value::from(activation)).map_err(|e| format!("`hidden_act`: {e}"))?,
            ropes,
            tied_head: settings.tie_word_embeddings,
            embedding_scale: settings.embedding_multiplier.unwrap_or(embedding_scale),
            residual_scale: settings.residual_multiplier.unwrap_or(1.0),
            logit_scale: settings.logits_scaling.map_or(1.0, f64::recip),
        })
    }
}

const IMPOSSIBLE: &str = "the sizes do not describe a possible model";

fn is_size(size: usize) -> bool {
    (1..1 << 24).contains(&size)
}

impl Settings {
    /// Works out one layer's config, and adds its RoPE to `ropes` if no earlier layer has the same.
    fn layer(&self, index: usize, values: &Value, dim: usize, ropes: &mut Vec<Rope>) -> Result<LayerConfig, String> {
        let ends_period = |period: Option<usize>| period.is_some_and(|period| (index + 1).is_multiple_of(period));
        let is_local = match self.layer_types.as_ref().map(|types| types.get(index).map(String::as_str)) {
            None => self.sliding_window.is_some() && !ends_period(self.sliding_window_pattern),
            Some(Some("sliding_attention")) => true,
            Some(Some("full_attention")) => false,
            Some(_) => return Err(format!("`layer_types` has no supported type for layer {index}")),
        };
        let rotates = match &self.no_rope_layers {
            None => !ends_period(self.no_rope_layer_interval),
            Some(flags) => *flags.get(index).ok_or("`no_rope_layers` is too short")? != 0,
        };
        let rope = if rotates { Rope::parse(values, dim, is_local)? } else { Rope::none(dim) };
        let rope_index = ropes.iter().position(|known| *known == rope).unwrap_or(ropes.len());
        if rope_index == ropes.len() {
            ropes.push(rope);
        }
        let window = if is_local { self.sliding_window } else { None };
        let span = Span { rope: rope_index, window: window.unwrap_or(usize::MAX) };

        let is_sparse = ends_period(Some(self.decoder_sparse_step)) && !self.mlp_only_layers.contains(&index);
        let experts = self.num_local_experts.or(self.num_experts).filter(|experts| is_sparse && *experts > 0);
        let routing = experts.map(|experts| Routing {
            experts,
            top_k: self.num_experts_per_tok,
            renormalise: self.norm_topk_prob,
        });
        let intermediate = if routing.is_some() { self.moe_intermediate_size } else { self.intermediate_size };
        let is_routing_valid =
            routing.is_none_or(|routing| routing.experts < 1 << 12 && (1..=routing.experts).contains(&routing.top_k));
        if !is_size(intermediate) || span.window == 0 || !is_routing_valid {
            return Err(IMPOSSIBLE.into());
        }
        Ok(LayerConfig { span, intermediate, routing })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse_with(extra: &Value) -> Result<Config, String> {
        let mut config = json!({
            "model_type": "llama", "vocab_size": 10, "hidden_size": 64, "intermediate_size": 8,
            "num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 99, "rms_norm_eps": 1e-5,
        });
        config.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        Config::parse(&config)
    }

    #[test]
    fn both_spellings_of_rope_settings_mean_the_same() {
        let mut scaling = json!({
            "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        });
        let unscaled = parse_with(&json!({"rope_theta": 500.0})).unwrap().ropes;
        let old = parse_with(&json!({"rope_theta": 500.0, "rope_scaling": scaling})).unwrap().ropes;
        scaling["rope_theta"] = json!(500.0);
        assert_eq!(old, parse_with(&json!({"rope_parameters": scaling})).unwrap().ropes);
        assert_ne!(old, unscaled);
    }

    #[test]
    fn a_window_counts_only_where_transformers_would_use_it() {
        let window = |extra| parse_with(&extra).unwrap().layers[0].span.window;
        assert_eq!(
            window(json!({"model_type": "qwen2", "sliding_window": 9, "use_sliding_window": false})),
            usize::MAX
        );
        assert_eq!(window(json!({"model_type": "mistral", "num_key_value_heads": 1})), 4096);
        assert_eq!(
            window(json!({"model_type": "mistral", "num_key_value_heads": 1, "sliding_window": null})),
            usize::MAX
        );
    }

    #[test]
    fn settings_that_change_the_maths_are_refused_by_name() {
        for (extra, named) in [
            (json!({"model_type": "mamba"}), "mamba"),
            (json!({"hidden_act": "gelu"}), "hidden_act"),
            (json!({"attention_bias": true}), "attention_bias"),
            (json!({"rope_scaling": {"type": "yarn"}}), "yarn"),
            (json!({"rope_parameters": {"partial_rotary_factor": 0.75}}), "partial_rotary_factor"),
            (json!({"model_type": "gemma3", "text_config": {"attn_logit_softcapping": 50.0}}), "softcapping"),
            (json!({"model_type": "qwen3_moe", "num_key_value_heads": 1, "num_experts": 2}), "sizes"),
            (json!({"num_attention_heads": 0}), "sizes"),
        ] {
            assert!(parse_with(&extra).unwrap_err().contains(named), "{extra}");
        }
    }
}
