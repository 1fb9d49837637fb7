//! Intel's AMX, which multiplies whole tile registers of 16 rows of 64 bytes. Stable Rust has no intrinsics for it.
//!
//! A pass is up to 32 rows by the 32 columns of a panel. Registers 0 to 3 hold its sums, 4 and 5 the upper and lower
//! rows' activations, and 6 and 7 the left and right columns' weights.

use std::arch::asm;
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::LazyLock;

use half::bf16;

use super::super::pass::{BLOCK, Pass};
use super::super::prefetch::Prefetch;
use super::super::simd::Simd;
use super::super::simd::x86::Avx512;
use super::kernel::{self, DotKernel, Line};

type Vectors = Avx512<false>;

const REGISTER_ROWS: usize = 16;
const REGISTER_ROW_BYTES: usize = 64;
const RUN_BYTES: usize = 4;
const ROWS: usize = 2 * REGISTER_ROWS;
const COLUMNS: usize = 2 * Vectors::LANES;

pub static INT8: DotKernel<i8> = describe();
pub static BF16: DotKernel<bf16> = describe();

const fn describe<T>() -> DotKernel<T> {
    DotKernel { rows: ROWS, run_bytes: RUN_BYTES, has_unsigned_weights: false, multiply, repeat: repeat::<T> }
}

/// Whether the CPU has AMX, the system lets this process use it, and the kernels compute correctly with it. The CPU must
/// have AVX-512.
pub fn is_usable() -> bool {
    // These are the bits of CPUID for AMX-BF16, AMX-TILE and AMX-INT8.
    const FEATURES: u32 = 1 << 22 | 1 << 24 | 1 << 25;
    static IS_USABLE: LazyLock<bool> = LazyLock::new(|| {
        let has_features = std::arch::x86_64::__cpuid_count(7, 0).edx & FEATURES == FEATURES;
        // SAFETY: the instructions are present and permitted.
        has_features
            && request_permission()
            && unsafe { passes_self_check(|value| value) && passes_self_check(|value| bf16::from_f32(value.into())) }
    });
    *IS_USABLE
}

/// Linux saves the tile registers only for a process that has asked it to.
fn request_permission() -> bool {
    const ARCH_PRCTL: isize = 158;
    const ARCH_REQ_XCOMP_PERM: usize = 0x1023;
    const XFEATURE_XTILEDATA: usize = 18;
    if !cfg!(target_os = "linux") {
        return false;
    }
    let mut result = ARCH_PRCTL;
    // SAFETY: this system call takes two numbers and touches no memory of ours.
    unsafe {
        asm!(
            "syscall",
            inout("rax") result,
            in("rdi") ARCH_REQ_XCOMP_PERM,
            in("rsi") XFEATURE_XTILEDATA,
            out("rcx") _,
            out("r11") _,
            options(nostack),
        );
    }
    result == 0
}

/// Multiplies small whole numbers, whose sums are exact in any order, and compares them with a plain loop.
///
/// # Safety
/// The instructions must be usable.
unsafe fn passes_self_check<T: bytemuck::Pod>(number: impl Fn(i8) -> T) -> bool {
    let input = |row: usize, index: usize| ((row * 7 + index * 3) % 11) as i8 - 5;
    let weight = |column: usize, index: usize| ((column * 5 + index * 2) % 13) as i8 - 6;
    let line = |row| Line { values: std::array::from_fn(|index| number(input(row, index))), scale: 1.0, correction: 0 };
    let run = RUN_BYTES / size_of::<T>();
    let weight_at = |at| number(weight(at / run % COLUMNS, at / (run * COLUMNS) * run + at % run));
    let mut panel: Vec<T> = (0..BLOCK * COLUMNS).map(weight_at).collect();
    panel.extend(bytemuck::cast_slice(&[1.0_f32; COLUMNS]));
    let panel: &[u8] = bytemuck::cast_slice(&panel);
    let mut out = vec![0.0; ROWS * COLUMNS];
    let mut pass = Pass {
        lines: &Vec::from_iter((0..ROWS).map(line)),
        depth: BLOCK,
        panels: 1,
        panel: panel.as_ptr(),
        panel_gap: 0,
        out_gap: 0,
        out: out.as_mut_ptr(),
        out_stride: COLUMNS,
        accumulate: false,
        prefetch: Prefetch::over(panel, panel.len()),
    };
    // SAFETY: the caller vouches for the instructions, and the pass has one whole panel and `ROWS` lines.
    unsafe { multiply(&mut pass) };
    let sum = |at: usize| -> f32 {
        (0..BLOCK).map(|index| f32::from(input(at / COLUMNS, index) * weight(at % COLUMNS, index))).sum()
    };
    out.into_iter().eq((0..ROWS * COLUMNS).map(sum))
}

/// The operand of `ldtilecfg`.
#[repr(C, align(64))]
struct Config {
    palette: u8,
    reserved: [u8; 15],
    row_bytes: [u16; 16],
    rows: [u8; 16],
}

/// Shapes this thread's registers for a pass of `rows` rows. That is slow, so it is done only when the number changes.
unsafe fn configure(rows: usize) {
    thread_local! {
        static CONFIGURED_ROWS: Cell<usize> = const { Cell::new(0) };
    }
    if CONFIGURED_ROWS.replace(rows) == rows {
        return;
    }
    let upper = rows.min(REGISTER_ROWS);
    let lower = rows - upper;
    let mut config = Config { palette: 1, reserved: [0; _], row_bytes: [0; _], rows: [0; _] };
    for (register, rows) in
        [upper, upper, lower, lower, upper, lower, REGISTER_ROWS, REGISTER_ROWS].into_iter().enumerate()
    {
        config.rows[register] = rows as u8;
        config.row_bytes[register] = if rows > 0 { REGISTER_ROW_BYTES as u16 } else { 0 };
    }
    // SAFETY: the caller vouches for AMX. The shapes are within palette 1, and no other code uses the registers.
    unsafe { asm!("ldtilecfg [{}]", in(reg) &raw const config, options(nostack, readonly, preserves_flags)) };
}

#[inline(always)]
unsafe fn zero<const REGISTER: u8>() {
    // SAFETY: the caller has configured the register.
    unsafe { asm!("tilezero tmm{}", const REGISTER, options(nostack, nomem, preserves_flags)) };
}

#[inline(always)]
unsafe fn load<const REGISTER: u8>(from: *const u8, stride: usize) {
    // SAFETY: the caller has configured the register, and vouches for its rows at `from`.
    unsafe {
        asm!("tileloadd tmm{}, [{} + {}]", const REGISTER, in(reg) from, in(reg) stride, options(nostack, readonly, preserves_flags));
    }
}

#[inline(always)]
unsafe fn store<const REGISTER: u8>(to: *mut u8, stride: usize) {
    // SAFETY: the caller has configured the register, and vouches for its rows at `to`.
    unsafe {
        asm!("tilestored [{} + {}], tmm{}", in(reg) to, in(reg) stride, const REGISTER, options(nostack, preserves_flags));
    }
}

#[inline(always)]
unsafe fn multiply_add<T, const SUMS: u8, const INPUTS: u8, const WEIGHTS: u8>() {
    // SAFETY: the caller has configured the registers, which differ and whose shapes match.
    unsafe {
        if size_of::<T>() == 1 {
            asm!("tdpbssd tmm{}, tmm{}, tmm{}", const SUMS, const INPUTS, const WEIGHTS, options(nostack, nomem, preserves_flags));
        } else {
            asm!("tdpbf16ps tmm{}, tmm{}, tmm{}", const SUMS, const INPUTS, const WEIGHTS, options(nostack, nomem, preserves_flags));
        }
    }
}

#[target_feature(enable = "avx512f,avx512bw")]
unsafe fn multiply<T>(pass: &mut Pass<Line<T>>) {
    const WEIGHT_STRIDE: usize = COLUMNS * RUN_BYTES;
    const SUM_STRIDE: usize = COLUMNS * size_of::<f32>();
    let rows = pass.lines.len();
    let has_lower = rows > REGISTER_ROWS;
    let mut buffer = MaybeUninit::<[[<Vectors as Simd>::Vector; 2]; ROWS]>::uninit();
    let sums = buffer.as_mut_ptr().cast::<u8>();
    // SAFETY: the caller vouches for AMX and the pass. The registers have the pass's rows and no more, lines and panels
    // are padded to whole register rows, and only the rows of `buffer` that were stored are read.
    unsafe {
        configure(rows);
        for panel in 0..pass.panels {
            zero::<0>();
            zero::<1>();
            if has_lower {
                zero::<2>();
                zero::<3>();
            }
            for offset in (0..Line::<T>::weight_bytes(pass.depth)).step_by(REGISTER_ROW_BYTES) {
                let inputs = pass.lines.as_ptr().cast::<u8>().add(offset);
                let weights = pass.panel.add(panel * pass.panel_gap + offset * COLUMNS);
                load::<4>(inputs, size_of::<Line<T>>());
                load::<6>(weights, WEIGHT_STRIDE);
                multiply_add::<T, 0, 4, 6>();
                load::<7>(weights.add(REGISTER_ROW_BYTES), WEIGHT_STRIDE);
                multiply_add::<T, 1, 4, 7>();
                if has_lower {
                    load::<5>(inputs.add(REGISTER_ROWS * size_of::<Line<T>>()), size_of::<Line<T>>());
                    multiply_add::<T, 2, 5, 6>();
                    multiply_add::<T, 3, 5, 7>();
                }
                pass.prefetch.advance(REGISTER_ROWS * WEIGHT_STRIDE);
            }
            store::<0>(sums, SUM_STRIDE);
            store::<1>(sums.add(REGISTER_ROW_BYTES), SUM_STRIDE);
            if has_lower {
                store::<2>(sums.add(REGISTER_ROWS * SUM_STRIDE), SUM_STRIDE);
                store::<3>(sums.add(REGISTER_ROWS * SUM_STRIDE + REGISTER_ROW_BYTES), SUM_STRIDE);
            }
            for row in 0..rows {
                let from = sums.add(row * SUM_STRIDE);
                let floats = if size_of::<T>() == 1 {
                    let [first, second] = from.cast::<[<Vectors as Simd>::Sums; 2]>().read();
                    [Vectors::to_float(first), Vectors::to_float(second)]
                } else {
                    from.cast::<[<Vectors as Simd>::Vector; 2]>().read()
                };
                kernel::store::<Vectors, T>(pass, row, panel, floats);
            }
        }
    }
}

unsafe fn repeat<T>(steps: usize) -> usize {
    // SAFETY: the caller vouches for AMX, and the registers are configured here.
    unsafe {
        configure(ROWS);
        for _ in 0..steps {
            multiply_add::<T, 0, 4, 6>();
            multiply_add::<T, 1, 4, 7>();
            multiply_add::<T, 2, 5, 6>();
            multiply_add::<T, 3, 5, 7>();
        }
    }
    steps * ROWS * COLUMNS * REGISTER_ROW_BYTES / size_of::<T>()
}
