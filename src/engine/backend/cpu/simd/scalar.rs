//! The fallback in plain Rust. It has the tile shape of AVX-512, so that this shape is tested on every machine.

use std::array::from_fn;

use super::{Simd, bf16, f16};

pub struct Scalar;

impl Simd for Scalar {
    const LANES: usize = 16;
    const ROWS: usize = 12;
    type Vector = [f32; 16];
    type Pairs = [[i16; 2]; 16];
    type Sums = [i32; 16];

    instructions! {
        splat(value: f32) -> [f32; 16] = [value; 16];
        load(from: *const f32) -> [f32; 16] = from.cast::<[f32; 16]>().read();
        load_f16(from: *const f16) -> [f32; 16] = from.cast::<[f16; 16]>().read().map(f16::to_f32);
        load_bf16_pairs(from: *const bf16) -> [[f32; 16]; 2] =
            [0, 1].map(|odd| from_fn(|lane| from.add(2 * lane + odd).read().to_f32()));
        store(to: *mut f32, value: [f32; 16]) = to.cast::<[f32; 16]>().write(value);
        add(a: [f32; 16], b: [f32; 16]) -> [f32; 16] = from_fn(|lane| a[lane] + b[lane]);
        mul(a: [f32; 16], b: [f32; 16]) -> [f32; 16] = from_fn(|lane| a[lane] * b[lane]);
        mul_add(a: [f32; 16], b: [f32; 16], c: [f32; 16]) -> [f32; 16] = mul_add(&a, &b, &c);

        splat_sum(value: i32) -> [i32; 16] = [value; 16];
        load_pairs(from: *const i16) -> Self::Pairs = from.cast::<Self::Pairs>().read();
        load_i8_pairs(from: *const i8) -> Self::Pairs =
            from.cast::<[[i8; 2]; 16]>().read().map(|pair| pair.map(i16::from));
        load_u4_pairs(from: *const u16, shift: u8) -> Self::Pairs = nibbles(&*from.cast(), shift);
        splat_pair(from: *const [i16; 2]) -> Self::Pairs = [from.read(); 16];
        dot_add(a: Self::Pairs, b: Self::Pairs, c: [i32; 16]) -> [i32; 16] = dot_add(&a, &b, &c);
        to_float(sums: [i32; 16]) -> [f32; 16] = sums.map(|sum| sum as f32);
    }
}

// These three are not inlined. Unrolled into every tile, they would take longer to compile than all other kernels.
#[inline(never)]
fn mul_add(a: &[f32; 16], b: &[f32; 16], c: &[f32; 16]) -> [f32; 16] {
    from_fn(|lane| a[lane].mul_add(b[lane], c[lane]))
}

#[inline(never)]
fn nibbles(words: &[[u16; 2]; 16], shift: u8) -> [[i16; 2]; 16] {
    words.map(|pair| pair.map(|word| (word >> shift & 0xf).cast_signed()))
}

#[inline(never)]
fn dot_add(a: &[[i16; 2]; 16], b: &[[i16; 2]; 16], c: &[i32; 16]) -> [i32; 16] {
    let product = |lane: usize, half: usize| i32::from(a[lane][half]) * i32::from(b[lane][half]);
    from_fn(|lane| product(lane, 0) + product(lane, 1) + c[lane])
}
