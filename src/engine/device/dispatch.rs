//! Turns the run-time choice of [`Kernels`] into a concrete backend type, so that the decoder is compiled once for
//! each backend.

use candle_core::{DType, Device};

use super::kernels::Kernels;
use crate::engine::backend::Precision;
use crate::engine::backend::reference::{Reference, WeightStorage};

/// The reference backend for these settings. It uses one number format for dense weights, activations and KV pages.
pub fn reference_backend(device: &Device, kernels: &Kernels, precision: Precision) -> Reference {
    let uses_bf16 = precision == Precision::Bf16 || precision != Precision::F32 && !device.is_cpu();
    Reference {
        device: device.clone(),
        dtype: if uses_bf16 { DType::BF16 } else { DType::F32 },
        storage: match precision {
            _ if kernels.dequantises_weights() => WeightStorage::Dequantised,
            Precision::Q8 => WeightStorage::Quantised,
            _ => WeightStorage::AsStored,
        },
    }
}

/// Evaluates `$body` with `$backend` bound to a function that makes the backend for these settings.
macro_rules! with_backend {
    ($kernels:expr, $precision:expr, $backend:ident => $body:expr) => {
        match $kernels {
            $crate::engine::device::Kernels::Cpu(isa) => {
                let $backend = || $crate::engine::backend::cpu::Cpu { isa: *isa, precision: $precision };
                $body
            }
            #[cfg(feature = "cuda")]
            $crate::engine::device::Kernels::Candle(device @ candle_core::Device::Cuda(cuda), groups)
                if $precision != $crate::engine::backend::Precision::F32 =>
            {
                let $backend = || $crate::engine::backend::gpu::Gpu {
                    reference: $crate::engine::device::dispatch::reference_backend(device, $kernels, $precision),
                    launcher: std::sync::Arc::new($crate::engine::backend::gpu::cuda::Cuda(cuda.clone())),
                    groups: groups.clone(),
                };
                $body
            }
            #[cfg(feature = "metal")]
            $crate::engine::device::Kernels::Candle(device @ candle_core::Device::Metal(metal), groups)
                if $precision != $crate::engine::backend::Precision::F32 =>
            {
                let $backend = || $crate::engine::backend::gpu::Gpu {
                    reference: $crate::engine::device::dispatch::reference_backend(device, $kernels, $precision),
                    launcher: std::sync::Arc::new($crate::engine::backend::gpu::metal::Metal::new(metal, groups)),
                    groups: groups.clone(),
                };
                $body
            }
            $crate::engine::device::Kernels::Candle(device, _) => {
                let $backend = || $crate::engine::device::dispatch::reference_backend(device, $kernels, $precision);
                $body
            }
        }
    };
}
pub(in crate::engine) use with_backend;
