//! Measures this machine's peak arithmetic rate and memory bandwidth on the current pool's threads. The benchmarks
//! compare the kernels with these figures.

use std::hint::black_box;
use std::time::Instant;

use super::buffer::Buffer;
use super::simd::{Isa, Kernel, Simd};
use crate::error::Result;

/// The number of independent sums, which is enough to hide the latency of every execution unit.
const SUMS: usize = 12;
const STEPS: usize = 4_000_000;

/// The size of the buffer that is read, which is far more than any cache holds.
const FLOATS: usize = 1 << 28;
const STREAMS: usize = 4;

/// The fastest of this many repeats counts.
const REPEATS: usize = 10;

/// Peak rates per second. A multiply-add counts as two operations.
#[derive(serde::Serialize)]
pub struct Peaks {
    pub float_operations: f64,
    pub integer_operations: f64,
    pub bytes: f64,
}

impl Peaks {
    pub fn measure(isa: Isa) -> Result<Self> {
        let threads = rayon::current_num_threads();
        let rate = |amount: usize, work: &(dyn Fn(usize) + Sync)| {
            let time_once = |_| {
                let started = Instant::now();
                rayon::broadcast(|thread| work(thread.index()));
                amount as f64 / started.elapsed().as_secs_f64()
            };
            (0..REPEATS).map(time_once).fold(0.0, f64::max)
        };
        let mut memory = Buffer::zeroed(FLOATS)?.with_huge_pages(0);
        memory.fill(1.0);
        let operations = threads * STEPS * SUMS * isa.tile_width;
        let share = FLOATS / threads;
        Ok(Self {
            float_operations: rate(operations, &|_| isa.run(Arithmetic::<false>)),
            integer_operations: rate(2 * operations, &|_| isa.run(Arithmetic::<true>)),
            bytes: rate(size_of_val(&*memory), &|thread| isa.run(Read(&memory[thread * share..][..share]))),
        })
    }
}

struct Arithmetic<const INTEGERS: bool>;

impl<const INTEGERS: bool> Kernel for Arithmetic<INTEGERS> {
    const USES_INTEGERS: bool = INTEGERS;

    #[inline(always)]
    unsafe fn run<S: Simd>(self) {
        // SAFETY: the caller vouches for `S`, and the one pointer is to a pair.
        unsafe {
            let float = S::splat(black_box(0.0));
            let (mut floats, mut integers) = black_box(([float; SUMS], [S::zero_sums(); SUMS]));
            for _ in 0..STEPS {
                // The pair is loaded anew each time, or the compiler could multiply just once.
                let pair = S::splat_pair(black_box(&[0, 0]));
                for sum in 0..SUMS {
                    if INTEGERS {
                        integers[sum] = S::dot_add(pair, pair, integers[sum]);
                    } else {
                        floats[sum] = S::mul_add(float, float, floats[sum]);
                    }
                }
            }
            black_box((floats, integers));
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
