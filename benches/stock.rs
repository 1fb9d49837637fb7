//! The stock candle-transformers llama in f32, its fastest format on a CPU, as a peer for `peers.py`.
//!
//! `stock FOLDER SEQUENCES PROMPT DECODED` prints the seconds of one prefill, and of its decoding steps.

use std::error::Error;
use std::path::Path;
use std::time::Instant;

use candle_core::{DType, Device, Tensor};
use candle_transformers::models::llama::{Cache, Llama, LlamaConfig};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [folder, sequences, prompt, decoded] = &arguments[..] else {
        // `cargo bench` and `cargo test --all-targets` run this too.
        eprintln!("this is one peer of the benchmark; run benches/peers.py");
        return Ok(());
    };
    let folder = Path::new(folder);
    let sequences: usize = sequences.parse()?;
    let prompt: usize = prompt.parse()?;
    let decoded: usize = decoded.parse()?;

    let config: LlamaConfig = serde_json::from_slice(&std::fs::read(folder.join("config.json"))?)?;
    let config = config.into_config(false);
    let mut tensors = std::collections::HashMap::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "safetensors") {
            tensors.extend(candle_core::safetensors::load(path, &Device::Cpu)?);
        }
    }
    let model = Llama::load(candle_nn::VarBuilder::from_tensors(tensors, DType::F32, &Device::Cpu), &config)?;

    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let tokens = (0..sequences * prompt).map(|_| rng.random_range(0..config.vocab_size as u32));
    let prompts = Tensor::from_iter(tokens, &Device::Cpu)?.reshape((sequences, prompt))?;
    let mut cache = Cache::new(true, DType::F32, &config, &Device::Cpu)?;

    let started = Instant::now();
    let mut logits = model.forward(&prompts, 0, &mut cache)?;
    let prefill = started.elapsed().as_secs_f64();
    let started = Instant::now();
    for step in 0..decoded {
        logits = model.forward(&logits.argmax_keepdim(1)?, prompt + step, &mut cache)?;
    }
    println!("{}", serde_json::json!([prefill, started.elapsed().as_secs_f64()]));
    Ok(())
}
