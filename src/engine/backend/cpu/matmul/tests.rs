//! Tests the matrix products against plain f64 loops. The tests need nothing but the kernels, so that
//! `scripts/check-neon` can build them alone.

use half::{bf16, f16};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::super::dense;
use super::super::quantised::Quantised;
use super::super::quantised::q4::{self, Source};
use super::super::quantised::q8::{self, Q8};
use super::super::tile::Element;
use super::*;

fn check_products<E: Element>() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    // The sizes lie around the edges of a tile, a panel and a block.
    for (rows, inputs, outputs) in
        [(1, 1, 1), (1, 300, 1100), (2, 255, 15), (2, 300, 1100), (7, 256, 33), (13, 257, 64), (25, 601, 290)]
    {
        let x: Vec<f32> = (0..rows * inputs).map(|_| rng.random_range(-1.0..1.0)).collect();
        let weights: Vec<E> = (0..outputs * inputs).map(|_| E::narrow(rng.random_range(-1.0..1.0))).collect();
        let weight_rows: Vec<&[u8]> = weights.chunks(inputs).map(bytemuck::cast_slice).collect();
        let dot = |x: &[f32], w: &[E]| x.iter().zip(w).map(|(x, w)| f64::from(*x) * f64::from(w.widen())).sum::<f64>();
        let exact: Vec<_> = x.chunks(inputs).flat_map(|x| weights.chunks(inputs).map(move |w| dot(x, w))).collect();

        for isa in Isa::available() {
            let packed = dense::pack(isa, &weight_rows, |w: E| w).unwrap();
            let product = packed.multiply(&x);
            assert_eq!(product.len(), exact.len());
            let worst = product.iter().zip(&exact).map(|(a, b)| (f64::from(*a) - b).abs()).fold(0.0, f64::max);
            assert!(worst < 1e-4, "{} is off by {worst} at {rows} × {inputs} × {outputs}", isa.name);

            let alone: Vec<_> = x.chunks(inputs).flat_map(|row| packed.multiply(row)).collect();
            assert_eq!(alone, product, "{}: a row's bits depend on its batch", isa.name);

            let mut unpacked = Vec::new();
            for output in 0..outputs {
                packed.extend_with_row(output, &mut unpacked);
            }
            assert_eq!(unpacked, weights.iter().map(|w| w.widen()).collect::<Vec<_>>());
        }
    }
}

#[test]
fn products_match_a_plain_f64_loop_in_every_format_and_instruction_set() {
    check_products::<bf16>();
    check_products::<f16>();
    check_products::<f32>();
}

fn eight_bit(isa: Isa, weights: &[f32], inputs: usize) -> Packed<Quantised<Q8>> {
    let rows = |rows: std::ops::Range<usize>| Ok(weights[rows.start * inputs..rows.end * inputs].to_vec());
    q8::pack(isa, (weights.len() / inputs, inputs), rows).unwrap()
}

#[test]
fn eight_bit_products_match_a_plain_f64_loop_with_the_same_bits_in_every_batch_and_instruction_set() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for (rows, inputs, outputs) in [(1, 32, 1), (2, 288, 1100), (7, 256, 33), (13, 96, 64), (25, 608, 290)] {
        // The rows have very different sizes, and the first group has the largest sum that a group can have.
        let mut x: Vec<f32> =
            (0..rows * inputs).map(|at| rng.random_range(-1.0..1.0) * 10_f32.powi((at / inputs) as i32 - 9)).collect();
        let mut weights: Vec<f32> = (0..outputs * inputs).map(|_| rng.random_range(-1.0..1.0)).collect();
        x[..32].fill(-1e-9);
        weights[..32].fill(1.0);

        let scalar = eight_bit(*Isa::available().last().unwrap(), &weights, inputs);
        let expected = scalar.multiply(&x);
        let mut held = Vec::new();
        for output in 0..outputs {
            scalar.extend_with_row(output, &mut held);
        }
        for (x, products) in x.chunks(inputs).zip(expected.chunks(outputs)) {
            let size = x.iter().fold(0.0, |max, x| f64::from(x.abs()).max(max));
            for (w, product) in held.chunks(inputs).zip(products) {
                let exact: f64 = x.iter().zip(w).map(|(x, w)| f64::from(*x) * f64::from(*w)).sum();
                assert!((f64::from(*product) - exact).abs() < 1e-3 * size, "{product} is not {exact}");
            }
        }
        for isa in Isa::available() {
            let packed = eight_bit(isa, &weights, inputs);
            assert_eq!(packed.multiply(&x), expected, "{}", isa.name);
            let alone: Vec<_> = x.chunks(inputs).flat_map(|row| packed.multiply(row)).collect();
            assert_eq!(alone, expected, "{}: a row's bits depend on its batch", isa.name);
        }
    }
}

#[test]
fn four_bit_products_match_a_plain_f64_loop_with_the_same_bits_in_every_batch_and_instruction_set() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    for (rows, inputs, outputs) in [(1, 32, 1), (2, 288, 1100), (7, 256, 33), (13, 96, 64), (25, 608, 290)] {
        let x: Vec<f32> = (0..rows * inputs).map(|_| rng.random_range(-1.0..1.0)).collect();
        // These are blocks of q4_1, beside the weights that they stand for.
        let mut stored = Vec::new();
        let mut weights = Vec::new();
        for _ in 0..outputs * inputs / 32 {
            let [scale, offset] = [0.0..0.1, -1.0..0.0].map(|range| f16::from_f32(rng.random_range(range)));
            let integers: [u8; 32] = std::array::from_fn(|_| rng.random_range(0..16));
            stored.extend([scale.to_le_bytes(), offset.to_le_bytes()].concat());
            stored.extend((0..16).map(|at| integers[at] | integers[at + 16] << 4));
            weights.extend(integers.map(|integer| scale.to_f64() * f64::from(integer) + offset.to_f64()));
        }
        let stored_rows: Vec<_> = stored.chunks(stored.len() / outputs).map(|row| (Source::One, row)).collect();
        let pack = |isa| q4::pack(isa, inputs, &stored_rows).unwrap();

        let expected = pack(*Isa::available().last().unwrap()).multiply(&x);
        for (x, products) in x.chunks(inputs).zip(expected.chunks(outputs)) {
            for (w, product) in weights.chunks(inputs).zip(products) {
                let exact: f64 = x.iter().zip(w).map(|(x, w)| f64::from(*x) * w).sum();
                assert!((f64::from(*product) - exact).abs() < 1e-3, "{product} is not {exact}");
            }
        }
        for isa in Isa::available() {
            let packed = pack(isa);
            assert_eq!(packed.multiply(&x), expected, "{}", isa.name);
            let alone: Vec<_> = x.chunks(inputs).flat_map(|row| packed.multiply(row)).collect();
            assert_eq!(alone, expected, "{}: a row's bits depend on its batch", isa.name);
        }
    }
}

#[test]
fn rounding_to_integers_keeps_zeros_and_hides_no_value_that_is_not_finite() {
    for isa in Isa::available() {
        let product = |weight: f32, input: f32| {
            let with = |value| [&[value][..], &[0.0; 31]].concat();
            eight_bit(isa, &with(weight), 32).multiply(&with(input))[0]
        };
        assert_eq!([product(0.0, 1.0), product(1.0, 0.0)], [0.0; 2]);
        for bad in [f32::NAN, f32::INFINITY] {
            assert!(!product(bad, 1.0).is_finite() && !product(1.0, bad).is_finite(), "{}", isa.name);
        }
    }
}
