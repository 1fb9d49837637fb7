//! Chooses the number format that a weight matrix is held in, and loads it.

use half::{bf16, f16};

use super::dense;
use super::matmul::Packed;
use super::quantised::q4::{self, Q4};
use super::quantised::q8::{self, Q8};
use super::quantised::{GROUP_SIZE, GroupLayout, Quantised};
use super::simd::Isa;
use super::tile::Element;
use crate::engine::backend::Precision;
use crate::error::{Error, Result};
use crate::models::{Format, Weight};

/// Stacked projections, in runs of one format. There is more than one run only if a GGUF file stores some of them at
/// 4 bits and others at more.
pub struct Matrix(Vec<AnyPacked>);

enum AnyPacked {
    Bf16(Packed<bf16>),
    F16(Packed<f16>),
    F32(Packed<f32>),
    Q8(Packed<Quantised<Q8>>),
    Q4(Packed<Quantised<Q4>>),
}

macro_rules! with_packed {
    ($matrix:expr, $packed:ident => $body:expr) => {
        match $matrix {
            AnyPacked::Bf16($packed) => $body,
            AnyPacked::F16($packed) => $body,
            AnyPacked::F32($packed) => $body,
            AnyPacked::Q8($packed) => $body,
            AnyPacked::Q4($packed) => $body,
        }
    };
}

fn four_bit_source(stored: Format) -> Option<q4::Source> {
    match stored {
        Format::Q4_0 => Some(q4::Source::Zero),
        Format::Q4_1 => Some(q4::Source::One),
        Format::Q4K => Some(q4::Source::K),
        _ => None,
    }
}

/// Whether weights of this format are held at 4 bits, whatever the precision.
pub fn stays_at_four_bits(stored: Format) -> bool {
    four_bit_source(stored).is_some()
}

/// Whether weights of this format are multiplied in integers at this precision.
pub fn is_quantised(stored: Format, precision: Precision) -> bool {
    precision == Precision::Q8 || stored.block_size() > 1
}

pub fn bytes_per_weight(stored: Format, precision: Precision) -> f64 {
    match precision {
        _ if stays_at_four_bits(stored) => Q4::GROUP_BYTES as f64 / GROUP_SIZE as f64,
        _ if is_quantised(stored, precision) => Q8::GROUP_BYTES as f64 / GROUP_SIZE as f64,
        Precision::Bf16 => 2.0,
        _ => stored.type_size() as f64,
    }
}

impl Matrix {
    pub fn load(isa: Isa, precision: Precision, parts: &[Weight]) -> Result<Self> {
        let runs = parts.chunk_by(|a, b| stays_at_four_bits(a.format) == stays_at_four_bits(b.format));
        runs.map(|parts| pack(isa, precision, parts)).collect::<Result<_>>().map(Self)
    }

    pub fn inputs(&self) -> usize {
        with_packed!(&self.0[0], packed => packed.inputs)
    }

    pub fn outputs(&self) -> usize {
        self.0.iter().map(|run| with_packed!(run, packed => packed.outputs)).sum()
    }

    /// Reads rows of an embedding table, which is never stacked.
    pub fn rows(&self, ids: &[u32]) -> Vec<f32> {
        let mut values = Vec::new();
        for id in ids {
            with_packed!(&self.0[0], packed => packed.extend_with_row(*id as usize, &mut values));
        }
        values
    }

    /// Multiplies `[rows, inputs]` activations by the matrix, giving `[rows, outputs]`.
    pub fn multiply(&self, x: &[f32]) -> Vec<f32> {
        let multiply = |run: &AnyPacked| with_packed!(run, packed => packed.multiply(x));
        if let [only] = &self.0[..] {
            return multiply(only);
        }
        let products: Vec<_> = self.0.iter().map(multiply).collect();
        let rows = x.len() / self.inputs();
        let mut joined = Vec::with_capacity(rows * self.outputs());
        for row in 0..rows {
            for product in &products {
                let outputs = product.len() / rows;
                joined.extend_from_slice(&product[row * outputs..][..outputs]);
            }
        }
        joined
    }
}

/// Packs parts of which all or none have 4 bits.
fn pack(isa: Isa, precision: Precision, parts: &[Weight]) -> Result<AnyPacked> {
    let format = parts[0].format;
    let inputs = parts[0].shape[1];
    if let Some(sources) = parts.iter().map(|part| four_bit_source(part.format)).collect::<Option<Vec<_>>>() {
        let rows =
            sources.into_iter().zip(parts).flat_map(|(source, part)| stored_rows(part).map(move |row| (source, row)));
        return q4::pack(isa, inputs, &Vec::from_iter(rows)).map(AnyPacked::Q4);
    }
    if parts.iter().any(|part| is_quantised(part.format, precision)) && inputs.is_multiple_of(GROUP_SIZE) {
        let shape = (parts.iter().map(Weight::rows).sum(), inputs);
        return q8::pack(isa, shape, |rows| stacked_rows(parts, rows)).map(AnyPacked::Q8);
    }
    if parts.iter().any(|part| part.format != format) {
        return Err(Error::input("the projections of one layer are stored in different number formats"));
    }
    let rows: Vec<_> = parts.iter().flat_map(stored_rows).collect();
    // Widening is exact, so `Precision::F32` has no need to store wider weights.
    Ok(match (format, precision) {
        (Format::BF16, _) => AnyPacked::Bf16(dense::pack(isa, &rows, |w: bf16| w)?),
        (Format::F16, Precision::Bf16) => AnyPacked::Bf16(dense::pack(isa, &rows, |w: f16| bf16::narrow(w.widen()))?),
        (Format::F16, _) => AnyPacked::F16(dense::pack(isa, &rows, |w: f16| w)?),
        (_, Precision::Bf16) => AnyPacked::Bf16(dense::pack(isa, &rows, bf16::narrow)?),
        _ => AnyPacked::F32(dense::pack(isa, &rows, |w: f32| w)?),
    })
}

fn stored_rows(part: &Weight) -> impl Iterator<Item = &[u8]> {
    part.bytes.chunks_exact(part.shape[1] / part.format.block_size() * part.format.type_size())
}

/// Reads some rows of the matrix that `parts` form when they are stacked.
fn stacked_rows(parts: &[Weight], rows: std::ops::Range<usize>) -> Result<Vec<f32>> {
    let mut pieces = Vec::new();
    let mut first = 0;
    for part in parts {
        let start = rows.start.saturating_sub(first).min(part.rows());
        let end = rows.end.saturating_sub(first).min(part.rows());
        if start < end {
            pieces.push(part.rows_to_f32(start..end)?);
        }
        first += part.rows();
    }
    Ok(if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat() })
}

#[cfg(test)]
mod tests {
    use candle_core::quantized::QTensor;
    use candle_core::{Device, Tensor};
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    const INPUTS: usize = 768;

    /// Random rows whose groups differ in size and in mean, so that every bit of the stored scales matters.
    fn random_rows(rows: usize, seed: u64) -> Tensor {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut values = Vec::new();
        for _ in 0..rows * INPUTS / GROUP_SIZE {
            let range = rng.random_range(-1.0..-0.05)..rng.random_range(0.05..1.0_f32);
            values.extend((0..GROUP_SIZE).map(|_| rng.random_range(range.clone())));
        }
        Tensor::from_vec(values, (rows, INPUTS), &Device::Cpu).unwrap()
    }

    /// A quantised weight, and its values as candle dequantises them.
    fn quantise(format: Format, rows: usize) -> (Weight, Tensor) {
        let stored = QTensor::quantize(&random_rows(rows, rows as u64), format).unwrap();
        let bytes = Box::new(stored.data().unwrap().into_owned());
        (Weight { bytes, format, shape: vec![rows, INPUTS] }, stored.dequantize(&Device::Cpu).unwrap())
    }

    fn flat(tensor: &Tensor) -> Vec<f32> {
        tensor.flatten_all().unwrap().to_vec1().unwrap()
    }

    fn max_difference(actual: &[f32], expected: &Tensor) -> f32 {
        assert_eq!(actual.len(), expected.elem_count());
        actual.iter().zip(flat(expected)).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap()
    }

    #[test]
    fn four_bit_weights_are_held_as_candle_dequantises_them() {
        // Only q4_K's scale and offset are rounded, each by at most 2^-11 of 2 and of 1.
        for (format, tolerance) in [(Format::Q4_0, 0.0), (Format::Q4_1, 1e-6), (Format::Q4K, 1.5e-3)] {
            for isa in Isa::available() {
                let (weight, expected) = quantise(format, 37);
                let matrix = Matrix::load(isa, Precision::Auto, &[weight]).unwrap();
                assert!(matches!(matrix.0[..], [AnyPacked::Q4(_)]));
                let difference = max_difference(&matrix.rows(&Vec::from_iter(0..37)), &expected);
                assert!(difference <= tolerance, "{format:?} on {} is off by {difference}", isa.name);
            }
        }
    }

    #[test]
    fn a_stack_of_mixed_formats_multiplies_as_its_dequantised_parts_do() {
        let parts = [(Format::Q4K, 40), (Format::Q4_0, 9), (Format::Q8_0, 21), (Format::Q4_1, 16)];
        let (weights, wide): (Vec<_>, Vec<_>) = parts.into_iter().map(|(format, rows)| quantise(format, rows)).unzip();
        let matrix = Matrix::load(Isa::available()[0], Precision::Auto, &weights).unwrap();
        assert!(matches!(matrix.0[..], [AnyPacked::Q4(_), AnyPacked::Q8(_), AnyPacked::Q4(_)]));
        let x = random_rows(7, 1);
        let expected = x.matmul(&Tensor::cat(&wide, 0).unwrap().t().unwrap()).unwrap();
        // The products are about 5 in size.
        assert!(max_difference(&matrix.multiply(&flat(&x)), &expected) < 0.02);
    }
}
