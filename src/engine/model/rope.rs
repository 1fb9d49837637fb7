//! Rotary position embeddings: a model's frequencies, and one step's angles.

use std::f64::consts::TAU;

use serde::Deserialize;
use serde_json::Value;

/// Llama 3's RoPE scaling. It slows the frequencies whose wavelength exceeds the original context, keeps the fast ones,
/// and blends those in between.
#[derive(Debug, Clone, Copy, Deserialize)]
struct Llama3Scaling {
    factor: f64,
    low_freq_factor: f64,
    high_freq_factor: f64,
    original_max_position_embeddings: f64,
}

impl Llama3Scaling {
    fn scale(self, frequency: f64) -> f64 {
        let turns = self.original_max_position_embeddings * frequency / TAU;
        let kept = ((turns - self.low_freq_factor) / (self.high_freq_factor - self.low_freq_factor)).clamp(0.0, 1.0);
        frequency * (kept + (1.0 - kept) / self.factor)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Rope {
    pub frequencies: Vec<f32>,
}

impl Rope {
    /// A RoPE that rotates nothing, for layers without position embeddings.
    pub fn none(dim: usize) -> Self {
        Self { frequencies: vec![0.0; dim / 2] }
    }

    /// Reads both spellings: transformers 4 writes `rope_theta` and `rope_scaling`, and transformers 5 writes
    /// `rope_parameters`. Where sliding-window layers have a separate RoPE, `is_local` picks it.
    pub fn parse(config: &Value, dim: usize, is_local: bool) -> Result<Self, String> {
        let new = &config["rope_parameters"];
        let new = new.get(if is_local { "sliding_attention" } else { "full_attention" }).unwrap_or(new);
        let (settings, theta) = match config.get("rope_local_base_freq") {
            Some(theta) if is_local => (new, theta),
            _ => (config.get("rope_scaling").unwrap_or(new), &config["rope_theta"]),
        };
        let theta =
            [&settings["rope_theta"], &new["rope_theta"], theta].into_iter().find_map(Value::as_f64).unwrap_or(1e4);
        let plain = (0..dim / 2).map(|pair| theta.powf(-2.0 * pair as f64 / dim as f64));
        let scaled: Vec<_> = match settings["rope_type"].as_str().or(settings["type"].as_str()) {
            None | Some("default") => plain.collect(),
            Some("linear") => {
                let factor = settings["factor"].as_f64().ok_or("linear RoPE scaling has no `factor`")?;
                plain.map(|frequency| frequency / factor).collect()
            }
            Some("llama3") => {
                let scaling = Llama3Scaling::deserialize(settings).map_err(|e| format!("llama3 RoPE scaling: {e}"))?;
                plain.map(|frequency| scaling.scale(frequency)).collect()
            }
            Some(other) => return Err(format!("the RoPE scaling `{other}` is not supported")),
        };
        // A GGUF file gives llama3 scaling as a divisor for each frequency.
        let divisor = |pair: usize| config["rope_divisors"][pair].as_f64().unwrap_or(1.0);
        Ok(Self { frequencies: scaled.iter().enumerate().map(|(pair, f)| (f / divisor(pair)) as f32).collect() })
    }

    pub fn at(&self, positions: impl Iterator<Item = usize>) -> Rotation {
        // The angle is rounded to f32, as it was when the model was trained.
        let angles = positions.flat_map(|position| self.frequencies.iter().map(move |f| position as f32 * f));
        let (sin, cos) = angles.map(f32::sin_cos).unzip();
        Rotation { sin, cos }
    }
}

/// The sines and cosines of one step's angles. Both are `[tokens, dim / 2]`.
pub struct Rotation {
    pub sin: Vec<f32>,
    pub cos: Vec<f32>,
}

impl Rotation {
    /// Rotates one head of the token in batch row `row`. Element `i` pairs with `i + dim / 2`.
    #[inline(always)]
    pub fn apply(&self, row: usize, head: &[f32], out: &mut [f32]) {
        let half = head.len() / 2;
        let sin = &self.sin[row * half..][..half];
        let cos = &self.cos[row * half..][..half];
        let (first, second) = head.split_at(half);
        let (out_first, out_second) = out.split_at_mut(half);
        for i in 0..half {
            out_first[i] = first[i] * cos[i] - second[i] * sin[i];
            out_second[i] = second[i] * cos[i] + first[i] * sin[i];
        }
    }
}
