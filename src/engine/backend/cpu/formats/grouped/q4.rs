//! Weights at 4 bits, which keep the integers of GGUF's q4_0, q4_1 and q4_K.
//!
//! A quad is `[lane][2]` 16-bit words, one for each input of a pair. A word has four weights: from its lowest bits up,
//! those of the quad's first pair in the panel's two halves, and then those of its second pair.

use std::marker::PhantomData;

use half::f16;

use super::super::super::isa::Isa;
use super::super::super::matmul::{Packed, PackedMatrix};
use super::super::super::simd::Simd;
use super::{GROUP_SIZE, GroupLayout, Grouped};
use crate::error::Result;

pub struct Q4;

/// The formats of GGUF whose weights have 4 bits.
#[derive(Debug, Clone, Copy)]
pub enum Source {
    /// A block is a group: a scale, and 16 bytes of integers, from which 8 is subtracted.
    Zero,
    /// A block is a group: a scale, an offset, and 16 bytes of integers.
    One,
    /// A block is 8 groups: two factors, 12 bytes of 6-bit scales and minimums, and 128 bytes of integers.
    K,
}

/// 32 weights of a row, each of which is `scale * integer + offset`.
struct Group {
    scale: f16,
    offset: f16,
    integers: [u8; GROUP_SIZE],
}

impl Source {
    /// Reads one group of a stored row. A q4_K group's scale and offset are products, which are rounded to f16 here.
    fn group(self, row: &[u8], index: usize) -> Group {
        let half_at = |block: &[u8], at: usize| f16::from_le_bytes([block[at], block[at + 1]]);
        // The low halves of the bytes come first.
        let split = |bytes: &[u8]| std::array::from_fn(|at| bytes[at % 16] >> (at / 16 * 4) & 0xf);
        match self {
            Self::Zero => {
                let block = &row[18 * index..][..18];
                let scale = half_at(block, 0);
                Group { scale, offset: f16::from_f32(-8.0 * scale.to_f32()), integers: split(&block[2..]) }
            }
            Self::One => {
                let block = &row[20 * index..][..20];
                Group { scale: half_at(block, 0), offset: half_at(block, 2), integers: split(&block[4..]) }
            }
            Self::K => {
                let block = &row[144 * (index / 8)..][..144];
                let group = index % 8;
                // The first four groups' numbers are the low 6 bits of a byte. The others' are half of a later byte,
                // below the 2 bits that those leave.
                let six_bits = |first_byte: usize, shift: u8| match group {
                    0..4 => block[first_byte + group] & 0x3f,
                    _ => block[8 + group] >> shift & 0xf | block[first_byte + group - 4] >> 6 << 4,
                };
                // Two groups share 32 bytes, of which the first has the low halves.
                let bytes = &block[16 + group / 2 * GROUP_SIZE..][..GROUP_SIZE];
                Group {
                    scale: f16::from_f32(half_at(block, 0).to_f32() * f32::from(six_bits(4, 0))),
                    offset: f16::from_f32(-half_at(block, 2).to_f32() * f32::from(six_bits(8, 4))),
                    integers: std::array::from_fn(|at| bytes[at] >> (group % 2 * 4) & 0xf),
                }
            }
        }
    }
}

/// The index of the word that holds a weight, among its group's words, and the weight's lowest bit in that word.
#[inline(always)]
fn position(width: usize, input: usize, column: usize) -> (usize, usize) {
    let lanes = width / 2;
    let half = usize::from(column >= lanes);
    (input / 4 * width + (column - half * lanes) * 2 + input % 2, input % 4 / 2 * 8 + half * 4)
}

impl GroupLayout for Q4 {
    const BITS: usize = 4;
    const HAS_OFFSET: bool = true;

    fn integer(weights: &[u8], width: usize, input: usize, column: usize) -> i8 {
        let (word, shift) = position(width, input, column);
        (bytemuck::cast_slice::<u8, u16>(weights)[word] >> shift & 0xf) as i8
    }

    #[inline(always)]
    unsafe fn load<S: Simd>(quad: *const u8, pair: usize) -> [S::Pairs; 2] {
        let shift = 8 * pair as u8;
        // SAFETY: the caller vouches for `S` and for the quad, which is one vector of words.
        unsafe { [S::load_u4_pairs(quad.cast(), shift), S::load_u4_pairs(quad.cast(), shift + 4)] }
    }
}

/// Packs a matrix from its stored rows, each with its format.
pub fn pack(isa: Isa, inputs: usize, rows: &[(Source, &[u8])]) -> Result<Box<dyn PackedMatrix>> {
    let width = isa.tile_width;
    let packed = Packed::new(isa, Grouped::<Q4>(PhantomData), (rows.len(), inputs), |outputs, blocks| {
        let groups = blocks.into_iter().flat_map(|block| block.chunks_exact_mut(Q4::GROUP_BYTES * width));
        for (index, packed) in groups.enumerate() {
            let (header, words) = bytemuck::cast_slice_mut::<u8, u16>(packed).split_at_mut(2 * width);
            for (column, (source, row)) in rows[outputs.clone()].iter().enumerate() {
                let group = source.group(row, index);
                header[column] = group.scale.to_bits();
                header[width + column] = group.offset.to_bits();
                for (input, integer) in group.integers.into_iter().enumerate() {
                    let (word, shift) = position(width, input, column);
                    words[word] |= u16::from(integer) << shift;
                }
            }
        }
        Ok(())
    })?;
    Ok(Box::new(packed))
}
