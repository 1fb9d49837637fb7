//! A model that is ready to load, and the sizes that follow from it: tokens in a step, memory needed, and the
//! scheduler's limits.

use std::sync::Arc;

use super::memory_plan::MemoryPlan;
use crate::engine::backend::{Backend, KernelGroup, Precision};
use crate::engine::batch::PAGE;
use crate::engine::device::Kernels;
use crate::engine::device::dispatch::with_backend;
use crate::engine::model::config::Config;
use crate::engine::model::layout::{Layout, TensorSpec};
use crate::engine::options::Options;
use crate::engine::scheduler::Limits;
use crate::error::Result;
use crate::models::Weights;

/// The default size of a step. It has enough rows to hide the reading of the weights, and few enough that its
/// activations stay in cache.
const STEP_TOKENS: usize = 256;

/// The size of a step with our CUDA attention kernels: enough rows to fill the tensor cores and to hide the launches.
/// The reference attention cannot take as many, because it holds every score of a chunk in memory.
const GPU_STEP_TOKENS: usize = 4096;

/// The size of a CUDA step for a mixture of experts. An expert sees only a share of a step's rows, so more are needed
/// to fill its tiles.
const EXPERT_STEP_TOKENS: usize = 8192;

/// The GPU memory that is set aside for cuBLAS, loaded kernels, fragmentation, and a matrix that is being stacked.
const GPU_RESERVE: u64 = 2 << 30;

/// A model that is ready to load.
#[derive(Clone)]
pub struct ModelSpec {
    pub name: String,
    pub config: Config,
    pub weights: Arc<Weights>,
    pub options: Options,
}

impl ModelSpec {
    /// One spec for each device, with that device's kernels and no replicas.
    pub fn on_each_device(&self) -> impl Iterator<Item = Self> {
        let alone =
            |kernels: &Kernels| Options { kernels: kernels.clone(), replicas: Vec::new(), ..self.options.clone() };
        self.options.devices().map(move |kernels| Self { options: alone(kernels), ..self.clone() })
    }

    fn step_tokens(&self) -> usize {
        let Self { options, config, .. } = self;
        let uses_gpu_attention = options.kernels.takes_large_steps()
            && options.precision != Precision::F32
            && KernelGroup::HEAD_DIMS.contains(&config.heads.dim);
        let has_experts = config.layers.iter().any(|layer| layer.routing.is_some());
        options.max_batch.max(match (uses_gpu_attention, has_experts) {
            (true, true) => EXPERT_STEP_TOKENS,
            (true, false) => GPU_STEP_TOKENS,
            (false, _) => STEP_TOKENS,
        })
    }

    pub fn memory_plan(&self) -> Result<MemoryPlan> {
        let Self { config, options, weights, .. } = self;
        // For each chosen expert, the widest activation and its input are held at once, both packed and unpacked.
        let widths = config.layers.iter().map(|layer| {
            layer.routing.map_or(1, |routing| routing.top_k) * (4 * layer.intermediate + 6 * config.hidden)
        });
        let row = widths.max().unwrap_or(0);
        let step_tokens = self.step_tokens();
        // The logits are held twice. A sequence has one row of them, or a few when it scores a long choice.
        let logits = step_tokens.min(4 * options.max_batch) * 2 * config.vocab * size_of::<f32>();
        let reserve = if options.kernels.is_gpu() { GPU_RESERVE } else { 0 };
        with_backend!(&options.kernels, options.precision, backend => {
            let backend = backend();
            let bytes = |part: TensorSpec| -> Result<_> {
                let format = weights.check(&part.name, &part.shape)?;
                Ok(backend.bytes_per_weight(format) * part.shape.iter().product::<usize>() as f64)
            };
            Ok(MemoryPlan {
                weights: Layout::new(config, Some(weights)).tensors().map(bytes).sum::<Result<f64>>()? as u64,
                working: (step_tokens * row * backend.placement().1.size_in_bytes() + logits) as u64 + reserve,
                page: (backend.page_bytes(config.heads) * config.layers.len()) as u64,
                context: config.context,
                sequences: options.max_batch,
            })
        })
    }

    /// The scheduler's limits for the memory that is free now, or why the model does not fit.
    pub fn limits(&self) -> Result<Limits> {
        let options = &self.options;
        let step_tokens = self.step_tokens();
        let cap = options.kv_tokens.map_or(usize::MAX, |tokens| tokens.div_ceil(PAGE));
        let pages = self.memory_plan()?.pages(&self.name, options)?.min(cap);
        Ok(Limits { sequences: options.max_batch, step_tokens, pages, reuse_prefixes: options.reuse_prefixes })
    }
}
