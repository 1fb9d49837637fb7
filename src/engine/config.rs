//! A model's architecture, as data read from its config.json. Settings that would change the
//! maths in a way the decoder does not follow are refused by name.

use serde::Deserialize;
use serde_json::Value;

use super::rope::{Llama3Scaling, Rope};
use crate::error::{Error, Result};
use crate::models::ModelFiles;

#[derive(Debug, Clone, Copy)]
pub struct Heads {
    pub query: usize,
    pub kv: usize,
    pub dim: usize,
    /// Multiplies the scores before the softmax.
    pub scale: f32,
}

impl Heads {
    /// Query heads that share one KV head.
    pub fn group(self) -> usize {
        self.query / self.kv
    }

    pub fn qkv_width(self) -> usize {
        (self.query + 2 * self.kv) * self.dim
    }
}

#[derive(Debug, Clone)]
pub struct Config {
    pub vocab: usize,
    pub hidden: usize,
    pub intermediate: usize,
    pub layers: usize,
    pub heads: Heads,
    pub context: usize,
    pub norm_epsilon: f32,
    pub rope: Rope,
    pub tied_head: bool,
}

#[derive(Deserialize)]
struct Sizes {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    rms_norm_eps: f32,
    #[serde(default)]
    tie_word_embeddings: bool,
}

impl Config {
    pub fn read(files: &ModelFiles) -> Result<Self> {
        Self::parse(&files.config()?).map_err(|cause| {
            Error::in_file(&files.config_path(), cause)
                .help("hearsay runs unquantised models of the llama architecture; see `hearsay models list`")
        })
    }

    fn parse(json: &Value) -> Result<Self, String> {
        if json["model_type"] != "llama" {
            return Err(format!("the architecture {} is not supported", json["model_type"]));
        }
        let only = [
            ("hidden_act", Value::from("silu")),
            ("attention_bias", false.into()),
            ("mlp_bias", false.into()),
            ("rope_interleaved", false.into()),
            ("partial_rotary_factor", 1.0.into()),
            ("quantization_config", Value::Null),
        ];
        if let Some((key, _)) = only.iter().find(|(key, plain)| !json[key].is_null() && json[key] != *plain) {
            return Err(format!("this value of `{key}` is not supported"));
        }
        let sizes = Sizes::deserialize(json).map_err(|e| e.to_string())?;
        let query = sizes.num_attention_heads;
        let kv = sizes.num_key_value_heads.unwrap_or(query);
        let dim = sizes.head_dim.unwrap_or(sizes.hidden_size / query.max(1));
        let all =
            [sizes.vocab_size, sizes.hidden_size, sizes.intermediate_size, sizes.num_hidden_layers, query, kv, dim];
        if all.iter().any(|size| !(1..1 << 24).contains(size)) || !query.is_multiple_of(kv) || !dim.is_multiple_of(2) {
            return Err("the sizes do not describe a possible model".into());
        }
        Ok(Self {
            vocab: sizes.vocab_size,
            hidden: sizes.hidden_size,
            intermediate: sizes.intermediate_size,
            layers: sizes.num_hidden_layers,
            heads: Heads { query, kv, dim, scale: 1.0 / (dim as f32).sqrt() },
            context: sizes.max_position_embeddings,
            norm_epsilon: sizes.rms_norm_eps,
            rope: parse_rope(json, dim)?,
            tied_head: sizes.tie_word_embeddings,
        })
    }
}

/// transformers 4 writes `rope_theta` and `rope_scaling`; transformers 5, `rope_parameters`.
fn parse_rope(json: &Value, dim: usize) -> Result<Rope, String> {
    let settings = if json["rope_scaling"].is_null() { &json["rope_parameters"] } else { &json["rope_scaling"] };
    let theta = settings["rope_theta"].as_f64().or(json["rope_theta"].as_f64()).unwrap_or(10_000.0);
    let scaling = match settings["rope_type"].as_str().or(settings["type"].as_str()) {
        None | Some("default") => None,
        Some("llama3") => Some(Llama3Scaling::deserialize(settings).map_err(|e| format!("llama3 RoPE scaling: {e}"))?),
        Some(other) => return Err(format!("the RoPE scaling `{other}` is not supported")),
    };
    Ok(Rope::new(dim, theta, scaling))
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
        let unscaled = parse_with(&json!({"rope_theta": 500.0})).unwrap().rope;
        let old = parse_with(&json!({"rope_theta": 500.0, "rope_scaling": scaling})).unwrap().rope;
        scaling["rope_theta"] = json!(500.0);
        assert_eq!(old, parse_with(&json!({"rope_parameters": scaling})).unwrap().rope);
        assert_ne!(old, unscaled);
    }

    #[test]
    fn settings_that_change_the_maths_are_refused_by_name() {
        for (extra, named) in [
            (json!({"model_type": "mamba"}), "mamba"),
            (json!({"hidden_act": "gelu"}), "hidden_act"),
            (json!({"attention_bias": true}), "attention_bias"),
            (json!({"rope_scaling": {"type": "yarn"}}), "yarn"),
            (json!({"num_attention_heads": 0}), "sizes"),
        ] {
            assert!(parse_with(&extra).unwrap_err().contains(named), "{extra}");
        }
    }
}
