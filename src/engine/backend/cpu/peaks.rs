//! Measures this machine's peak arithmetic rate and memory bandwidth on the current pool's threads. The benchmarks
//! compare the kernels with these figures.

use std::hint::black_box;
use std::time::Instant;

use super::buffer::Buffer;
use super::isa::Isa;
use super::simd::{Kernel, Simd};
use crate::error::Result;

/// The number of independent sums, which is enough to hide the latency of every execution unit.
const SUMS: usize = 12;
const STEPS: usize = 2_000_000;

/// The size of the buffer that is read, which is far more than any cache holds.
const FLOATS: usize = 1 << 28;
const STREAMS: usize = 4;

/// The fastest of this many repeats counts.
const REPEATS: usize = 10;

/// Peak rates per second. A multiply-add counts as two operations.
#[derive(serde::Serialize)]
pub struct Peaks {
    pub f32_operations: f64,
    /// The rate of the CPU's best instructions for 16-bit numbers.
    pub bf16_operations: f64,
    /// The rate of the CPU's best instructions for 8-bit integers.
    pub q8_operations: f64,
    pub bytes: f64,
}

impl Peaks {
    pub fn measure(isa: Isa) -> Result<Self> {
        // `work` gets its thread's number, and returns the amount that it has done.
        let rate = |work: &(dyn Fn(usize) -> usize + Sync)| {
            let time_once = |_| {
                let started = Instant::now();
                let amount: usize = rayon::broadcast(|thread| work(thread.index())).into_iter().sum();
                amount as f64 / started.elapsed().as_secs_f64()
            };
            (0..REPEATS).map(time_once).fold(0.0, f64::max)
        };
        // SAFETY: the kernels are those of an available set.
        let dot_rate = |repeat: unsafe fn(usize) -> usize| rate(&|_| 2 * unsafe { repeat(STEPS) });
        let f32_operations = rate(&|_| {
            isa.run(MultiplyAdds);
            STEPS * SUMS * isa.tile_width
        });
        let mut memory = Buffer::zeroed(FLOATS)?.with_huge_pages(0);
        memory.fill(1.0);
        let share = FLOATS / rayon::current_num_threads();
        Ok(Self {
            f32_operations,
            bf16_operations: dot_rate(isa.bf16.map_or(isa.int16.repeat, |kernel| kernel.repeat)),
            q8_operations: dot_rate(isa.int8.repeat),
            bytes: rate(&|thread| {
                isa.run(Read(&memory[thread * share..][..share]));
                share * size_of::<f32>()
            }),
        })
    }
}

struct MultiplyAdds;

impl Kernel for MultiplyAdds {
    #[inline(always)]
    unsafe fn run<S: Simd>(self) {
        // SAFETY: the caller vouches for `S`.
        unsafe {
            let value = S::splat(black_box(0.0));
            // Each sum is hidden from the compiler apart. Hiding the array would keep it in memory.
            let mut sums = [value; SUMS];
            for sum in &mut sums {
                *sum = black_box(value);
            }
            for _ in 0..STEPS {
                for sum in &mut sums {
                    *sum = S::mul_add(value, value, *sum);
                }
            }
            for sum in sums {
                black_box(sum);
            }
        }
    }
}

struct Read<'a>(&'a [f32]);

impl Kernel for Read<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self) {
        // The gap is not a power of two, so that the streams do not meet in one set of the cache.
        let start = self.0.as_ptr();
        let gap = self.0.len() / STREAMS - 1680;
        // SAFETY: the caller vouches for `S`, and each stream stays within its part.
        unsafe {
            let mut sums = [S::splat(0.0); STREAMS];
            for at in (0..gap).step_by(S::LANES) {
                for (stream, sum) in sums.iter_mut().enumerate() {
                    let from = start.add(stream * gap + at);
                    super::prefetch::fetch::<false>(from.wrapping_add(128).cast());
                    *sum = S::add(*sum, S::load(from));
                }
            }
            black_box(sums);
        }
    }
}
