//! The few vector instructions that the kernels need, per instruction set. Every set does the same arithmetic in the same
//! order, so all give the same bits.

/// Implements a trait of instructions, such as `Simd`, from one expression per method.
macro_rules! instructions {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $output:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        unsafe fn $name($($argument: $type),*) $(-> $output)? {
            // SAFETY: the caller vouches for the instruction set and the pointer, as `Simd` says.
            unsafe { $body }
        }
    )*};
}

/// A tile's inner step, in assembly that is not marked pure. Otherwise the compiler regroups sums and hoists
/// loads until they no longer fit the registers, which halves the speed.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! pinned {
    ($name:ident, $features:literal, $vector:ty, $register:ident, $code:literal $(, $($operands:tt)*)?) => {
        #[inline]
        #[target_feature(enable = $features)]
        fn $name(a: $vector, b: $vector, mut sum: $vector) -> $vector {
            // SAFETY: the instructions are among the enabled features, and write these registers only.
            unsafe {
                std::arch::asm!(
                    $code,
                    a = in($register) a,
                    b = in($register) b,
                    sum = inout($register) sum,
                    $($($operands)*)?
                    options(nostack, preserves_flags),
                );
            }
            sum
        }
    };
}

#[cfg(target_arch = "aarch64")]
pub mod arm;
pub mod math;
mod scalar;
#[cfg(target_arch = "x86_64")]
pub mod x86;

use half::{bf16, f16};

pub use self::scalar::Scalar;

/// # Safety
/// Every method needs the CPU to have the instruction set, and its pointer to be valid for `LANES`
/// elements (`2 * LANES` for those that load pairs). No alignment is needed beyond the element's.
pub trait Simd {
    const LANES: usize;
    /// The number of rows in a tile whose accumulators, at two vectors a row, fit in registers.
    const ROWS: usize;
    /// An f32 in each lane.
    type Vector: Copy;
    /// Two i16 in each lane.
    type Pairs: Copy;
    /// An i32 in each lane.
    type Sums: Copy;

    unsafe fn splat(value: f32) -> Self::Vector;
    unsafe fn load(from: *const f32) -> Self::Vector;
    unsafe fn load_f16(from: *const f16) -> Self::Vector;
    /// Loads the even elements and the odd ones as two vectors, so that a shift and a mask widen bf16 without
    /// shuffling.
    unsafe fn load_bf16_pairs(from: *const bf16) -> [Self::Vector; 2];
    unsafe fn store(to: *mut f32, value: Self::Vector);
    unsafe fn add(a: Self::Vector, b: Self::Vector) -> Self::Vector;
    unsafe fn mul(a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Computes `a * b + c`, rounded once.
    unsafe fn mul_add(a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;

    unsafe fn splat_sum(value: i32) -> Self::Sums;
    unsafe fn load_pairs(from: *const i16) -> Self::Pairs;
    unsafe fn load_i8_pairs(from: *const i8) -> Self::Pairs;
    /// Loads a pair of words into each lane, and keeps the four bits of each word that start at bit `shift`.
    unsafe fn load_u4_pairs(from: *const u16, shift: u8) -> Self::Pairs;
    /// Puts the two values at `from` in every lane.
    unsafe fn splat_pair(from: *const [i16; 2]) -> Self::Pairs;
    /// Computes `a[0] * b[0] + a[1] * b[1] + c` exactly.
    unsafe fn dot_add(a: Self::Pairs, b: Self::Pairs, c: Self::Sums) -> Self::Sums;
    /// Converts to the nearest f32, with ties to even.
    unsafe fn to_float(sums: Self::Sums) -> Self::Vector;
}

/// Work that is compiled once per instruction set. `run` and all it calls must be
/// `#[inline(always)]`, or they are compiled without the set's instructions.
pub trait Kernel {
    /// Whether the kernel calls `dot_add`. Other kernels are not compiled again for sets that differ only in that.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only x86 has such sets"))]
    const USES_INTEGERS: bool = false;

    /// # Safety
    /// The CPU must have the instruction set `S`.
    unsafe fn run<S: Simd>(self);
}

/// Chooses an implementation of [`Simd`] at run time.
#[derive(Clone, Copy)]
pub enum Vectors {
    Scalar,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx2Vnni,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

impl Vectors {
    /// The rows and columns of the largest tile.
    pub fn tile_shape(self) -> (usize, usize) {
        const fn of<S: Simd>() -> (usize, usize) {
            (S::ROWS, 2 * S::LANES)
        }
        match self {
            Self::Scalar => of::<Scalar>(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 | Self::Avx2Vnni => of::<x86::Avx2<false>>(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 | Self::Avx512Vnni => of::<x86::Avx512<false>>(),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => of::<arm::Neon>(),
        }
    }

    /// # Safety
    /// The CPU must have the instructions.
    pub unsafe fn run<K: Kernel>(self, kernel: K) {
        macro_rules! compiled_for {
            ($simd:ty $(, $features:literal)?) => {{
                $(#[target_feature(enable = $features)])?
                unsafe fn run(kernel: impl Kernel) {
                    // SAFETY: this function may only be called where its features are present.
                    unsafe { kernel.run::<$simd>() }
                }
                // SAFETY: the caller vouches for the features.
                unsafe { run(kernel) }
            }};
        }
        match self {
            Self::Scalar => compiled_for!(Scalar),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Vnni if const { K::USES_INTEGERS } => {
                compiled_for!(x86::Avx512<true>, "avx2,fma,f16c,avx512f,avx512bw,avx512vnni")
            }
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Vnni | Self::Avx512 => compiled_for!(x86::Avx512<false>, "avx2,fma,f16c,avx512f,avx512bw"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2Vnni if const { K::USES_INTEGERS } => compiled_for!(x86::Avx2<true>, "avx2,fma,f16c,avxvnni"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2Vnni | Self::Avx2 => compiled_for!(x86::Avx2<false>, "avx2,fma,f16c"),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => compiled_for!(arm::Neon),
        }
    }
}
