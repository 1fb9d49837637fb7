//! Fetches memory that is needed soon, a little at a time, in step with what a tile reads.

pub const CACHE_LINE: usize = 64;

/// How many bytes ahead each stream is fetched, which is enough to cover the latency of memory.
const LEAD: usize = 384;

/// The fixed-point value of 1 in [`Prefetch::rate`].
const RATE_UNIT: usize = 1 << 16;

/// Prefetches one cache line, into L1 if `NEAR` and otherwise into L2. Any address is allowed.
#[inline(always)]
pub fn fetch<const NEAR: bool>(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a hint reads nothing, and every x86-64 CPU has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        if NEAR { _mm_prefetch::<_MM_HINT_T0>(address.cast()) } else { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
    }
    // On other architectures, only the hardware's prefetcher is used.
    let _ = address;
}

#[derive(Clone, Copy)]
pub struct Prefetch {
    at: *const u8,
    /// Memory serves a core faster in a few streams than in one.
    streams: usize,
    /// The distance from one stream to the next, in bytes.
    gap: usize,
    /// How far each stream moves for each byte that is read.
    rate: usize,
}

impl Prefetch {
    /// Prefetches from `start` on, as fast as the tile reads.
    #[inline(always)]
    pub fn from<T>(start: *const T) -> Self {
        Self { at: start.cast(), streams: 1, gap: 0, rate: RATE_UNIT }
    }

    /// Prefetches all of `memory` in the time that the tile takes to read `bytes_read` bytes.
    #[inline(always)]
    pub fn over(memory: &[u8], bytes_read: usize) -> Self {
        let gap = memory.len() / 2;
        Self { at: memory.as_ptr(), streams: 2, gap, rate: (gap * RATE_UNIT).div_ceil(bytes_read) }
    }

    /// Prefetches just ahead of a tile that reads `memory` in `streams` equal parts at once.
    #[inline(always)]
    pub fn leading(memory: &[u8], streams: usize) -> Self {
        let at = memory.as_ptr().wrapping_add(LEAD);
        Self { at, streams, gap: memory.len() / streams, rate: RATE_UNIT / streams }
    }

    /// The same prefetch, for a tile that reads `panels` panels. A tile passes a constant, so that the compiler knows the
    /// number of streams and unrolls [`Self::advance`].
    #[inline(always)]
    pub fn for_panels(self, panels: usize) -> Self {
        debug_assert_eq!(self.streams, panels.max(2));
        Self { streams: panels.max(2), ..self }
    }

    /// Issues the prefetches that are due after the tile has read `bytes` more.
    #[inline(always)]
    pub fn advance(&mut self, bytes: usize) {
        for stream in 0..self.streams {
            for line in 0..bytes.div_ceil(CACHE_LINE * self.streams) {
                fetch::<false>(self.at.wrapping_add(stream * self.gap + line * CACHE_LINE));
            }
        }
        self.at = self.at.wrapping_add((bytes * self.rate).div_ceil(RATE_UNIT));
    }
}
