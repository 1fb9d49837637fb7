//! The NEON instructions. Two registers act as one vector, so a tile's 24 accumulators fill most of the 32 registers.

use std::arch::aarch64::*;

use super::{Simd, bf16, f16};

type Floats = [float32x4_t; 2];
type Sums = [int32x4_t; 2];
/// Every lane's first value, and every lane's second.
type Pairs = [int16x8_t; 2];

pub struct Neon;

impl Simd for Neon {
    const LANES: usize = 8;
    const ROWS: usize = 6;
    type Vector = Floats;
    type Pairs = Pairs;
    type Sums = Sums;

    instructions! {
        splat(value: f32) -> Floats = [vdupq_n_f32(value); 2];
        load(from: *const f32) -> Floats = [vld1q_f32(from), vld1q_f32(from.add(4))];
        load_f16(from: *const f16) -> Floats =
            [0, 4].map(|at| vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from.add(at).cast()))));
        load_bf16_pairs(from: *const bf16) -> [Floats; 2] = {
            let pairs = [0, 8].map(|at| vreinterpretq_u32_u16(vld1q_u16(from.add(at).cast())));
            [
                pairs.map(|four| vreinterpretq_f32_u32(vshlq_n_u32::<16>(four))),
                pairs.map(|four| vreinterpretq_f32_u32(vandq_u32(four, vdupq_n_u32(!0xffff)))),
            ]
        };
        store(to: *mut f32, value: Floats) = {
            vst1q_f32(to, value[0]);
            vst1q_f32(to.add(4), value[1]);
        };
        add(a: Floats, b: Floats) -> Floats = [vaddq_f32(a[0], b[0]), vaddq_f32(a[1], b[1])];
        mul(a: Floats, b: Floats) -> Floats = [vmulq_f32(a[0], b[0]), vmulq_f32(a[1], b[1])];
        mul_add(a: Floats, b: Floats, c: Floats) -> Floats = [vfmaq_f32(c[0], a[0], b[0]), vfmaq_f32(c[1], a[1], b[1])];

        splat_sum(value: i32) -> Sums = [vdupq_n_s32(value); 2];
        load_pairs(from: *const i16) -> Pairs = {
            let apart = vld2q_s16(from);
            [apart.0, apart.1]
        };
        load_i8_pairs(from: *const i8) -> Pairs = {
            let apart = vld2_s8(from);
            [vmovl_s8(apart.0), vmovl_s8(apart.1)]
        };
        load_u4_pairs(from: *const u16, shift: u8) -> Pairs = {
            let apart = vld2q_s16(from.cast());
            [apart.0, apart.1].map(|words| vandq_s16(vshlq_s16(words, vdupq_n_s16(-i16::from(shift))), vdupq_n_s16(0xf)))
        };
        splat_pair(from: *const [i16; 2]) -> Pairs = from.read().map(|value| vdupq_n_s16(value));
        dot_add(a: Pairs, b: Pairs, c: Sums) -> Sums = {
            let low = |sum, half: usize| vmlal_s16(sum, vget_low_s16(a[half]), vget_low_s16(b[half]));
            [low(low(c[0], 0), 1), vmlal_high_s16(vmlal_high_s16(c[1], a[0], b[0]), a[1], b[1])]
        };
        to_float(sums: Sums) -> Floats = sums.map(|four| vcvtq_f32_s32(four));
    }
}
