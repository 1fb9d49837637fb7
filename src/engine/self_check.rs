//! Runs small random models on a backend and on the CPU kernels, and fails if they disagree. It takes
//! a device through chunked prefill, shared and copied pages, split decoding, windows and sampling.

use candle_core::Tensor;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::backend::Backend;
use super::config::Config;
use super::cpu::{Cpu, Isa};
use super::decoder::Decoder;
use super::layout::{Layout, Part};
use super::options::Precision;
use super::reading::{self, Reading, Wish};
use super::scheduler::{Limits, Scheduler};
use crate::error::{Error, Result};
use crate::llm::Sampling;
use crate::models::{Format, Weight};

const VOCAB: u32 = 300;

/// Of an output's log-probabilities, as a root mean square. Rounding to bf16 costs up to 0.03;
/// attending to the wrong keys, more than 1.
const TOLERANCE: f64 = 0.12;

/// One for each head size of the attention kernels. Every expert is chosen, so rounding changes no route.
pub fn models() -> [Value; 3] {
    [("llama", 64, 2, 1), ("qwen3_moe", 128, 8, 2), ("gemma3_text", 256, 4, 2)].map(|(model_type, dim, query, kv)| {
        json!({
            "model_type": model_type, "vocab_size": VOCAB, "hidden_size": 128, "intermediate_size": 96,
            "num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 64,
            "num_hidden_layers": 2, "num_attention_heads": query, "num_key_value_heads": kv, "head_dim": dim,
            "max_position_embeddings": 512, "sliding_window": 40, "sliding_window_pattern": 2, "tie_word_embeddings": false,
        })
    })
}

/// From -1 to 1.
pub fn random(len: usize, seed: u64) -> Vec<f32> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()
}

pub fn compare_with_cpu<B: Backend>(backend: impl Fn() -> B, models: &[Value]) -> Result<()> {
    for model in models {
        let config = Config::parse(model).map_err(Error::failure)?;
        let cpu = Cpu { isa: Isa::available()[0], precision: Precision::F32 };
        for (ours, expected) in logprobs(backend(), &config)?.iter().zip(logprobs(cpu, &config)?) {
            let squares: f64 = ours.iter().zip(&expected).map(|(a, b)| (a - b).powi(2)).sum();
            let error = (squares / f64::from(VOCAB)).sqrt();
            if error.is_nan() || error > TOLERANCE {
                let name = &model["model_type"];
                return Err(Error::failure(format!("log-probabilities differ from the CPU's by {error:.2} on {name}")));
            }
        }
    }
    compare_sampling(&backend())
}

fn logprobs<B: Backend>(backend: B, config: &Config) -> Result<Vec<Vec<f64>>> {
    let weight = |part: &Part| {
        let seed = u64::from_le_bytes(blake3::hash(part.name.as_bytes()).as_bytes().as_chunks().0[0]);
        let (centre, spread) = match part.shape[..] {
            [_, inputs] => (0.0, 2.0 / (inputs as f32).sqrt()),
            _ => (f32::from(!config.architecture.norms_add_one), 0.2),
        };
        let values = random(part.shape.iter().product(), seed).into_iter();
        let bytes: Vec<_> =
            values.flat_map(|value| half::bf16::from_f32(centre + spread * value).to_le_bytes()).collect();
        Ok(Weight { bytes: Box::new(bytes), format: Format::BF16, shape: part.shape.clone() })
    };
    let limits = Limits { sequences: 8, step_tokens: 200, pages: 32, reuse_prefixes: true };
    let mut decoder = Decoder::load(backend, &Layout::new(config, None), &weight, limits.pages)?;

    // Each sequence goes on for as many more tokens as its task says.
    let mut scheduler = Scheduler::new(limits);
    let long: Vec<_> = (0..270).map(|at| (at * at + at) % VOCAB).collect();
    for tokens in [long.clone(), [&long[..50], &[1, 2, 3]].concat(), long[..20].to_vec(), vec![7]] {
        scheduler.add(3, tokens.clone(), tokens.len() - 1);
    }
    let (all, mut results): (Vec<_>, _) = ((0..VOCAB).collect(), Vec::new());
    while !scheduler.is_idle() {
        let (batch, _) = scheduler.plan();
        for reading in decoder.forward(&batch, &vec![Wish::Likelihoods(&all); batch.outputs.len()])? {
            let Reading::Likelihoods(logprobs) = reading else {
                return Err(Error::failure("its logits are not finite"));
            };
            results.push(logprobs);
        }
        scheduler.complete(|left, tokens, _| {
            tokens.extend((*left > 0).then_some(*left));
            *left = left.saturating_sub(1);
        });
    }
    Ok(results)
}

fn compare_sampling(backend: &impl Backend) -> Result<()> {
    let (device, dtype) = backend.placement();
    let case = |(temperature, top_k, top_p)| Sampling {
        temperature,
        top_k,
        top_p,
        repetition_penalty: 2.0,
        ..Sampling::greedy(1)
    };
    let cases = [(0.0, 0, 1.0), (0.1, 0, 1.0), (0.2, 9, 1.0), (0.1, 0, 0.7)].map(case);
    let history: Vec<_> = (0..VOCAB / 2).collect();
    let wishes: Vec<_> =
        cases.iter().enumerate().map(|(step, settings)| Wish::Token { settings, history: &history, step }).collect();
    let logits =
        Tensor::from_vec(random(cases.len() * VOCAB as usize, 1), (cases.len(), ()), device)?.to_dtype(dtype)?;
    if backend.read(&logits, &wishes)? != reading::on_host(&logits, &wishes)? {
        return Err(Error::failure("sampled tokens differ from the CPU's"));
    }
    Ok(())
}
