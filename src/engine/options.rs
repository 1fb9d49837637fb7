//! How the engine runs: with which kernels, at what precision, within which limits.

use super::backend::Precision;
use super::device::Kernels;

#[derive(Debug, Clone)]
pub struct Options {
    pub kernels: Kernels,
    /// The same kernels on more devices, each of which holds the whole model and takes a share of the calls.
    pub replicas: Vec<Kernels>,
    pub precision: Precision,
    /// Sequences in one step.
    pub max_batch: usize,
    /// All cores when absent.
    pub threads: Option<usize>,
    /// Bytes for weights, KV cache and working space together; what is free when absent.
    pub memory: Option<u64>,
    /// A cap on the KV cache, below what `memory` allows.
    pub kv_tokens: Option<usize>,
    pub reuse_prefixes: bool,
    /// Tokens that a model may think for before each reply, if it can. Thinking is off when absent.
    pub thinking: Option<usize>,
}

impl Options {
    pub fn devices(&self) -> impl Iterator<Item = &Kernels> {
        [&self.kernels].into_iter().chain(&self.replicas)
    }
}
