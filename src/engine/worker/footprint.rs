//! The memory that a model takes, on this machine or on a GPU that is not here. It needs only the model's config, and so
//! also serves a model that has not been downloaded.

use candle_core::{DType, Device};
use serde_json::Value;

use super::memory_plan::{MemoryPlan, Target};
use crate::engine::backend::reference::{Reference, WeightStorage};
use crate::engine::backend::{Backend, KernelGroup, Precision};
use crate::engine::device::dispatch::with_backend;
use crate::engine::memory;
use crate::engine::model::config::Config;
use crate::engine::model::layout::{Layout, TensorSpec};
use crate::engine::options::{CUDA_MAX_BATCH, Options};
use crate::error::{Error, Result};
use crate::models::{Format, Weights};

pub struct Footprint {
    config: Config,
    /// Each tensor's stored format and number of weights.
    counts: Vec<(Format, usize)>,
    /// How many of those weights belong to routed experts.
    expert_weights: usize,
}

impl Footprint {
    pub(super) fn of_weights(config: &Config, weights: &Weights) -> Result<Self> {
        Self::new(&Layout::new(config, Some(weights)), |part| weights.check(&part.name, &part.shape))
    }

    /// The footprint of a model with this config.json, whose weights are bf16 unless it says that the experts are MXFP4.
    pub fn of_config(json: &Value) -> Result<Self> {
        let config = Config::parse(json).map_err(Error::failure)?;
        let has_mxfp4 = json["quantization_config"]["quant_method"] == "mxfp4";
        let is_packed = |part: &TensorSpec| has_mxfp4 && part.name.contains(".experts.") && part.shape.len() == 2;
        Self::new(&Layout::new(&config, None), |part| Ok(if is_packed(part) { Format::Mxfp4 } else { Format::BF16 }))
    }

    fn new(layout: &Layout, format_of: impl Fn(&TensorSpec) -> Result<Format>) -> Result<Self> {
        let counts = layout.tensors().map(|part| Ok((format_of(&part)?, part.count()))).collect::<Result<_>>()?;
        let expert_weights =
            layout.tensors().filter(|part| part.name.contains(".experts.")).map(|part| part.count()).sum();
        Ok(Self { config: layout.config.clone(), counts, expert_weights })
    }

    fn weight_bytes(&self, bytes_per_weight: impl Fn(Format) -> f64) -> u64 {
        self.counts.iter().map(|(format, count)| bytes_per_weight(*format) * *count as f64).sum::<f64>() as u64
    }

    /// The parameters that one token passes through, which leaves out the experts that it is not sent to.
    pub fn active_parameters(&self) -> f64 {
        let routing = self.config.layers.iter().find_map(|layer| layer.routing);
        let idle_share = routing.map_or(0.0, |routing| 1.0 - routing.top_k as f64 / routing.experts as f64);
        self.weight_bytes(|_| 1.0) as f64 - idle_share * self.expert_weights as f64
    }

    /// The bytes of the decoder's weights in their files.
    pub fn stored_bytes(&self) -> u64 {
        self.weight_bytes(Format::bytes_per_weight)
    }

    fn target(&self, is_gpu: bool, has_cuda_attention: bool, precision: Precision, sequences: usize) -> Target {
        let has_kernels =
            self.config.attentions.iter().all(|attention| KernelGroup::HEAD_DIMS.contains(&attention.heads.dim));
        Target {
            is_gpu,
            takes_large_steps: has_cuda_attention && has_kernels && precision != Precision::F32,
            sequences,
            host_bytes: None,
        }
    }

    /// The plan for the first device of `options`.
    pub fn plan(&self, options: &Options) -> MemoryPlan {
        let Options { ref kernels, precision, max_batch, .. } = *options;
        let target = self.target(kernels.is_gpu(), kernels.takes_large_steps(), precision, max_batch);
        let has_states_on_host =
            kernels.is_gpu() && (precision == Precision::F32 || !kernels.has(KernelGroup::Recurrence));
        let target = Target { host_bytes: has_states_on_host.then(|| memory::free_bytes() / 2), ..target };
        with_backend!(kernels, precision, backend => {
            let backend = backend();
            MemoryPlan::new(&self.config, &backend, target, self.weight_bytes(|format| backend.bytes_per_weight(format)))
        })
    }

    /// The plan for a CUDA GPU on which all kernels pass their check. Any build can make it.
    pub fn cuda_plan(&self, precision: Precision) -> MemoryPlan {
        let is_wide = precision == Precision::F32;
        // A GPU holds dense weights and KV pages as the reference backend does.
        let backend = Reference {
            device: Device::Cpu,
            dtype: if is_wide { DType::F32 } else { DType::BF16 },
            storage: if precision == Precision::Q8 { WeightStorage::Quantised } else { WeightStorage::AsStored },
        };
        let weights = self.weight_bytes(|format| match format {
            Format::Mxfp4 if !is_wide => format.bytes_per_weight(),
            _ => backend.bytes_per_weight(format),
        });
        MemoryPlan::new(&self.config, &backend, self.target(true, true, precision, CUDA_MAX_BATCH), weights)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::{ModelName, known_models};

    /// The makers count all parameters, and `billions` repeats their figure. A decoder lacks only those for images and
    /// sound, and Gemma 4 holds a few twice.
    #[test]
    fn each_published_config_has_the_parameters_that_its_maker_states() {
        let known = known_models().unwrap();
        let models =
            Vec::from_iter(known.iter().filter_map(|model| Some((model, ModelName::from(model).published_config()?))));
        assert!(models.len() >= 14);
        for (model, config) in models {
            let footprint = Footprint::of_config(&config).unwrap();
            let share = footprint.weight_bytes(|_| 1.0) as f64 / 1e9 / model.billions.unwrap();
            let least = if config["model_type"].as_str().unwrap().ends_with("_text") { 0.89 } else { 0.995 };
            assert!((least..1.005).contains(&share), "{} has {share} of its parameters", model.name);
            assert_eq!(Some(footprint.config.context), model.context, "{}", model.name);
        }
    }
}
