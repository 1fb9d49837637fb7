//! The integer dot products of x86's vector registers, with and without VNNI.
//!
//! AVX-512's bf16 dot product is not used. It multiplies no more numbers at a time than VNNI's for 16-bit integers, which
//! are more precise and give the same bits on every set.

use std::arch::x86_64::*;

use super::super::pass::Pass;
use super::super::simd::Simd;
use super::super::simd::x86::{Avx2, Avx512};
use super::kernel::{DotKernel, Line};
use super::lanes::{LaneDot, Words};

pub static AVX2_INT16: DotKernel<i16> = lane_kernel!(Words<Avx2<false>>, "avx2,fma");
pub static AVX2_INT8: DotKernel<i8> = lane_kernel!(Bytes256<false>, "avx2,fma");
pub static AVX2_VNNI_INT16: DotKernel<i16> = lane_kernel!(Words<Avx2<true>>, "avx2,fma,avxvnni");
pub static AVX2_VNNI_INT8: DotKernel<i8> = lane_kernel!(Bytes256<true>, "avx2,fma,avxvnni");
pub static AVX512_INT16: DotKernel<i16> = lane_kernel!(Words<Avx512<false>>, "avx512f,avx512bw");
pub static AVX512_INT8: DotKernel<i8> = lane_kernel!(Bytes512<false>, "avx512f,avx512bw");
pub static AVX512_VNNI_INT16: DotKernel<i16> = lane_kernel!(Words<Avx512<true>>, "avx512f,avx512bw,avx512vnni");
pub static AVX512_VNNI_INT8: DotKernel<i8> = lane_kernel!(Bytes512<true>, "avx512f,avx512bw,avx512vnni");

#[repr(align(64))]
struct Ones(#[allow(dead_code, reason = "only assembly reads it")] [i16; 32]);

/// This is read from memory, because AVX2's tile has no register to spare.
static ONES: Ones = Ones([1; _]);

// Without VNNI, each pair of products is first added in 16 bits. The 8-bit format rounds activations so that it fits.
pinned!(
    dot_bytes_256,
    "avx2",
    __m256i,
    ymm_reg,
    "vpmaddubsw {dots}, {a}, {b}; vpmaddwd {dots}, {dots}, [rip + {ones}]; vpaddd {sum}, {sum}, {dots}",
    dots = lateout(ymm_reg) _,
    ones = sym ONES,
);
pinned!(
    dot_bytes_512,
    "avx512f,avx512bw",
    __m512i,
    zmm_reg,
    "vpmaddubsw {dots}, {a}, {b}; vpmaddwd {dots}, {dots}, [rip + {ones}]; vpaddd {sum}, {sum}, {dots}",
    dots = lateout(zmm_reg) _,
    ones = sym ONES,
);
pinned!(vnni_bytes_256, "avxvnni", __m256i, ymm_reg, "{{vex}} vpdpbusd {sum}, {a}, {b}");
pinned!(vnni_bytes_512, "avx512f,avx512vnni", __m512i, zmm_reg, "vpdpbusd {sum}, {a}, {b}");

struct Bytes256<const VNNI: bool>;

impl<const VNNI: bool> LaneDot for Bytes256<VNNI> {
    type Simd = Avx2<VNNI>;
    type Number = i8;
    type Operand = __m256i;
    const HAS_UNSIGNED_WEIGHTS: bool = true;

    instructions! {
        load(from: *const u8) -> __m256i = _mm256_loadu_si256(from.cast());
        splat(from: *const u8) -> __m256i = _mm256_set1_epi32(from.cast::<i32>().read());
        dot_add(inputs: __m256i, weights: __m256i, sums: __m256i) -> __m256i =
            if VNNI { vnni_bytes_256(weights, inputs, sums) } else { dot_bytes_256(weights, inputs, sums) };
    }
}

struct Bytes512<const VNNI: bool>;

impl<const VNNI: bool> LaneDot for Bytes512<VNNI> {
    type Simd = Avx512<VNNI>;
    type Number = i8;
    type Operand = __m512i;
    const HAS_UNSIGNED_WEIGHTS: bool = true;

    instructions! {
        load(from: *const u8) -> __m512i = _mm512_loadu_si512(from.cast());
        splat(from: *const u8) -> __m512i = _mm512_set1_epi32(from.cast::<i32>().read());
        dot_add(inputs: __m512i, weights: __m512i, sums: __m512i) -> __m512i =
            if VNNI { vnni_bytes_512(weights, inputs, sums) } else { dot_bytes_512(weights, inputs, sums) };
    }
}
