//! The instruction sets that the kernels are compiled for, and the run-time choice between them.

use half::bf16;

use super::dot::{DotKernel, scalar};
use super::simd::{Kernel, Simd, Vectors};

/// An instruction set that this CPU has: there is no way to make any other.
#[derive(Clone, Copy)]
pub struct Isa {
    vectors: Vectors,
    pub name: &'static str,
    /// The number of columns in a tile, which is two vectors.
    pub tile_width: usize,
    pub tile_rows: usize,
    /// Only a set with matrix instructions for bf16 has this kernel. Each such set rounds sums in a way of its own.
    pub(super) bf16: Option<&'static DotKernel<bf16>>,
    pub(super) int16: &'static DotKernel<i16>,
    pub(super) int8: &'static DotKernel<i8>,
}

impl std::fmt::Debug for Isa {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(self.name)
    }
}

impl Isa {
    /// The instruction sets that this CPU has, fastest first. The last is plain Rust.
    pub fn available() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let mut sets = x86_sets();
        #[cfg(target_arch = "aarch64")]
        let mut sets = arm_sets();
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let mut sets = Vec::new();
        sets.push(Self::new("scalar", Vectors::Scalar, &scalar::INT16, &scalar::INT8));
        sets
    }

    fn new(name: &'static str, vectors: Vectors, int16: &'static DotKernel<i16>, int8: &'static DotKernel<i8>) -> Self {
        let (tile_rows, tile_width) = vectors.tile_shape();
        Self { vectors, name, tile_width, tile_rows, bf16: None, int16, int8 }
    }

    /// Has the compiler vectorise plain loops for this set. As with a `Kernel`, `work` must be `#[inline(always)]`.
    pub fn vectorise(self, work: impl FnOnce()) {
        struct Plain<F>(F);
        impl<F: FnOnce()> Kernel for Plain<F> {
            #[inline(always)]
            unsafe fn run<S: Simd>(self) {
                self.0();
            }
        }
        self.run(Plain(work));
    }

    pub fn run(self, kernel: impl Kernel) {
        // SAFETY: `available` made this value only after detecting the set.
        unsafe { self.vectors.run(kernel) }
    }
}

#[cfg(target_arch = "x86_64")]
fn x86_sets() -> Vec<Isa> {
    use super::dot::{amx, x86};

    let has_avx2 =
        is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
    let has_avx512 = has_avx2 && is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw");
    let has_vnni = has_avx512 && is_x86_feature_detected!("avx512vnni");
    let vnni = Isa::new("avx512-vnni", Vectors::Avx512Vnni, &x86::AVX512_VNNI_INT16, &x86::AVX512_VNNI_INT8);
    let sets = [
        (has_vnni && amx::is_usable(), Isa { name: "amx", bf16: Some(&amx::BF16), int8: &amx::INT8, ..vnni }),
        (has_vnni, vnni),
        (has_avx512, Isa::new("avx512", Vectors::Avx512, &x86::AVX512_INT16, &x86::AVX512_INT8)),
        (
            has_avx2 && is_x86_feature_detected!("avxvnni"),
            Isa::new("avx2-vnni", Vectors::Avx2Vnni, &x86::AVX2_VNNI_INT16, &x86::AVX2_VNNI_INT8),
        ),
        (has_avx2, Isa::new("avx2", Vectors::Avx2, &x86::AVX2_INT16, &x86::AVX2_INT8)),
    ];
    sets.into_iter().filter_map(|(is_present, isa)| is_present.then_some(isa)).collect()
}

#[cfg(target_arch = "aarch64")]
fn arm_sets() -> Vec<Isa> {
    use std::arch::is_aarch64_feature_detected as has;

    use super::dot::arm;

    let with_int8 = |name, int8| Isa::new(name, Vectors::Neon, &arm::NEON_INT16, int8);
    let sets = [
        (has!("i8mm") && has!("bf16"), Isa { bf16: Some(&arm::BF16), ..with_int8("neon-bf16", &arm::I8MM) }),
        (has!("i8mm"), with_int8("neon-i8mm", &arm::I8MM)),
        (has!("dotprod"), with_int8("neon-dotprod", &arm::DOTPROD)),
        (has!("neon"), with_int8("neon", &arm::NEON_INT8)),
    ];
    sets.into_iter().filter_map(|(is_present, isa)| is_present.then_some(isa)).collect()
}
