//! A device together with the kernels that may run on it: how they are chosen, what they are called, and how much
//! memory the device has free.

use std::sync::{Mutex, PoisonError};

use candle_core::{Device, DeviceLocation};

#[cfg(feature = "cuda")]
use super::capability;
use super::choice::{DeviceChoice, devices, open};
use super::verification::{KernelCheck, passing_groups};
use crate::engine::backend::KernelGroup;
use crate::engine::backend::cpu::Isa;
#[cfg(feature = "cuda")]
use crate::engine::backend::gpu::cuda::Cuda;
use crate::engine::memory;
use crate::error::{Error, Result};

/// Which backend computes.
#[derive(Debug, Clone)]
pub enum Kernels {
    /// Our CPU kernels, for one instruction set.
    Cpu(Isa),
    /// Plain candle operations, except for the listed groups of GPU kernels.
    Candle(Device, Vec<KernelGroup>),
}

impl Kernels {
    /// Opens a device with the kernels that pass `check`. `forced` names a CPU instruction set, or is `candle` to use
    /// none of our kernels.
    pub fn choose(
        choice: DeviceChoice,
        forced: Option<&str>,
        check: KernelCheck,
        note: &dyn Fn(String),
    ) -> Result<Self> {
        let device = if choice == DeviceChoice::Auto { best_device(note) } else { choice };
        if device == DeviceChoice::Cpu {
            return Self::on_cpu(forced);
        }
        // The device is closed again before the check, as a GPU in exclusive mode serves one process at a time.
        Self::candle(device, &[])?.check_build()?;
        let wanted = if forced == Some("candle") { &[KernelGroup::Quantised] } else { &KernelGroup::ALL[..] };
        let groups = passing_groups(wanted, &|groups| check(device, groups), note).map_err(|cause| {
            Error::failure(format!("{device} does not compute correctly, even with plain candle operations: {cause}"))
                .help("check the driver with `hearsay doctor`, or use --device cpu")
        })?;
        Self::candle(device, &groups)
    }

    /// Opens a candle device with these kernel groups, without checking them.
    pub fn candle(device: DeviceChoice, groups: &[KernelGroup]) -> Result<Self> {
        let device = open(device)?;
        #[cfg(feature = "cuda")]
        if let Device::Cuda(device) = &device {
            Cuda(device.clone()).configure()?;
        }
        Ok(Self::Candle(device, groups.into()))
    }

    /// Fails if this build has no code for the device, and says how to build for it.
    pub fn check_build(&self) -> Result<()> {
        #[cfg(feature = "cuda")]
        if let Self::Candle(Device::Cuda(device), _) = self {
            Cuda::custom_ptx_hash()?;
            let card = Cuda(device.clone()).capability()?;
            return capability::check(Cuda::build_target(), card, self.has(KernelGroup::Quantised));
        }
        Ok(())
    }

    /// Runs `work`, which loads and serves one model, with a device handle that no other model is using. Afterwards it
    /// returns the freed memory to the device.
    ///
    /// On CUDA each thread has a stream of its own, so two models on one card must not share a cuBLAS handle and its
    /// workspace. A handle is kept for the next model, since candle never frees the scratch memory of one.
    pub fn with_device_handle<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        static IDLE: Mutex<Vec<Device>> = Mutex::new(Vec::new());
        let idle = || IDLE.lock().unwrap_or_else(PoisonError::into_inner);
        let kernels = match (self, self.location()) {
            (Self::Candle(_, groups), DeviceLocation::Cuda { gpu_id }) => {
                let kept = idle().extract_if(.., |device| device.location() == self.location()).next();
                match kept {
                    Some(device) => Self::Candle(device, groups.clone()),
                    None => Self::candle(DeviceChoice::Cuda(gpu_id), groups)?,
                }
            }
            _ => self.clone(),
        };
        // This also makes the card this thread's current one.
        kernels.return_memory()?;
        let outcome = work(&kernels);
        // If this fails, the next model's check of free memory reports it.
        let is_returned = kernels.return_memory().is_ok();
        if is_returned && let Self::Candle(device @ Device::Cuda(_), _) = kernels {
            idle().push(device);
        }
        outcome
    }

    fn on_cpu(forced: Option<&str>) -> Result<Self> {
        let sets = Isa::available();
        match forced {
            None => Ok(Self::Cpu(sets[0])),
            Some("candle") => Self::candle(DeviceChoice::Cpu, &[]),
            Some(name) => sets.iter().find(|isa| isa.name == name).copied().map(Self::Cpu).ok_or_else(|| {
                let names: Vec<_> = sets.iter().map(|isa| isa.name).collect();
                Error::input(format!("this CPU cannot run the `{name}` kernels"))
                    .help(format!("choose from {}, candle", names.join(", ")))
            }),
        }
    }

    pub fn location(&self) -> DeviceLocation {
        if let Self::Candle(device, _) = self { device.location() } else { DeviceLocation::Cpu }
    }

    pub fn is_gpu(&self) -> bool {
        matches!(self, Self::Candle(device, _) if !device.is_cpu())
    }

    pub fn has(&self, group: KernelGroup) -> bool {
        matches!(self, Self::Candle(_, groups) if groups.contains(&group))
    }

    /// Whether quantised weights are dequantised as they load, which happens on a GPU whose kernels for them failed.
    pub fn dequantises_weights(&self) -> bool {
        self.is_gpu() && !self.has(KernelGroup::Quantised)
    }

    /// Whether steps should be large. A Mac shares its memory and its GPU with the desktop, so its steps stay small.
    pub fn takes_large_steps(&self) -> bool {
        matches!(self, Self::Candle(device, _) if device.is_cuda()) && self.has(KernelGroup::Attention)
    }

    /// Names everything about the backend that can change a reply, except for a GPU's hardware.
    pub fn name(&self) -> String {
        match self {
            Self::Cpu(isa) => format!("cpu/{}", isa.name),
            Self::Candle(device, groups) => {
                let kind = if device.is_cuda() {
                    "cuda"
                } else if device.is_metal() {
                    "metal"
                } else {
                    "cpu"
                };
                let name =
                    groups.iter().fold(format!("candle/{kind}"), |name, group| format!("{name}+{}", group.name()));
                #[cfg(feature = "cuda")]
                if device.is_cuda()
                    && let Ok(Some(hash)) = Cuda::custom_ptx_hash()
                {
                    return format!("{name}+ptx-{hash}");
                }
                name
            }
        }
    }

    /// The maker's name for the CPU or the GPU.
    pub fn hardware(&self) -> Result<String> {
        #[cfg(feature = "cuda")]
        if let Self::Candle(Device::Cuda(device), _) = self {
            return Cuda(device.clone()).name();
        }
        let what = sysinfo::RefreshKind::nothing().with_cpu(sysinfo::CpuRefreshKind::nothing());
        Ok(sysinfo::System::new_with_specifics(what).cpus().first().map_or("", |cpu| cpu.brand()).into())
    }

    /// Returns to the device the memory that this thread has freed.
    fn return_memory(&self) -> Result<()> {
        match self {
            Self::Cpu(_) => Ok(()),
            #[cfg(feature = "cuda")]
            Self::Candle(Device::Cuda(device), _) => Cuda(device.clone()).return_memory(),
            Self::Candle(device, _) => Ok(device.synchronize()?),
        }
    }

    pub fn free_bytes(&self) -> Result<u64> {
        #[cfg(feature = "cuda")]
        if let Self::Candle(Device::Cuda(device), _) = self {
            return Cuda(device.clone()).free_bytes();
        }
        // Metal shares the system's memory, and may hold about two thirds of it.
        Ok(if self.is_gpu() { memory::free_bytes() / 3 * 2 } else { memory::free_bytes() })
    }
}

/// The GPU with the most free memory, or else the CPU.
fn best_device(note: &dyn Fn(String)) -> DeviceChoice {
    let (mut found, gpu_error) = devices();
    if let Some(error) = gpu_error {
        note(format!("warning: no GPU can be used: {error}"));
    }
    found.retain(|device| *device != DeviceChoice::Cpu);
    let free = |gpu: &DeviceChoice| {
        Kernels::candle(*gpu, &[])
            .and_then(|kernels| kernels.check_build().and_then(|()| kernels.free_bytes()))
            .unwrap_or(0)
    };
    found.into_iter().rev().max_by_key(free).unwrap_or(DeviceChoice::Cpu)
}
