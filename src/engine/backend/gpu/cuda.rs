//! The launcher for an NVIDIA GPU, and what the driver says about one.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use candle_core::cuda_backend::cudarc::cublas::{self, sys as blas};
use candle_core::cuda_backend::cudarc::driver::result::mem_pool;
use candle_core::cuda_backend::cudarc::driver::sys::{CUmemPool_attribute, CUmemoryPool};
use candle_core::cuda_backend::cudarc::driver::{self, DevicePtr, LaunchConfig, PushKernelArg};
use candle_core::cuda_backend::{WrapErr, kernels};
use candle_core::{CudaDevice, DType, Storage, Tensor};

use super::launch::{Argument, Launcher, uninitialised};
use crate::error::{Error, Result};

/// Our compiled kernels.
struct Ptx {
    text: Cow<'static, str>,
    /// A short hash of the text, or `None` for the kernels that are built into the binary.
    custom_hash: Option<String>,
}

/// Holds the built-in kernels, unless `HEARSAY_PTX` names a file to use instead.
static PTX: LazyLock<Result<Ptx>> = LazyLock::new(|| {
    let Some(path) = std::env::var_os("HEARSAY_PTX").filter(|path| !path.is_empty()) else {
        return Ok(Ptx { text: include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx")).into(), custom_hash: None });
    };
    let refuse = |cause: &dyn std::fmt::Display| {
        Error::in_file(Path::new(&path), cause).help("HEARSAY_PTX names the output of `nvcc --ptx`")
    };
    let text = std::fs::read_to_string(&path).map_err(|e| refuse(&e))?;
    if text.contains('\0') || !text.contains(".entry") {
        return Err(refuse(&"this is not PTX"));
    }
    let hash = blake3::hash(text.as_bytes()).to_hex()[..16].to_owned();
    Ok(Ptx { text: text.into(), custom_hash: Some(hash) })
});

fn ptx() -> Result<&'static Ptx> {
    PTX.as_ref().map_err(Error::clone)
}

/// The version of the toolkit that this binary was built with, as 1000 × major + 10 × minor.
pub const TOOLKIT: u32 = driver::sys::CUDA_VERSION;

/// Formats a version such as [`TOOLKIT`] as `major.minor`.
pub fn format_version(version: u32) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}

#[derive(Debug)]
pub struct Cuda(pub CudaDevice);

impl Cuda {
    pub fn count() -> Result<usize> {
        Ok(driver::CudaContext::device_count().w()? as usize)
    }

    /// Fails if the driver is too old to compile this build's PTX.
    pub fn check_driver() -> Result<()> {
        let mut version = 0;
        // SAFETY: the call writes one integer, and needs no device.
        unsafe { driver::sys::cuDriverGetVersion(&raw mut version) }.result().w()?;
        if version as u32 >= TOOLKIT {
            return Ok(());
        }
        let has = format_version(version as u32);
        let needs = format_version(TOOLKIT);
        Err(Error::failure(format!("the driver supports CUDA {has}, and this build needs {needs}"))
            .help(format!("update the driver, or build again with the toolkit {has}")))
    }

    /// What candle's kernels were compiled for, such as `sm_90a`.
    pub fn build_target() -> &'static str {
        kernels::AFFINE.ptx().lines().find_map(|line| line.strip_prefix(".target ")).unwrap_or_default().trim()
    }

    /// The card's compute capability, as 10 × major + minor.
    pub fn capability(&self) -> Result<u32> {
        let (major, minor) = self.0.cuda_stream().context().compute_capability().w()?;
        Ok((10 * major + minor) as u32)
    }

    /// A short hash of the file that `HEARSAY_PTX` names, or `None` if the built-in kernels are in use.
    pub fn custom_ptx_hash() -> Result<Option<&'static str>> {
        Ok(ptx()?.custom_hash.as_deref())
    }

    pub fn name(&self) -> Result<String> {
        Ok(self.0.cuda_stream().context().name().w()?)
    }

    pub fn free_bytes(&self) -> Result<u64> {
        self.return_memory()?;
        Ok(driver::result::mem_get_info().w()?.0 as u64)
    }

    /// Makes allocations cheap. By default each creates two events, and the pool gives up what has been freed at
    /// every synchronisation, so each step would map its memory anew.
    pub fn configure(&self) -> Result<()> {
        // SAFETY: a tensor is made, used and freed in one thread, and so in one stream.
        unsafe { self.0.disable_event_tracking() };
        let Some(pool) = self.pool()? else { return Ok(()) };
        let threshold = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        let mut bytes = u64::MAX;
        // SAFETY: the pool is this open device's, and the attribute is a u64.
        Ok(unsafe { mem_pool::set_attribute(pool, threshold, (&raw mut bytes).cast()) }.w()?)
    }

    /// Returns all freed memory from the pool to the device.
    pub fn return_memory(&self) -> Result<()> {
        // Freed memory reaches the pool only once its stream has caught up.
        self.0.cuda_stream().synchronize().w()?;
        let Some(pool) = self.pool()? else { return Ok(()) };
        // SAFETY: the pool is this open device's, and memory in use is never trimmed.
        Ok(unsafe { mem_pool::trim_to(pool, 0) }.w()?)
    }

    /// The memory pool that candle's tensors come from, or `None` on a device without pools.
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
        let stream = self.0.cuda_stream();
        let (storage, _) = tensor.storage_and_layout();
        // All work is on this one stream, so it needs no events to order it.
        Ok(match (&*storage, tensor.dtype()) {
            (Storage::Cuda(storage), DType::BF16) => storage.as_cuda_slice::<half::bf16>()?.device_ptr(&stream).0,
            (Storage::Cuda(storage), DType::F32) => storage.as_cuda_slice::<f32>()?.device_ptr(&stream).0,
            (Storage::Cuda(storage), DType::U32) => storage.as_cuda_slice::<u32>()?.device_ptr(&stream).0,
            (Storage::Cuda(storage), DType::U8) => storage.as_cuda_slice::<u8>()?.device_ptr(&stream).0,
            _ => return Err(Error::failure("the kernels need bf16, f32, u32 or u8 tensors on the GPU")),
        })
    }

    fn max_block_threads(&self) -> usize {
        1024
    }

    fn product_f32(&self, x: &Tensor, matrix: &Tensor) -> Result<Option<Tensor>> {
        let (rows, inputs) = x.dims2()?;
        let outputs = matrix.dim(0)?;
        let out = uninitialised((rows, outputs), DType::F32, x.device())?;
        let alpha = 1.0_f32;
        let beta = 0.0_f32;
        // cuBLAS is column-major, so it computes the transpose: `matrix · xᵀ`.
        // SAFETY: the three tensors are contiguous, with these shapes and formats, and the handle has their stream.
        let product = unsafe {
            cublas::result::gemm_ex(
                *self.0.cublas_handle().handle(),
                blas::cublasOperation_t::CUBLAS_OP_T,
                blas::cublasOperation_t::CUBLAS_OP_N,
                outputs as i32,
                rows as i32,
                inputs as i32,
                (&raw const alpha).cast(),
                self.address(matrix)? as _,
                blas::cudaDataType_t::CUDA_R_16BF,
                inputs as i32,
                self.address(x)? as _,
                blas::cudaDataType_t::CUDA_R_16BF,
                inputs as i32,
                (&raw const beta).cast(),
                self.address(&out)? as _,
                blas::cudaDataType_t::CUDA_R_32F,
                outputs as i32,
                blas::cublasComputeType_t::CUBLAS_COMPUTE_32F,
                blas::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        };
        product.w()?;
        Ok(Some(out))
    }

    unsafe fn run(&self, kernel: &str, grid: [usize; 2], threads: usize, arguments: &[Argument]) -> Result<()> {
        let function = self.0.get_or_load_custom_func(kernel, "hearsay", &ptx()?.text)?;
        let words = arguments.iter().map(|argument| argument.bits(self)).collect::<Result<Vec<_>>>()?;
        let mut launch = function.builder();
        for word in &words {
            launch.arg(word);
        }
        let [x, y, threads] = [grid[0], grid[1], threads].map(|count| count as u32);
        let shape = LaunchConfig { grid_dim: (x, y, 1), block_dim: (threads, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: the caller upholds this method's conditions. The driver reads as many of a word's bytes as its
        // parameter has.
        unsafe { launch.launch(shape) }.w()?;
        Ok(())
    }
}
