//! The engine's speed on real weights, beside the stock candle-transformers llama, and what prefix
//! reuse saves. docs/performance.md has the method and the figures.
//!
//! `cargo bench` runs SmolLM2-360M; `cargo bench -- OWNER/NAME` runs another llama from the hub.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use candle_core::{DType, Device, Tensor};
use candle_transformers::models::llama::{Cache, Llama, LlamaConfig};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
const PROMPT_TOKENS: usize = 256;
const DECODED_TOKENS: usize = 32;
const BATCH: usize = 16;
const ROUNDS: usize = 3;

const SHARERS: usize = 32;
const SHARED_TOKENS: usize = 600;
const OWN_TOKENS: usize = 20;
const REPLY_TOKENS: usize = 16;

/// Each is one token in every common vocabulary.
const WORDS: [&str; 12] = [" the", " of", " and", " to", " in", " is", " that", " for", " it", " as", " with", " on"];

fn main() -> Result<()> {
    // `cargo test --all-targets` runs this too, and must not download anything.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let model = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let mut hearsay = Hearsay::new(model.as_deref().unwrap_or(DEFAULT_MODEL))?;
    let stock = Stock::load(&hearsay.folder()?)?;
    println!("{} on {}, {} threads\n", hearsay.model, hearsay.backend, std::thread::available_parallelism()?);

    // The two take turns, so that a machine whose speed drifts favours neither.
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let (ours, theirs) = (hearsay.speeds(BATCH)?, stock.speeds(BATCH)?);
        let (ours_alone, theirs_alone) = (hearsay.speeds(1)?, stock.speeds(1)?);
        // The stock model prefills at whichever batch size suits it better.
        let prefill = [ours.prefill, theirs.prefill.max(theirs_alone.prefill)];
        rounds.push([prefill, [ours_alone.decode, theirs_alone.decode], [ours.decode, theirs.decode]]);
    }
    println!("{:28}{:>10}{:>10}{:>10}", format!("tokens/s, median of {ROUNDS}"), "hearsay", "stock", "ratio");
    let rows = [
        format!("prefill, {BATCH} × {PROMPT_TOKENS} tokens"),
        "decode, 1 sequence".into(),
        format!("decode, {BATCH} sequences"),
    ];
    for (row, what) in rows.iter().enumerate() {
        let [ours, theirs] = [0, 1].map(|side| {
            let mut speeds: Vec<_> = rounds.iter().map(|round| round[row][side]).collect();
            speeds.sort_by(f64::total_cmp);
            speeds[ROUNDS / 2]
        });
        println!("{what:28}{ours:10.1}{theirs:10.1}{:9.1}×", ours / theirs);
    }
    drop(stock);

    let (together, alone) = hearsay.shared_prefix()?;
    println!(
        "\n{SHARERS} requests: {SHARED_TOKENS} shared tokens, {OWN_TOKENS} of their own, {REPLY_TOKENS} generated"
    );
    println!("together {together:.1} s; each alone with no reuse {alone:.1} s; ratio {:.3}", together / alone);
    Ok(())
}

/// Tokens per second.
struct Speeds {
    prefill: f64,
    decode: f64,
}

/// The `hearsay` binary. Its times leave out loading the model, as the stock model's do.
struct Hearsay {
    model: String,
    backend: String,
    /// Tokens that the chat template adds to a message.
    template_tokens: usize,
    scratch: tempfile::TempDir,
    rng: ChaCha8Rng,
}

impl Hearsay {
    fn new(model: &str) -> Result<Self> {
        let (scratch, rng) = (tempfile::tempdir()?, ChaCha8Rng::seed_from_u64(1));
        let mut this = Self { model: model.into(), backend: String::new(), template_tokens: 0, scratch, rng };
        let (stats, _) = this.infer(&[WORDS[0].into()], 1, &[])?;
        this.template_tokens = number(&stats["tokens"]["prompt"])? as usize - 1;
        this.backend = stats["backend"].as_str().unwrap_or_default().into();
        Ok(this)
    }

    /// Where the first call left the model.
    fn folder(&self) -> Result<PathBuf> {
        let root = hf_hub::resolve_cache_dir().join(format!("models--{}", self.model.replace('/', "--")));
        Ok(root.join("snapshots").join(std::fs::read_to_string(root.join("refs/main"))?.trim()))
    }

    fn words(&mut self, count: usize) -> String {
        (0..count).filter_map(|_| WORDS.choose(&mut self.rng).copied()).collect()
    }

    /// The statistics, and the replies.
    fn infer(&self, prompts: &[String], max_tokens: usize, flags: &[&str]) -> Result<(Value, Vec<u8>)> {
        let (requests, stats) = (self.scratch.path().join("requests.jsonl"), self.scratch.path().join("stats.json"));
        let line = |prompt| json!({"messages": [{"role": "user", "content": prompt}], "max_tokens": max_tokens, "ignore_eos": true});
        std::fs::write(
            &requests,
            prompts.iter().map(|prompt| line(prompt).to_string()).collect::<Vec<_>>().join("\n"),
        )?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_hearsay"));
        command.arg("infer").arg(requests).args(["--model", &self.model, "--device", "cpu", "--no-cache"]).args(flags);
        let output = command.arg("--stats").arg(&stats).stdin(Stdio::null()).output()?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        Ok((serde_json::from_slice(&std::fs::read(stats)?)?, output.stdout))
    }

    /// With no prefix reuse, so the sequences share no work and no pages.
    fn speeds(&mut self, batch: usize) -> Result<Speeds> {
        let prompts: Vec<_> = (0..batch).map(|_| self.words(PROMPT_TOKENS - self.template_tokens)).collect();
        let (prefill, _) = self.infer(&prompts, 1, &["--no-prefix-reuse"])?;
        assert_eq!(prefill["tokens"]["prompt"], batch * PROMPT_TOKENS);
        // Only steps with no prompt tokens count as decoding. Sequences start one after another, so
        // some of those steps hold fewer than `batch`, which counts against hearsay.
        let (both, _) = self.infer(&prompts, DECODED_TOKENS + batch, &["--no-prefix-reuse"])?;
        Ok(Speeds {
            prefill: (batch * PROMPT_TOKENS) as f64 / number(&prefill["seconds"])?,
            decode: number(&both["decode"]["tokens"])? / number(&both["decode"]["seconds"])?,
        })
    }

    /// Seconds together, and seconds one at a time with no reuse.
    fn shared_prefix(&mut self) -> Result<(f64, f64)> {
        let prefix = self.words(SHARED_TOKENS - self.template_tokens);
        let prompts: Vec<_> = (0..SHARERS).map(|_| prefix.clone() + &self.words(OWN_TOKENS)).collect();
        let (together, replies) = self.infer(&prompts, REPLY_TOKENS, &[])?;
        let (alone, replies_alone) = self.infer(&prompts, REPLY_TOKENS, &["--max-batch", "1", "--no-prefix-reuse"])?;
        assert!(replies == replies_alone, "batching changed the replies");
        Ok((number(&together["seconds"])?, number(&alone["seconds"])?))
    }
}

fn number(value: &Value) -> Result<f64> {
    Ok(value.as_f64().ok_or("a figure is missing from --stats")?)
}

/// candle-transformers' llama in f32, its fastest format on a CPU.
struct Stock {
    model: Llama,
    config: candle_transformers::models::llama::Config,
}

impl Stock {
    fn load(folder: &Path) -> Result<Self> {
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
        Ok(Self { model, config })
    }

    fn speeds(&self, batch: usize) -> Result<Speeds> {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let tokens = (0..batch * PROMPT_TOKENS).map(|_| rng.random_range(0..self.config.vocab_size as u32));
        let prompts = Tensor::from_iter(tokens, &Device::Cpu)?.reshape((batch, PROMPT_TOKENS))?;
        let mut cache = Cache::new(true, DType::F32, &self.config, &Device::Cpu)?;

        let started = Instant::now();
        let mut logits = self.model.forward(&prompts, 0, &mut cache)?;
        let prefill = (batch * PROMPT_TOKENS) as f64 / started.elapsed().as_secs_f64();
        let started = Instant::now();
        for step in 0..DECODED_TOKENS {
            logits = self.model.forward(&logits.argmax_keepdim(1)?, PROMPT_TOKENS + step, &mut cache)?;
        }
        Ok(Speeds { prefill, decode: (batch * DECODED_TOKENS) as f64 / started.elapsed().as_secs_f64() })
    }
}
