//! Tiles for the instructions that multiply short runs of 8- or 16-bit numbers, and add each run into one sum.
//!
//! They share one layout. A panel's block is `[run of inputs][column][input]`, padded with zeros to a multiple of
//! [`DEPTH_MULTIPLE`] inputs, and then an f32 scale for each column. Integer sums are exact, so all the kernels for one
//! integer type give the same bits.

/// Describes the kernel of a [`lanes::LaneDot`], compiled with the given target features.
macro_rules! lane_kernel {
    ($dot:ty $(, $features:literal)?) => {{
        use $crate::engine::backend::cpu::dot::lanes::{self, LaneDot};

        $(#[target_feature(enable = $features)])?
        unsafe fn multiply(pass: &mut Pass<Line<<$dot as LaneDot>::Number>>) {
            // SAFETY: the caller vouches for the features and for the pass.
            unsafe { lanes::multiply::<$dot>(pass) }
        }
        $(#[target_feature(enable = $features)])?
        unsafe fn repeat(steps: usize) -> usize {
            // SAFETY: the caller vouches for the features.
            unsafe { lanes::repeat::<$dot>(steps) }
        }
        DotKernel {
            rows: <<$dot as LaneDot>::Simd as Simd>::ROWS,
            run_bytes: lanes::RUN_BYTES,
            has_unsigned_weights: <$dot>::HAS_UNSIGNED_WEIGHTS,
            multiply,
            repeat,
        }
    }};
}

#[cfg(target_arch = "x86_64")]
pub mod amx;
#[cfg(target_arch = "aarch64")]
pub mod arm;
mod kernel;
mod lanes;
pub mod scalar;
#[cfg(target_arch = "x86_64")]
pub mod x86;

pub use self::kernel::{DEPTH_MULTIPLE, DotKernel, Line, UNSIGNED_OFFSET};
