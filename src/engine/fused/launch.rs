//! Launching a kernel by name, on a GPU or in the tests' emulator.

use candle_core::{DType, Device, Shape, Tensor};

use crate::error::{Error, Result};

pub enum Argument<'a> {
    Pointer(&'a Tensor),
    Null,
    Word(u32),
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

impl From<f32> for Argument<'_> {
    fn from(value: f32) -> Self {
        Self::Word(value.to_bits())
    }
}

pub trait Launcher: Send + Sync + std::fmt::Debug {
    /// Where a bf16, f32 or u32 tensor's storage begins.
    fn base_address(&self, tensor: &Tensor) -> Result<u64>;

    fn address(&self, tensor: &Tensor) -> Result<u64> {
        if !tensor.is_contiguous() {
            return Err(Error::failure("the kernels need contiguous tensors"));
        }
        Ok(self.base_address(tensor)? + (tensor.layout().start_offset() * tensor.dtype().size_in_bytes()) as u64)
    }

    /// Each argument is in the low bytes of its word.
    ///
    /// # Safety
    /// As for [`Launcher::run`].
    unsafe fn launch(&self, kernel: &str, grid: [u32; 2], threads: u32, arguments: &[u64]) -> Result<()>;

    /// # Safety
    /// The arguments must be those of the kernel's signature, and its tensors as large as it takes them to be.
    unsafe fn run(&self, kernel: &str, grid: [usize; 2], threads: usize, arguments: &[Argument]) -> Result<()> {
        let word = |argument: &Argument| match argument {
            Argument::Null => Ok(0),
            Argument::Word(word) => Ok(u64::from(*word)),
            Argument::Pointer(tensor) => self.address(tensor),
        };
        let words = arguments.iter().map(word).collect::<Result<Vec<_>>>()?;
        // SAFETY: the caller's conditions, passed on.
        unsafe { self.launch(kernel, grid.map(|blocks| blocks as u32), threads as u32, &words) }
    }
}

/// A tensor that a kernel is about to fill.
pub fn unwritten(shape: impl Into<Shape>, dtype: DType, device: &Device) -> Result<Tensor> {
    // SAFETY: any bits are a number, and every caller has it written before it is read.
    Ok(unsafe { Tensor::empty(shape, dtype, device) }?)
}

/// Sends lists of words in one transfer. An empty list comes back as one word, which is never read.
pub fn upload<const N: usize>(lists: [&[u32]; N], device: &Device) -> Result<[Tensor; N]> {
    let all = Tensor::from_iter(lists.into_iter().flatten().copied().chain([0]), device)?;
    let (mut views, mut start) = (Vec::new(), 0);
    for list in lists {
        views.push(all.narrow(0, start, list.len().max(1))?);
        start += list.len();
    }
    Ok(views.try_into().expect("there is a view of each list"))
}
