//! The launcher for a real GPU, and what the driver says about one.

use candle_core::cuda_backend::WrapErr;
use candle_core::cuda_backend::cudarc::driver::{self, DevicePtr, LaunchConfig, PushKernelArg};
use candle_core::{CudaDevice, DType, Storage, Tensor};

use super::launch::Launcher;
use crate::error::{Error, Result};

const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"));

/// The toolkit that this binary was built with, as 1000 × major + 10 × minor.
pub const TOOLKIT: u32 = driver::sys::CUDA_VERSION;

#[derive(Debug)]
pub struct Cuda(pub CudaDevice);

impl Cuda {
    pub fn count() -> Result<usize> {
        Ok(driver::CudaContext::device_count().w()? as usize)
    }

    pub fn name(&self) -> Result<String> {
        Ok(self.0.cuda_stream().context().name().w()?)
    }

    pub fn free_bytes(&self) -> Result<u64> {
        let stream = self.0.cuda_stream();
        // Freed memory returns to the device only once its stream has caught up.
        stream.synchronize().w()?;
        Ok(driver::result::mem_get_info().w()?.0 as u64)
    }
}

impl Launcher for Cuda {
    fn base_address(&self, tensor: &Tensor) -> Result<u64> {
        let (stream, (storage, _)) = (self.0.cuda_stream(), tensor.storage_and_layout());
        // All work is on this one stream, so it needs no events to order it.
        Ok(match (&*storage, tensor.dtype()) {
            (Storage::Cuda(storage), DType::BF16) => storage.as_cuda_slice::<half::bf16>()?.device_ptr(&stream).0,
            (Storage::Cuda(storage), DType::F32) => storage.as_cuda_slice::<f32>()?.device_ptr(&stream).0,
            (Storage::Cuda(storage), DType::U32) => storage.as_cuda_slice::<u32>()?.device_ptr(&stream).0,
            _ => return Err(Error::failure("the kernels need bf16, f32 or u32 tensors on the GPU")),
        })
    }

    unsafe fn launch(&self, kernel: &str, grid: [u32; 2], threads: u32, arguments: &[u64]) -> Result<()> {
        let function = self.0.get_or_load_custom_func(kernel, "hearsay", PTX)?;
        let mut launch = function.builder();
        for argument in arguments {
            launch.arg(argument);
        }
        let shape = LaunchConfig { grid_dim: (grid[0], grid[1], 1), block_dim: (threads, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: the caller's conditions. The driver reads as many of a word's bytes as its parameter has.
        unsafe { launch.launch(shape) }.w()?;
        Ok(())
    }
}
