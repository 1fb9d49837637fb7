//! The interface for launching a kernel by name, which CUDA, Metal and the tests' emulator implement.

use candle_core::{DType, Device, Shape, Tensor};

use crate::error::{Error, Result};

pub enum Argument<'a> {
    Pointer(&'a Tensor),
    Word(u32),
}

#[cfg(any(feature = "cuda", all(test, target_os = "linux")))]
impl Argument<'_> {
    /// The argument in the low bytes of a word, for a launcher that passes tensors by address.
    pub fn bits(&self, launcher: &impl Launcher) -> Result<u64> {
        match self {
            Self::Word(word) => Ok(u64::from(*word)),
            Self::Pointer(tensor) => launcher.address(tensor),
        }
    }
}

impl<'a> From<&'a Tensor> for Argument<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::Pointer(tensor)
    }
}

impl From<usize> for Argument<'_> {
    /// Saturates, so that "no window" stays wider than any context.
    fn from(count: usize) -> Self {
        Self::Word(count.try_into().unwrap_or(u32::MAX))
    }
}

impl From<bool> for Argument<'_> {
    fn from(flag: bool) -> Self {
        Self::Word(flag.into())
    }
}

impl From<f32> for Argument<'_> {
    fn from(value: f32) -> Self {
        Self::Word(value.to_bits())
    }
}

pub trait Launcher: Send + Sync + std::fmt::Debug {
    /// The address at which a bf16, f32, u32 or u8 tensor's storage begins.
    fn base_address(&self, tensor: &Tensor) -> Result<u64>;

    fn address(&self, tensor: &Tensor) -> Result<u64> {
        Ok(self.base_address(tensor)? + offset(tensor)? as u64)
    }

    /// The number of threads in a block of `read_logits` and `sort_slots`. It must equal the kernels'
    /// `SAMPLING_THREADS`.
    fn max_block_threads(&self) -> usize;

    /// Computes `x · matrixᵀ` in f32 from bf16 factors. Returns `None` if the device's library has no such product.
    fn product_f32(&self, _x: &Tensor, _matrix: &Tensor) -> Result<Option<Tensor>> {
        Ok(None)
    }

    /// # Safety
    /// The arguments must be those of the kernel's signature, and its tensors as large as it takes them to be.
    unsafe fn run(&self, kernel: &str, grid: [usize; 2], threads: usize, arguments: &[Argument]) -> Result<()>;
}

/// The distance in bytes from the start of a tensor's storage to its first element.
pub fn offset(tensor: &Tensor) -> Result<usize> {
    if !tensor.is_contiguous() {
        return Err(Error::failure("the kernels need contiguous tensors"));
    }
    Ok(tensor.layout().start_offset() * tensor.dtype().size_in_bytes())
}

/// Allocates a tensor that a kernel is about to fill.
pub fn uninitialised(shape: impl Into<Shape>, dtype: DType, device: &Device) -> Result<Tensor> {
    // SAFETY: any bits are a number, and every caller has it written before it is read.
    Ok(unsafe { Tensor::empty(shape, dtype, device) }?)
}

/// Uploads lists of words in one transfer. An empty list becomes a tensor of one word, which is never read.
pub fn upload<const N: usize>(lists: [&[u32]; N], device: &Device) -> Result<[Tensor; N]> {
    let all = Tensor::from_iter(lists.into_iter().flatten().copied().chain([0]), device)?;
    let mut views = Vec::new();
    let mut start = 0;
    for list in lists {
        views.push(all.narrow(0, start, list.len().max(1))?);
        start += list.len();
    }
    Ok(views.try_into().expect("there is a view of each list"))
}
