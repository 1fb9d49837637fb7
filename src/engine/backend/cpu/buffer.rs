//! Large, page-aligned, zeroed buffers. They take real memory only as they are written, and a
//! refused allocation is an error instead of an abort.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use crate::engine::memory::allocation_refused;
use crate::error::Result;

pub struct Buffer<T> {
    memory: MmapMut,
    element: PhantomData<T>,
}

impl<T: bytemuck::Pod> Buffer<T> {
    pub fn zeroed(len: usize) -> Result<Self> {
        let bytes = len * size_of::<T>();
        let memory = MmapMut::map_anon(bytes).map_err(|e| allocation_refused(bytes as u64, &e))?;
        Ok(Self { memory, element: PhantomData })
    }

    /// Asks for huge pages from byte `start` on. A buffer that is streamed often then has fewer faults and TLB misses.
    pub fn with_huge_pages(self, start: usize) -> Self {
        if start < self.memory.len() {
            // This is only a hint, so the buffer works the same if it is refused.
            #[cfg(target_os = "linux")]
            let _ = self.memory.advise_range(memmap2::Advice::HugePage, start, self.memory.len() - start);
        }
        self
    }
}

impl<T: bytemuck::Pod> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.memory)
    }
}

impl<T: bytemuck::Pod> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.memory)
    }
}
