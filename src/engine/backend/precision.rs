//! The number formats that a user can choose for weights, activations and the KV cache. Each backend decides what a
//! choice means on its device.

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Precision {
    /// Keep the published size of the weights, with a 16-bit KV cache. A GPU computes in bf16
    #[default]
    Auto,
    /// Keep the published weights, with an f32 KV cache and f32 activations
    F32,
    /// Round the weights to 16 bits, with a 16-bit KV cache
    Bf16,
    /// Quantise the weights and activations to 8 bits, with a 16-bit KV cache
    Q8,
}

impl Precision {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
            Self::Q8 => "q8",
        }
    }
}
