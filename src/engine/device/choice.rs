//! The devices that a user can name: parsing `--device`, listing what this build can use, and opening a device.

use std::fmt;
use std::str::FromStr;

use candle_core::Device;

#[cfg(feature = "cuda")]
use crate::engine::backend::gpu::cuda::{self, Cuda};
use crate::error::{Error, Result};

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

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
            Self::Metal => f.write_str("metal"),
        }
    }
}

/// Lists the devices that this build can use here, with the CPU last. The error says why a GPU build finds no GPU.
pub fn devices() -> (Vec<DeviceChoice>, Option<Error>) {
    #[cfg(feature = "cuda")]
    let gpus = Cuda::check_driver()
        .and_then(|()| Cuda::count())
        .map(|count| (0..count).map(DeviceChoice::Cuda).collect::<Vec<_>>());
    #[cfg(not(feature = "cuda"))]
    let gpus = if cfg!(feature = "metal") {
        open(DeviceChoice::Metal).map(|_| vec![DeviceChoice::Metal])
    } else {
        Ok(Vec::new())
    };
    let gpu_error = gpus.as_ref().err().cloned();
    (gpus.unwrap_or_default().into_iter().chain([DeviceChoice::Cpu]).collect(), gpu_error)
}

/// What a machine needs to run this binary, besides its system libraries.
pub fn driver_needed() -> Option<String> {
    #[cfg(feature = "cuda")]
    return Some(format!(
        "an NVIDIA driver for CUDA {} or later and a card that runs {}",
        cuda::format_version(cuda::TOOLKIT),
        Cuda::build_target()
    ));
    #[cfg(not(feature = "cuda"))]
    None
}

pub fn open(device: DeviceChoice) -> Result<Device> {
    #[cfg(feature = "cuda")]
    if let DeviceChoice::Cuda(_) = device {
        Cuda::check_driver()?;
    }
    let (opened, feature, built) = match device {
        DeviceChoice::Auto | DeviceChoice::Cpu => return Ok(Device::Cpu),
        DeviceChoice::Cuda(ordinal) => (Device::new_cuda(ordinal), "cuda", cfg!(feature = "cuda")),
        // candle panics where there is no Metal device.
        DeviceChoice::Metal => {
            let opened = std::panic::catch_unwind(|| Device::new_metal(0));
            (opened.unwrap_or_else(|_| Err(candle_core::Error::msg("there is none"))), "metal", cfg!(feature = "metal"))
        }
    };
    opened.map_err(|cause| {
        if built {
            Error::failure(format!("cannot open {device}: {}", Error::from(cause)))
                .help("`hearsay doctor` lists the devices")
        } else {
            Error::input(format!("this build cannot use {device}"))
                .help(format!("build with `--features {feature}` as docs/gpu.md describes, or use --device cpu"))
        }
    })
}
