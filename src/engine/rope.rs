//! Rotary position embeddings: a model's frequencies, and one step's angles.

use std::f64::consts::TAU;

use serde::Deserialize;

/// Slows the frequencies whose wavelength exceeds the original context, blending in between.
#[derive(Debug, Clone, Copy, Deserialize)]
pub struct Llama3Scaling {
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
    frequencies: Vec<f32>,
}

impl Rope {
    pub fn new(dim: usize, theta: f64, scaling: Option<Llama3Scaling>) -> Self {
        let plain = (0..dim / 2).map(|pair| theta.powf(-2.0 * pair as f64 / dim as f64));
        Self { frequencies: plain.map(|f| scaling.map_or(f, |scaling| scaling.scale(f)) as f32).collect() }
    }

    pub fn at(&self, positions: impl Iterator<Item = usize>) -> Rotation {
        // The angle is rounded to f32, as it was when the model was trained.
        let angles = positions.flat_map(|position| self.frequencies.iter().map(move |f| position as f32 * f));
        let (sin, cos) = angles.map(f32::sin_cos).unzip();
        Rotation { sin, cos }
    }
}

/// Both are `[tokens, dim / 2]`.
pub struct Rotation {
    pub sin: Vec<f32>,
    pub cos: Vec<f32>,
}

impl Rotation {
    /// Rotates one head of the token in batch row `row`. Element `i` pairs with `i + dim / 2`.
    #[inline(always)]
    pub fn apply(&self, row: usize, head: &[f32], out: &mut [f32]) {
        let half = head.len() / 2;
        let (sin, cos) = (&self.sin[row * half..][..half], &self.cos[row * half..][..half]);
        let ((first, second), (out_first, out_second)) = (head.split_at(half), out.split_at_mut(half));
        for i in 0..half {
            out_first[i] = first[i] * cos[i] - second[i] * sin[i];
            out_second[i] = second[i] * cos[i] + first[i] * sin[i];
        }
    }
}
