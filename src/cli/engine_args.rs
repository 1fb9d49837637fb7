//! The flags of every command that runs a model, resolved once into a [`Runtime`].

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::rc::Rc;

use super::output::note;
use super::progress;
use crate::engine::{DeviceChoice, Kernels, Meter, Options, Precision};
use crate::error::{Error, Result};
use crate::models::Downloads;
use crate::runtime::Runtime;
use crate::store::{Cache, Calls};

#[derive(clap::Args)]
#[command(next_help_heading = "Engine")]
pub struct EngineArgs {
    /// auto, cpu, cuda:N or metal
    #[arg(long, env = "HEARSAY_DEVICE", default_value = "auto")]
    device: DeviceChoice,
    /// Number formats of the weights and the KV cache
    #[arg(long, value_enum, default_value_t)]
    precision: Precision,
    /// Most sequences in one forward pass [default: 64, or 256 on CUDA]
    #[arg(long, value_name = "N")]
    max_batch: Option<NonZeroU16>,
    /// Let models that can think do so, for up to this many tokens before each reply
    #[arg(long, value_name = "TOKENS")]
    thinking: Option<NonZeroU16>,
    /// CPU threads [default: all cores]
    #[arg(long, value_name = "N", value_parser = parse_threads)]
    threads: Option<usize>,
    /// Memory for a model and its KV cache, such as 6GiB [default: most of what is free]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// Cap the KV cache at this many tokens
    #[arg(long, value_name = "N")]
    kv_tokens: Option<std::num::NonZeroUsize>,
    /// Compute every prompt in full, to measure what reuse saves
    #[arg(long)]
    no_prefix_reuse: bool,
    /// Download nothing (also HF_HUB_OFFLINE=1)
    #[arg(long)]
    offline: bool,
}

impl EngineArgs {
    pub fn runtime(&self, use_cache: bool) -> Result<Runtime> {
        let kernels = Kernels::choose(self.device, variable("HEARSAY_KERNELS").as_deref(), &note)?;
        if kernels.widens_weights() && self.precision == Precision::Q8 {
            return Err(
                Error::failure("this GPU failed its check of quantised weights").help("leave out --precision q8")
            );
        }
        let options = Options {
            precision: self.precision,
            max_batch: self
                .max_batch
                .map_or(if kernels.takes_large_steps() { 256 } else { 64 }, |most| most.get().into()),
            kernels,
            thinking: self.thinking.map(|tokens| tokens.get().into()),
            threads: self.threads,
            memory: self.memory,
            kv_tokens: self.kv_tokens.map(usize::from),
            reuse_prefixes: !self.no_prefix_reuse,
            skips_decoder: false,
        };
        Ok(Runtime {
            options,
            downloads: downloads(self.offline),
            cache: use_cache
                .then(|| {
                    Cache::open(&cache_folder()?)
                        .map(Rc::new)
                        .map_err(|error| error.or_help("set HEARSAY_CACHE to a folder that can be written"))
                })
                .transpose()?,
            meter: Meter::default(),
            calls: Calls::default(),
        })
    }
}

pub fn downloads(offline: bool) -> Downloads {
    // The spellings that Python's huggingface_hub takes as true.
    let is_true = |value: String| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str());
    if offline || variable("HF_HUB_OFFLINE").is_some_and(is_true) {
        Downloads::Forbidden
    } else {
        progress::downloads()
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn cache_folder() -> Result<PathBuf> {
    let named = std::env::var_os("HEARSAY_CACHE").filter(|value| !value.is_empty()).map(PathBuf::from);
    named
        .or_else(|| Some(dirs::cache_dir()?.join("hearsay")))
        .ok_or_else(|| Error::input("there is no home folder for the call cache").help("set HEARSAY_CACHE to a folder"))
}

/// Far more threads than cores would look like a hang.
fn parse_threads(text: &str) -> Result<usize, String> {
    let most = std::thread::available_parallelism().map_or(1, usize::from).saturating_mul(4).max(64);
    text.parse().ok().filter(|threads| (1..=most).contains(threads)).ok_or(format!("expected 1 to {most}"))
}

/// K, M, G and T are powers of 1024, with or without "B" or "iB".
fn parse_size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_uppercase();
    let power = ["K", "M", "G", "T"]
        .iter()
        .position(|prefix| ["", "B", "IB"].iter().any(|suffix| unit == format!("{prefix}{suffix}")));
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number > 0.0 => Ok((number * 1024_f64.powi(power as i32 + 1)) as u64),
        _ => Err("expected a size with a unit, such as 800MiB or 6GiB".into()),
    }
}
