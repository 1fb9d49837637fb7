use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

fn check_products<E: Element>() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    // Around the edges of a tile, a panel and a block.
    for (rows, inputs, outputs) in [(1, 1, 1), (2, 255, 15), (7, 256, 33), (13, 257, 64), (25, 601, 290)] {
        let x: Vec<f32> = (0..rows * inputs).map(|_| rng.random_range(-1.0..1.0)).collect();
        let weights: Vec<E> = (0..outputs * inputs).map(|_| E::narrow(rng.random_range(-1.0..1.0))).collect();
        let weight_rows: Vec<&[u8]> = weights.chunks(inputs).map(bytemuck::cast_slice).collect();
        let dot = |x: &[f32], w: &[E]| x.iter().zip(w).map(|(x, w)| f64::from(*x) * f64::from(w.widen())).sum::<f64>();
        let exact: Vec<_> = x.chunks(inputs).flat_map(|x| weights.chunks(inputs).map(move |w| dot(x, w))).collect();

        for isa in Isa::available() {
            let packed = Packed::new(isa, &weight_rows, |w: E| w).unwrap();
            let product = packed.multiply(&x);
            assert_eq!(product.len(), exact.len());
            let worst = product.iter().zip(&exact).map(|(a, b)| (f64::from(*a) - b).abs()).fold(0.0, f64::max);
            assert!(worst < 1e-4, "{} is off by {worst} at {rows} × {inputs} × {outputs}", isa.name);

            let alone: Vec<_> = x.chunks(inputs).flat_map(|row| packed.multiply(row)).collect();
            assert_eq!(alone, product, "{}: a row's bits depend on its batch", isa.name);

            let mut unpacked = Vec::new();
            (0..outputs).for_each(|output| packed.extend_with_row(output, &mut unpacked));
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
