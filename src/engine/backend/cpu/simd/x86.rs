//! The AVX2 and AVX-512 instructions, each with and without VNNI, which does `dot_add` in one instruction and not two.

use std::arch::x86_64::*;

use super::{Simd, bf16, f16};

pinned!(mul_add_256, "avx2,fma", __m256, ymm_reg, "vfmadd231ps {sum}, {a}, {b}");
pinned!(
    dot_add_256,
    "avx2",
    __m256i,
    ymm_reg,
    "vpmaddwd {dots}, {a}, {b}; vpaddd {sum}, {sum}, {dots}",
    dots = lateout(ymm_reg) _,
);
pinned!(
    dot_add_512,
    "avx512f,avx512bw",
    __m512i,
    zmm_reg,
    "vpmaddwd {dots}, {a}, {b}; vpaddd {sum}, {sum}, {dots}",
    dots = lateout(zmm_reg) _,
);
pinned!(vnni_256, "avxvnni", __m256i, ymm_reg, "{{vex}} vpdpwssd {sum}, {a}, {b}");
pinned!(vnni_512, "avx512f,avx512vnni", __m512i, zmm_reg, "vpdpwssd {sum}, {a}, {b}");

pub struct Avx2<const VNNI: bool>;

impl<const VNNI: bool> Simd for Avx2<VNNI> {
    const LANES: usize = 8;
    const ROWS: usize = 6;
    type Vector = __m256;
    type Pairs = __m256i;
    type Sums = __m256i;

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
        mul(a: __m256, b: __m256) -> __m256 = _mm256_mul_ps(a, b);
        mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = mul_add_256(a, b, c);

        splat_sum(value: i32) -> __m256i = _mm256_set1_epi32(value);
        load_pairs(from: *const i16) -> __m256i = _mm256_loadu_si256(from.cast());
        load_i8_pairs(from: *const i8) -> __m256i = _mm256_cvtepi8_epi16(_mm_loadu_si128(from.cast()));
        load_u4_pairs(from: *const u16, shift: u8) -> __m256i = {
            let words = _mm256_srl_epi16(_mm256_loadu_si256(from.cast()), _mm_cvtsi32_si128(shift.into()));
            _mm256_and_si256(words, _mm256_set1_epi16(0xf))
        };
        splat_pair(from: *const [i16; 2]) -> __m256i = _mm256_set1_epi32(from.cast::<i32>().read_unaligned());
        dot_add(a: __m256i, b: __m256i, c: __m256i) -> __m256i =
            if VNNI { vnni_256(a, b, c) } else { dot_add_256(a, b, c) };
        to_float(sums: __m256i) -> __m256 = _mm256_cvtepi32_ps(sums);
    }
}

pub struct Avx512<const VNNI: bool>;

impl<const VNNI: bool> Simd for Avx512<VNNI> {
    const LANES: usize = 16;
    const ROWS: usize = 12;
    type Vector = __m512;
    type Pairs = __m512i;
    type Sums = __m512i;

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
        mul(a: __m512, b: __m512) -> __m512 = _mm512_mul_ps(a, b);
        mul_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fmadd_ps(a, b, c);

        splat_sum(value: i32) -> __m512i = _mm512_set1_epi32(value);
        load_pairs(from: *const i16) -> __m512i = _mm512_loadu_si512(from.cast());
        load_i8_pairs(from: *const i8) -> __m512i = _mm512_cvtepi8_epi16(_mm256_loadu_si256(from.cast()));
        load_u4_pairs(from: *const u16, shift: u8) -> __m512i = {
            let words = _mm512_srl_epi16(_mm512_loadu_si512(from.cast()), _mm_cvtsi32_si128(shift.into()));
            _mm512_and_si512(words, _mm512_set1_epi16(0xf))
        };
        splat_pair(from: *const [i16; 2]) -> __m512i = _mm512_set1_epi32(from.cast::<i32>().read_unaligned());
        dot_add(a: __m512i, b: __m512i, c: __m512i) -> __m512i =
            if VNNI { vnni_512(a, b, c) } else { dot_add_512(a, b, c) };
        to_float(sums: __m512i) -> __m512 = _mm512_cvtepi32_ps(sums);
    }
}
