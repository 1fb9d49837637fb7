//! How the engine runs: on which device and kernels, at what precision, within which limits.

use std::str::FromStr;

use candle_core::{DType, Device};

use super::cpu::Isa;
use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Precision {
    /// The published weights, with a 16-bit KV cache
    #[default]
    Auto,
    /// The published weights, with an f32 KV cache
    F32,
    /// Weights rounded to bf16, with a 16-bit KV cache
    Bf16,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    #[default]
    Auto,
    Cpu,
    Cuda(usize),
    Metal,
}

impl FromStr for DeviceChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "metal" => Ok(Self::Metal),
            _ => text
                .strip_prefix("cuda:")
                .and_then(|n| n.parse().ok())
                .map(Self::Cuda)
                .ok_or("expected auto, cpu, cuda:N or metal"),
        }
    }
}

/// Which backend computes.
#[derive(Debug, Clone)]
pub enum Kernels {
    Cpu(Isa),
    Portable(Device),
}

impl Kernels {
    /// `forced` names an instruction set, or `candle` for the portable backend on the CPU.
    pub fn choose(device: DeviceChoice, forced: Option<&str>) -> Result<Self> {
        let gpu = |device: candle_core::Result<Device>, kind: &str| {
            device
                .map(Self::Portable)
                .map_err(|_| Error::input(format!("this build has no {kind} device")).help("use --device cpu"))
        };
        let sets = Isa::available();
        match (device, forced) {
            (DeviceChoice::Cuda(ordinal), _) => gpu(Device::new_cuda(ordinal), "CUDA"),
            (DeviceChoice::Metal, _) => gpu(Device::new_metal(0), "Metal"),
            (_, None) => Ok(Self::Cpu(sets[0])),
            (_, Some("candle")) => Ok(Self::Portable(Device::Cpu)),
            (_, Some(name)) => sets.iter().find(|isa| isa.name == name).copied().map(Self::Cpu).ok_or_else(|| {
                let names: Vec<_> = sets.iter().map(|isa| isa.name).collect();
                Error::input(format!("this CPU cannot run the `{name}` kernels"))
                    .help(format!("choose from {}, candle", names.join(", ")))
            }),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Cpu(isa) => format!("cpu/{}", isa.name),
            Self::Portable(device) if device.is_cuda() => "candle/cuda".into(),
            Self::Portable(device) if device.is_metal() => "candle/metal".into(),
            Self::Portable(_) => "candle/cpu".into(),
        }
    }
}

impl Precision {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
        }
    }

    /// The portable backend has one format for weights, activations and pages.
    pub(super) fn portable_dtype(self, device: &Device) -> DType {
        match self {
            Self::Bf16 => DType::BF16,
            Self::Auto if !device.is_cpu() => DType::BF16,
            _ => DType::F32,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Options {
    pub kernels: Kernels,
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
}
