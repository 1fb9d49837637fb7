//! The few vector instructions that the kernels need, per instruction set, and the run-time choice
//! between them. Every set does the same arithmetic in the same order, so all give the same bits.

use half::{bf16, f16};

/// # Safety
/// Every method needs the CPU to have the instruction set, and its pointer to be valid for `LANES`
/// elements (`2 * LANES` for `load_bf16_pairs`). No alignment is needed beyond the element's.
pub trait Simd {
    const LANES: usize;
    /// Rows of a tile whose accumulators, two vectors a row, fit in registers.
    const ROWS: usize;
    type Vector: Copy;

    unsafe fn splat(value: f32) -> Self::Vector;
    unsafe fn load(from: *const f32) -> Self::Vector;
    unsafe fn load_f16(from: *const f16) -> Self::Vector;
    /// The even elements and the odd ones: a shift and a mask widen bf16 without shuffling.
    unsafe fn load_bf16_pairs(from: *const bf16) -> [Self::Vector; 2];
    unsafe fn store(to: *mut f32, value: Self::Vector);
    unsafe fn add(a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a * b + c`, rounded once.
    unsafe fn mul_add(a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// A hint only: any address is allowed.
    #[inline(always)]
    unsafe fn prefetch(_address: *const u8) {}
}

/// Work that is compiled once per instruction set. `run` and all it calls must be
/// `#[inline(always)]`, or they are compiled without the set's instructions.
pub trait Kernel {
    /// # Safety
    /// The CPU must have the instruction set `S`.
    unsafe fn run<S: Simd>(self);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Set {
    Scalar,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

/// An instruction set that this CPU has: there is no way to make any other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Isa {
    set: Set,
    pub name: &'static str,
    /// Columns of a tile: two vectors.
    pub tile_width: usize,
    pub tile_rows: usize,
}

impl Isa {
    const fn of<S: Simd>(set: Set, name: &'static str) -> Self {
        Self { set, name, tile_width: 2 * S::LANES, tile_rows: S::ROWS }
    }

    /// Fastest first.
    pub fn available() -> Vec<Self> {
        let mut sets = Vec::new();
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c") {
            if is_x86_feature_detected!("avx512f") {
                sets.push(Self::of::<x86::Avx512>(Set::Avx512, "avx512"));
            }
            sets.push(Self::of::<x86::Avx2>(Set::Avx2, "avx2"));
        }
        #[cfg(target_arch = "aarch64")]
        if std::arch::is_aarch64_feature_detected!("neon") {
            sets.push(Self::of::<arm::Neon>(Set::Neon, "neon"));
        }
        sets.push(Self::of::<Scalar>(Set::Scalar, "scalar"));
        sets
    }

    pub fn run(self, kernel: impl Kernel) {
        // SAFETY: `available` made this value only after detecting the set.
        unsafe {
            match self.set {
                Set::Scalar => kernel.run::<Scalar>(),
                #[cfg(target_arch = "x86_64")]
                Set::Avx2 => x86::run_avx2(kernel),
                #[cfg(target_arch = "x86_64")]
                Set::Avx512 => x86::run_avx512(kernel),
                #[cfg(target_arch = "aarch64")]
                Set::Neon => kernel.run::<arm::Neon>(),
            }
        }
    }
}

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

/// Plain Rust. It has the tile shape of AVX-512, so that shape is tested on every machine.
struct Scalar;

impl Simd for Scalar {
    const LANES: usize = 16;
    const ROWS: usize = 12;
    type Vector = [f32; 16];

    instructions! {
        splat(value: f32) -> [f32; 16] = [value; 16];
        load(from: *const f32) -> [f32; 16] = from.cast::<[f32; 16]>().read();
        load_f16(from: *const f16) -> [f32; 16] = from.cast::<[f16; 16]>().read().map(f16::to_f32);
        load_bf16_pairs(from: *const bf16) -> [[f32; 16]; 2] =
            [0, 1].map(|odd| std::array::from_fn(|lane| from.add(2 * lane + odd).read().to_f32()));
        store(to: *mut f32, value: [f32; 16]) = to.cast::<[f32; 16]>().write(value);
        add(a: [f32; 16], b: [f32; 16]) -> [f32; 16] = std::array::from_fn(|lane| a[lane] + b[lane]);
        mul_add(a: [f32; 16], b: [f32; 16], c: [f32; 16]) -> [f32; 16] =
            std::array::from_fn(|lane| a[lane].mul_add(b[lane], c[lane]));
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Kernel, Simd, bf16, f16};

    #[target_feature(enable = "avx2,fma,f16c")]
    pub unsafe fn run_avx2(kernel: impl Kernel) {
        // SAFETY: this function may only be called where its features are present.
        unsafe { kernel.run::<Avx2>() }
    }

    #[target_feature(enable = "avx512f,avx2,fma,f16c")]
    pub unsafe fn run_avx512(kernel: impl Kernel) {
        // SAFETY: this function may only be called where its features are present.
        unsafe { kernel.run::<Avx512>() }
    }

    pub struct Avx2;

    impl Simd for Avx2 {
        const LANES: usize = 8;
        const ROWS: usize = 6;
        type Vector = __m256;

        instructions! {
            splat(value: f32) -> __m256 = _mm256_set1_ps(value);
            load(from: *const f32) -> __m256 = _mm256_loadu_ps(from);
            load_f16(from: *const f16) -> __m256 = _mm256_cvtph_ps(_mm_loadu_si128(from.cast()));
            load_bf16_pairs(from: *const bf16) -> [__m256; 2] = {
                let pairs = _mm256_loadu_si256(from.cast());
                let odd = _mm256_and_si256(pairs, _mm256_set1_epi32(!0xffff));
                [_mm256_castsi256_ps(_mm256_slli_epi32::<16>(pairs)), _mm256_castsi256_ps(odd)]
            };
            store(to: *mut f32, value: __m256) = _mm256_storeu_ps(to, value);
            add(a: __m256, b: __m256) -> __m256 = _mm256_add_ps(a, b);
            mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fmadd_ps(a, b, c);
            prefetch(address: *const u8) = _mm_prefetch::<_MM_HINT_T1>(address.cast());
        }
    }

    pub struct Avx512;

    impl Simd for Avx512 {
        const LANES: usize = 16;
        const ROWS: usize = 12;
        type Vector = __m512;

        instructions! {
            splat(value: f32) -> __m512 = _mm512_set1_ps(value);
            load(from: *const f32) -> __m512 = _mm512_loadu_ps(from);
            load_f16(from: *const f16) -> __m512 = _mm512_cvtph_ps(_mm256_loadu_si256(from.cast()));
            load_bf16_pairs(from: *const bf16) -> [__m512; 2] = {
                let pairs = _mm512_loadu_si512(from.cast());
                let odd = _mm512_and_si512(pairs, _mm512_set1_epi32(!0xffff));
                [_mm512_castsi512_ps(_mm512_slli_epi32::<16>(pairs)), _mm512_castsi512_ps(odd)]
            };
            store(to: *mut f32, value: __m512) = _mm512_storeu_ps(to, value);
            add(a: __m512, b: __m512) -> __m512 = _mm512_add_ps(a, b);
            mul_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fmadd_ps(a, b, c);
            prefetch(address: *const u8) = _mm_prefetch::<_MM_HINT_T1>(address.cast());
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::*;

    use super::{Simd, bf16, f16};

    /// Two registers act as one vector, so a tile's 24 accumulators fill most of the 32.
    type Pair = [float32x4_t; 2];

    pub struct Neon;

    impl Simd for Neon {
        const LANES: usize = 8;
        const ROWS: usize = 6;
        type Vector = Pair;

        instructions! {
            splat(value: f32) -> Pair = [vdupq_n_f32(value); 2];
            load(from: *const f32) -> Pair = [vld1q_f32(from), vld1q_f32(from.add(4))];
            load_f16(from: *const f16) -> Pair =
                [0, 4].map(|at| vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from.add(at).cast()))));
            load_bf16_pairs(from: *const bf16) -> [Pair; 2] = {
                let pairs = [0, 8].map(|at| vreinterpretq_u32_u16(vld1q_u16(from.add(at).cast())));
                [
                    pairs.map(|four| vreinterpretq_f32_u32(vshlq_n_u32::<16>(four))),
                    pairs.map(|four| vreinterpretq_f32_u32(vandq_u32(four, vdupq_n_u32(!0xffff)))),
                ]
            };
            store(to: *mut f32, value: Pair) = {
                vst1q_f32(to, value[0]);
                vst1q_f32(to.add(4), value[1]);
            };
            add(a: Pair, b: Pair) -> Pair = [vaddq_f32(a[0], b[0]), vaddq_f32(a[1], b[1])];
            mul_add(a: Pair, b: Pair, c: Pair) -> Pair = [vfmaq_f32(c[0], a[0], b[0]), vfmaq_f32(c[1], a[1], b[1])];
        }
    }
}
