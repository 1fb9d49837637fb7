//! The few vector instructions that the kernels need, per instruction set, and the run-time choice
//! between them. Every set does the same arithmetic in the same order, so all give the same bits.

/// Implements `Simd` from one expression per method.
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

#[cfg(target_arch = "aarch64")]
mod arm;
pub mod math;
mod scalar;
#[cfg(target_arch = "x86_64")]
mod x86;

use half::{bf16, f16};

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
    /// Computes `a * b + c`, rounded once.
    unsafe fn mul_add(a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;

    unsafe fn zero_sums() -> Self::Sums;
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Set {
    Scalar,
    #[cfg(target_arch = "x86_64")]
    X86(x86::Set),
    #[cfg(target_arch = "aarch64")]
    Neon,
}

/// An instruction set that this CPU has: there is no way to make any other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Isa {
    set: Set,
    pub name: &'static str,
    /// The number of columns in a tile, which is two vectors.
    pub tile_width: usize,
    pub tile_rows: usize,
}

impl Isa {
    const fn of<S: Simd>(set: Set, name: &'static str) -> Self {
        Self { set, name, tile_width: 2 * S::LANES, tile_rows: S::ROWS }
    }

    /// The instruction sets that this CPU has, fastest first.
    pub fn available() -> Vec<Self> {
        let mut sets = Vec::new();
        #[cfg(target_arch = "x86_64")]
        sets.extend(x86::available());
        #[cfg(target_arch = "aarch64")]
        if std::arch::is_aarch64_feature_detected!("neon") {
            sets.push(Self::of::<arm::Neon>(Set::Neon, "neon"));
        }
        sets.push(Self::of::<scalar::Scalar>(Set::Scalar, "scalar"));
        sets
    }

    /// Has the compiler vectorise plain loops for this set. As with a `Kernel`, `work` must be `#[inline(always)]`.
    pub fn vectorise(self, work: impl FnOnce()) {
        struct Plain<F>(F);
        impl<F: FnOnce()> Kernel for Plain<F> {
            #[inline(always)]
            unsafe fn run<S: Simd>(self) {
                self.0();
            }
        }
        self.run(Plain(work));
    }

    pub fn run(self, kernel: impl Kernel) {
        // SAFETY: `available` made this value only after detecting the set.
        unsafe {
            match self.set {
                Set::Scalar => kernel.run::<scalar::Scalar>(),
                #[cfg(target_arch = "x86_64")]
                Set::X86(set) => set.run(kernel),
                #[cfg(target_arch = "aarch64")]
                Set::Neon => kernel.run::<arm::Neon>(),
            }
        }
    }
}
