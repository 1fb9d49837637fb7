//! The launcher for an NVIDIA GPU, and what the driver says about one.

use candle_core::cuda_backend::WrapErr;
use candle_core::cuda_backend::cudarc::driver::result::mem_pool;
use candle_core::cuda_backend::cudarc::driver::sys::{CUmemPool_attribute, CUmemoryPool};
use candle_core::cuda_backend::cudarc::driver::{self, DevicePtr, LaunchConfig, PushKernelArg};
use candle_core::{CudaDevice, DType, Storage, Tensor};

use super::launch::{Argument, Launcher};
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
        self.return_memory()?;
        Ok(driver::result::mem_get_info().w()?.0 as u64)
    }

    /// By default the pool gives up what has been freed at every wait, so each step would map its memory anew.
    pub fn keep_memory(&self) -> Result<()> {
        let Some(pool) = self.pool()? else { return Ok(()) };
        let (threshold, mut bytes) = (CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
        // SAFETY: the pool is this open device's, and the attribute is a u64.
        Ok(unsafe { mem_pool::set_attribute(pool, threshold, (&raw mut bytes).cast()) }.w()?)
    }

    /// Gives the device all that has been freed.
    pub fn return_memory(&self) -> Result<()> {
        // Freed memory reaches the pool only once its stream has caught up.
        self.0.cuda_stream().synchronize().w()?;
        let Some(pool) = self.pool()? else { return Ok(()) };
        // SAFETY: the pool is this open device's, and memory in use is never trimmed.
        Ok(unsafe { mem_pool::trim_to(pool, 0) }.w()?)
    }

    /// Where candle's tensors come from, on a device that has pools.
    fn pool(&self) -> Result<Option<CUmemoryPool>> {
        let stream = self.0.cuda_stream();
        let context = stream.context();
        // SAFETY: the handle is that of an open device.
        let pool = || unsafe { driver::result::device::get_mem_pool(context.cu_device()) };
        Ok(context.has_async_alloc().then(pool).transpose().w()?)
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

    unsafe fn run(&self, kernel: &str, grid: [usize; 2], threads: usize, arguments: &[Argument]) -> Result<()> {
        let function = self.0.get_or_load_custom_func(kernel, "hearsay", PTX)?;
        let words = arguments.iter().map(|argument| argument.bits(self)).collect::<Result<Vec<_>>>()?;
        let mut launch = function.builder();
        for word in &words {
            launch.arg(word);
        }
        let [x, y, threads] = [grid[0], grid[1], threads].map(|count| count as u32);
        let shape = LaunchConfig { grid_dim: (x, y, 1), block_dim: (threads, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: the caller's conditions. The driver reads as many of a word's bytes as its parameter has.
        unsafe { launch.launch(shape) }.w()?;
        Ok(())
    }
}
