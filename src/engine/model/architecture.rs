//! The table of architectures, and the settings that one of them takes from a config.json.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

/// The keys of config.json that every architecture reads.
const COMMON: [&str; 15] = [
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "head_dim",
    "max_position_embeddings",
    "rms_norm_eps",
    "tie_word_embeddings",
    "hidden_act",
    "rope_theta",
    "rope_scaling",
    "rope_parameters",
    "rope_divisors",
];

/// The keys that are refused unless they are null or false, because the decoder does not implement them.
const UNSUPPORTED: [&str; 9] = [
    "attention_bias",
    "mlp_bias",
    "rope_interleaved",
    "use_sliding_window",
    "use_bidirectional_attention",
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "clip_qkv",
    "quantization_config",
];

/// Where a layer normalises, relative to its attention and its MLP.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Norms {
    #[default]
    Before,
    After,
    Both,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QkNorm {
    PerHead,
    /// One norm over all heads together.
    Whole,
}

/// One entry of architectures.toml.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Architecture {
    pub norms: Norms,
    /// Whether norm weights are stored minus one.
    pub norms_add_one: bool,
    pub qk_norm: Option<QkNorm>,
    pub qkv_bias: bool,
    /// Whether the query, key and value projections are stored as one tensor, and likewise gate and up.
    pub fused: bool,
    /// Whether embeddings are multiplied by the square root of the hidden size.
    pub scales_embedding: bool,
    /// The further keys of config.json that this architecture reads, which have no default.
    reads: Vec<String>,
    /// The values of keys that config.json leaves out. These keys are read too.
    defaults: Map<String, Value>,
}

impl Architecture {
    /// The architecture that `config` names, and its settings with their defaults filled in.
    pub fn of(config: &Value) -> Result<(Self, Value), String> {
        let mut table: BTreeMap<String, Self> =
            toml::from_str(include_str!("architectures.toml")).map_err(|e| e.to_string())?;
        let (name, text) = match config["model_type"].as_str().ok_or("`model_type` is missing")? {
            "gemma3" => ("gemma3_text", &config["text_config"]),
            name => (name, config),
        };
        let Some(architecture) = table.remove(name) else {
            let known: Vec<_> = table.into_keys().collect();
            return Err(format!("the architecture `{name}` is not one of {}", known.join(", ")));
        };
        let is_set = |value: &Value| !value.is_null() && *value != false;
        if let Some(key) = UNSUPPORTED.iter().find(|key| is_set(&text[key]) || is_set(&config[key])) {
            return Err(format!("`{key}` is set, which is not supported"));
        }
        let rotated = [text, &text["rope_parameters"], &text["rope_scaling"]].map(|at| &at["partial_rotary_factor"]);
        if rotated.iter().any(|share| share.as_f64().is_some_and(|share| share != 1.0)) {
            return Err("a `partial_rotary_factor` other than 1 is not supported".into());
        }

        let mut settings = architecture.defaults.clone();
        let extra_keys = architecture.reads.iter().chain(architecture.defaults.keys()).map(String::as_str);
        settings.extend(extra_keys.chain(COMMON).filter_map(|key| Some((key.into(), text.get(key)?.clone()))));
        if let Some(tied) = config.get("tie_word_embeddings").filter(|tied| tied.is_boolean()) {
            settings.insert("tie_word_embeddings".into(), tied.clone());
        }
        // An explicit null switches a default off.
        settings.retain(|_, value| !value.is_null());
        Ok((architecture, settings.into()))
    }
}
