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

#[test]
fn eight_bit_weights_are_those_of_candles_q8_0_and_multiply_as_those_do() {
    let values = crate::engine::self_check::random(70 * 288, 1);
    let original = Tensor::from_slice(&values, (70, 288), &Device::Cpu).unwrap();
    let blocks = candle_core::quantized::QTensor::quantize(&original, Format::Q8_0).unwrap();
    let (rounded, x) = (blocks.dequantize(&Device::Cpu).unwrap(), original.narrow(0, 0, 13).unwrap());
    let distance =
        |a: Tensor, b: Tensor| (a - b).unwrap().abs().unwrap().max_all().unwrap().to_scalar::<f32>().unwrap();
    for isa in Isa::available() {
        let cpu = Cpu { isa, precision: Precision::Q8 };
        let load = |bytes: Vec<u8>, format| {
            cpu.matrix(&[Weight { bytes: Box::new(bytes), format, shape: vec![70, 288] }]).unwrap()
        };
        let stored = load(blocks.data().unwrap().into(), Format::Q8_0);
        assert!(distance(cpu.linear(&x, &stored).unwrap(), x.matmul(&rounded.t().unwrap()).unwrap()) < 1e-3);
        let ids = Vec::from_iter(0..70);
        assert!(distance(cpu.rows(&stored, &ids).unwrap(), rounded.clone()) < 1e-6);
        // Rounding on load moves a weight by half a step at most, and a step is at most 1/127.
        let moved = distance(
            cpu.rows(&load(bytemuck::cast_slice(&values).into(), Format::F32), &ids).unwrap(),
            original.clone(),
        );
        assert!((0.002..0.004).contains(&moved), "{moved}");
    }
}
