//! The GPU backend with its kernels' own CUDA and Metal source, run in the emulator of kernels/host.

use std::ffi::{CString, c_char};
use std::sync::{LazyLock, Mutex};

use candle_core::{CpuStorage, Storage};

use super::*;
use crate::engine::batch::{Chunk, PageCopy};
use crate::engine::self_check::{self, random};
use crate::error::Error;
use crate::llm::Sampling;

/// The emulator has global state, so launches take turns.
#[derive(Debug)]
struct Emulator(Mutex<libloading::Library>);

static CUDA: LazyLock<Arc<Emulator>> = LazyLock::new(|| emulator("kernels/host/cuda.cpp"));
static METAL: LazyLock<Arc<Emulator>> = LazyLock::new(|| emulator("kernels/host/metal.cpp"));

fn emulator(source: &str) -> Arc<Emulator> {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("emulator.so");
    let mut compiler = std::process::Command::new("c++");
    compiler.args(["-std=c++17", "-O1", "-fno-strict-aliasing", "-shared", "-fPIC", source, "-o"]);
    assert!(compiler.arg(&library).current_dir(env!("CARGO_MANIFEST_DIR")).status().unwrap().success());
    // SAFETY: the library's initialisers only allocate.
    Arc::new(Emulator(Mutex::new(unsafe { libloading::Library::new(&library) }.unwrap())))
}

/// Makes each function a test of the CUDA kernels, and one of the Metal kernels.
macro_rules! in_both_languages {
    ($($test:ident),+) => {
        mod on_cuda {
            $(#[test] fn $test() { super::$test(&super::CUDA) })+
        }
        mod on_metal {
            $(#[test] fn $test() { super::$test(&super::METAL) })+
        }
    };
}

in_both_languages!(
    rowwise_kernels_match_their_twins,
    the_experts_kernel_matches_its_twin,
    attention_kernels_match_their_twin_on_ragged_batches_with_shared_pages_and_windows,
    the_sampling_kernel_draws_the_hosts_tokens_and_gathers_its_likelihoods,
    the_self_check_passes_the_kernels_in_a_whole_decoder_and_catches_one_that_does_nothing
);

impl Launcher for Emulator {
    fn base_address(&self, tensor: &Tensor) -> Result<u64> {
        Ok(match &*tensor.storage_and_layout().0 {
            Storage::Cpu(CpuStorage::BF16(values)) => values.as_ptr() as u64,
            Storage::Cpu(CpuStorage::F32(values)) => values.as_ptr() as u64,
            Storage::Cpu(CpuStorage::U32(values)) => values.as_ptr() as u64,
            _ => panic!("no kernel takes {:?}", tensor.dtype()),
        })
    }

    unsafe fn run(&self, kernel: &str, grid: [usize; 2], threads: usize, arguments: &[Argument]) -> Result<()> {
        type Launch = unsafe extern "C" fn(*const c_char, u32, u32, u32, *const u64, usize) -> bool;
        let (library, name) = (self.0.lock().unwrap(), CString::new(kernel).unwrap());
        let words = arguments.iter().map(|argument| argument.bits(self)).collect::<Result<Vec<_>>>()?;
        let [x, y, threads] = [grid[0], grid[1], threads].map(|count| count as u32);
        // SAFETY: this is the signature in emulator.hpp, and the rest is the caller's conditions.
        let ran = unsafe {
            library.get::<Launch>(b"launch").unwrap()(name.as_ptr(), x, y, threads, words.as_ptr(), words.len())
        };
        ran.then_some(()).ok_or_else(|| Error::failure(format!("{kernel} was refused, or hung")))
    }
}

fn twin(dtype: DType) -> Portable {
    Portable { device: Device::Cpu, dtype, storage: portable::Storage::AsStored }
}

fn fused(emulator: &Arc<Emulator>) -> Fused {
    Fused { twin: twin(DType::BF16), launcher: emulator.clone(), groups: KernelGroup::ALL.into() }
}

/// The same values as bf16 and as f32.
fn inputs(rows: usize, width: usize, seed: u64) -> (Tensor, Tensor) {
    let tensor = Tensor::from_vec(random(rows * width, seed), (rows, width), &Device::Cpu).unwrap();
    let narrow = (tensor * 2.0).unwrap().to_dtype(DType::BF16).unwrap();
    (narrow.clone(), narrow.to_dtype(DType::F32).unwrap())
}

#[track_caller]
fn assert_close(kernel: &Tensor, exact: &Tensor, tolerance: f32) {
    let values =
        |tensor: &Tensor| tensor.to_dtype(DType::F32).unwrap().flatten_all().unwrap().to_vec1::<f32>().unwrap();
    assert_eq!(kernel.dims(), exact.dims());
    for (at, (a, b)) in values(kernel).into_iter().zip(values(exact)).enumerate() {
        assert!((a - b).abs() <= tolerance * (1.0 + b.abs()), "element {at} is {a}, not {b}");
    }
}

fn rowwise_kernels_match_their_twins(emulator: &Arc<Emulator>) {
    let (fused, exact) = (fused(emulator), twin(DType::F32));
    for width in [4, 132, 9000] {
        let [x, delta] = [1, 2].map(|seed| inputs(3, width, seed));
        let weight = <[_; 2]>::from(inputs(1, width, 3)).map(|weight| weight.squeeze(0).unwrap());
        let (ours, theirs) = (
            fused.add_norm(&x.0, &delta.0, &weight[0], 0.1).unwrap(),
            exact.add_norm(&x.1, &delta.1, &weight[1], 0.1).unwrap(),
        );
        assert_close(&ours.0, &theirs.0, 0.004);
        assert_close(&ours.1, &theirs.1, 0.008);
        assert_close(
            &fused.rms_norm(&x.0, &weight[0], 0.1).unwrap(),
            &exact.rms_norm(&x.1, &weight[1], 0.1).unwrap(),
            0.004,
        );
        for activation in [Activation::Silu, Activation::GeluTanh] {
            assert_close(&fused.gate(&x.0, activation).unwrap(), &exact.gate(&x.1, activation).unwrap(), 0.004);
        }
    }
}

fn the_experts_kernel_matches_its_twin(emulator: &Arc<Emulator>) {
    let (x, weights) = (inputs(90, 128, 1), [2, 3, 4].map(|seed| inputs(256, 128, seed)));
    let [ours, theirs] =
        [0, 1].map(|exact| weights.clone().map(|both| portable::Matrix::Dense(<[_; 2]>::from(both)[exact].clone())));
    let product = experts::product(&**emulator, &x.0, &Vec::from_iter(ours.iter().zip([1, 70, 19]))).unwrap().unwrap();
    assert_close(
        &product,
        &twin(DType::F32).grouped_linear(&x.1, &Vec::from_iter(theirs.iter().zip([1, 70, 19]))).unwrap(),
        0.004,
    );
}

/// Chunks are given by their first position, their length and their pages.
fn batch(chunks: &[(usize, usize, &[usize])], copies: &[[usize; 3]]) -> Batch {
    let mut batch = Batch::default();
    for &(start, len, pages) in chunks {
        batch.chunks.push(Chunk { rows: batch.tokens.len()..batch.tokens.len() + len, start, pages: pages.into() });
        batch.tokens.extend(vec![0; len]);
    }
    batch.copies = copies.iter().map(|&[from, to, slots]| PageCopy { from, to, slots }).collect();
    batch
}

fn attention_kernels_match_their_twin_on_ragged_batches_with_shared_pages_and_windows(emulator: &Arc<Emulator>) {
    let long: &[usize] = &[7, 3, 9, 10, 11, 12, 13, 14, 15, 16];
    // The second and third sequences take over a prefix that is computed, and copied, in this very step.
    let steps = [
        batch(&[(0, 70, &long[..3]), (40, 5, &[7, 1]), (43, 1, &[7, 2]), (0, 1, &[0])], &[[3, 1, 8], [1, 2, 11]]),
        batch(&[(290, 1, long), (45, 1, &[7, 1]), (1, 33, &[0, 4])], &[]),
    ];
    for (dim, query, kv, window) in [(64, 6, 2, usize::MAX), (128, 1, 1, 20), (256, 2, 1, 50), (64, 18, 1, 1)] {
        let config = Config::parse(&serde_json::json!({
            "model_type": "mistral", "sliding_window": window, "vocab_size": 1,
            "hidden_size": 2, "intermediate_size": 2, "num_hidden_layers": 1,
            "num_attention_heads": query, "num_key_value_heads": kv, "head_dim": dim, "max_position_embeddings": 999,
        }));
        let (config, fused, exact) = (config.unwrap(), fused(emulator), twin(DType::F32));
        let (heads, span) = (config.heads, Span { rope: 0, window });
        // The long sequence's middle pages are taken as computed. Slots that nobody has written hold NaN.
        let pool = |seed, dtype| {
            let unwritten = Tensor::full(f32::NAN, (9 * 32, kv * dim), &Device::Cpu).unwrap();
            let pool = Tensor::cat(&[unwritten, inputs(8 * 32, kv * dim, seed).1], 0).unwrap();
            pool.reshape(((), kv, dim)).unwrap().to_dtype(dtype).unwrap()
        };
        let [mut ours, mut theirs] = [DType::BF16, DType::F32].map(|dtype| portable::KvLayer {
            keys: pool(1, dtype),
            values: pool(2, dtype),
            heads,
        });
        for (seed, batch) in (3..).zip(&steps) {
            let qkv = inputs(batch.tokens.len(), heads.qkv_width(), seed);
            let kernel = fused.attend(&qkv.0, span, &mut ours, batch, &fused.step(batch, &config).unwrap()).unwrap();
            let twin = exact.attend(&qkv.1, span, &mut theirs, batch, &exact.step(batch, &config).unwrap()).unwrap();
            assert_close(&kernel, &twin, 0.02);
        }
    }
}

fn the_sampling_kernel_draws_the_hosts_tokens_and_gathers_its_likelihoods(emulator: &Arc<Emulator>) {
    let settings: Vec<_> = (0..24)
        .map(|case| Sampling {
            temperature: [0.0, 0.3, 1.0, 2.0][case % 4],
            top_k: [0, 7, 5000][case % 3],
            top_p: [1.0, 0.6][case / 12],
            repetition_penalty: if case % 5 == 0 { 3.0 } else { 1.0 },
            seed: case as u64,
            ..Sampling::greedy(1)
        })
        .collect();
    let history: Vec<_> = (0..900).map(|token| token % 600).collect();
    let mut wishes: Vec<_> =
        settings.iter().map(|settings| Wish::Token { settings, history: &history, step: 3 }).collect();
    wishes.extend([Wish::Likelihoods(&[0, 1000, 17]), Wish::State, Wish::Likelihoods(&[1])]);
    let logits = (inputs(wishes.len(), 1001, 1).0 * 3.0).unwrap();
    let bad = Tensor::full(half::bf16::INFINITY, (1, 1), &Device::Cpu).unwrap();
    let logits = logits.slice_assign(&[26..27, 700..701], &bad).unwrap();

    let (ours, hosts) =
        (fused(emulator).read(&logits, &wishes).unwrap(), twin(DType::BF16).read(&logits, &wishes).unwrap());
    assert_eq!((&ours[..24], &ours[25..]), (&hosts[..24], &[Reading::State(Vec::new()), Reading::NotFinite][..]));
    let (Reading::Likelihoods(ours), Reading::Likelihoods(hosts)) = (&ours[24], &hosts[24]) else { panic!() };
    assert!(ours.len() == 3 && ours.iter().zip(hosts).all(|(a, b)| (a - b).abs() < 1e-5), "{ours:?} {hosts:?}");
}

/// Drops the launches of one kernel.
#[derive(Debug)]
struct Skipping(&'static str, Arc<Emulator>);

impl Launcher for Skipping {
    fn base_address(&self, tensor: &Tensor) -> Result<u64> {
        self.1.base_address(tensor)
    }

    unsafe fn run(&self, kernel: &str, grid: [usize; 2], threads: usize, arguments: &[Argument]) -> Result<()> {
        // SAFETY: the caller's conditions, passed on.
        if kernel == self.0 { Ok(()) } else { unsafe { self.1.run(kernel, grid, threads, arguments) } }
    }
}

fn the_self_check_passes_the_kernels_in_a_whole_decoder_and_catches_one_that_does_nothing(emulator: &Arc<Emulator>) {
    self_check::compare_with_cpu(|| fused(emulator), &self_check::models()).unwrap();
    let broken = || Fused {
        launcher: Arc::new(Skipping("copy_pages", emulator.clone())),
        groups: vec![KernelGroup::Attention],
        ..fused(emulator)
    };
    assert!(self_check::compare_with_cpu(broken, &self_check::models()[..1]).unwrap_err().message.contains("differ"));
}

#[test]
fn the_self_check_passes_the_twins_in_bf16() {
    self_check::compare_with_cpu(|| twin(DType::BF16), &self_check::models()).unwrap();
}
