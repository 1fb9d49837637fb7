//! How the engine runs: with which kernels, at what precision, within which limits.

use candle_core::DType;

use super::backend::reference::{Portable, Storage};
use super::device::Kernels;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Precision {
    /// The published weights, with a 16-bit KV cache; bf16 on a GPU
    #[default]
    Auto,
    /// The published weights, with an f32 KV cache and f32 activations
    F32,
    /// Weights rounded to bf16, with a 16-bit KV cache
    Bf16,
    /// Weights rounded to 8 bits, with a 16-bit KV cache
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

    /// The portable backend has one format for dense weights, activations and pages.
    pub(super) fn portable(self, device: &candle_core::Device, kernels: &Kernels) -> Portable {
        let is_narrow = self == Self::Bf16 || self != Self::F32 && !device.is_cpu();
        Portable {
            device: device.clone(),
            dtype: if is_narrow { DType::BF16 } else { DType::F32 },
            storage: match self {
                _ if kernels.widens_weights() => Storage::Widened,
                Self::Q8 => Storage::Quantised,
                _ => Storage::AsStored,
            },
        }
    }
}

#[derive(Debug, Clone)]
pub struct Options {
    pub kernels: Kernels,
    /// The same kernels on more devices, each of which holds the whole model and takes a share of the calls.
    pub replicas: Vec<Kernels>,
    pub precision: Precision,
    /// Sequences in one step.
    pub max_batch: usize,
    /// All cores when absent.
    pub threads: Option<usize>,
    /// Bytes for weights, KV cache and working space together; what is free when absent.
    pub memory: Option<u64>,
    /// A cap on the KV cache, below what `memory` allows.
    pub kv_tokens: Option<usize>,
    pub reuse_prefixes: bool,
    /// Tokens that a model may think for before each reply, if it can. Thinking is off when absent.
    pub thinking: Option<usize>,
}

impl Options {
    pub fn devices(&self) -> impl Iterator<Item = &Kernels> {
        [&self.kernels].into_iter().chain(&self.replicas)
    }
}

/// Evaluates `$body` with `$backend` bound to a function that makes the backend for these settings.
macro_rules! with_backend {
    ($kernels:expr, $precision:expr, $backend:ident => $body:expr) => {
        match $kernels {
            Kernels::Cpu(isa) => {
                let $backend = || $crate::engine::backend::cpu::Cpu { isa: *isa, precision: $precision };
                $body
            }
            #[cfg(feature = "cuda")]
            Kernels::Candle(device @ candle_core::Device::Cuda(cuda), groups)
                if $precision != $crate::engine::options::Precision::F32 =>
            {
                let $backend = || $crate::engine::backend::gpu::Fused {
                    twin: $precision.portable(device, $kernels),
                    launcher: std::sync::Arc::new($crate::engine::backend::gpu::cuda::Cuda(cuda.clone())),
                    groups: groups.clone(),
                };
                $body
            }
            #[cfg(feature = "metal")]
            Kernels::Candle(device @ candle_core::Device::Metal(metal), groups)
                if $precision != $crate::engine::options::Precision::F32 =>
            {
                let $backend = || $crate::engine::backend::gpu::Fused {
                    twin: $precision.portable(device, $kernels),
                    launcher: std::sync::Arc::new($crate::engine::backend::gpu::metal::Metal::new(metal, groups)),
                    groups: groups.clone(),
                };
                $body
            }
            Kernels::Candle(device, _) => {
                let $backend = || $precision.portable(device, $kernels);
                $body
            }
        }
    };
}
pub(super) use with_backend;
