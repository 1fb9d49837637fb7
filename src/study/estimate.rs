//! Estimates the memory, the swaps and the hours of a study for `--dry-run`, on this machine and on a GPU machine. It
//! assumes an empty call cache, and needs no weights.

use std::collections::HashMap;

use serde::Serialize;

use super::cost::{self, Cost};
use super::machine::{Machine, ModelSize};
use super::runner::MAX_JOBS_PER_SWAP;
use super::spec::Study;
use crate::engine::{CUDA_MAX_BATCH, Footprint};
use crate::error::Result;
use crate::models::ModelName;
use crate::run::ModelRole;
use crate::runtime::{Models, Runtime, shared_budget};
use crate::store::Speeds;

/// The operations in a second that one CPU core is assumed to do, at best and at worst, until a run has measured it.
pub const CORE_SPEEDS: [f64; 2] = [130e9, 35e9];

/// A study takes from the first to the second of these times the hours that a measured speed gives.
pub const MEASURED_FACTORS: [f64; 2] = [0.5, 2.0];

/// About this many tokens of KV cache are taken by a sequence that is being decoded.
const TOKENS_PER_SEQUENCE: usize = 1000;

#[derive(Debug, Serialize)]
pub struct Estimate {
    pub calls: usize,
    pub tokens: usize,
    /// The memory that the largest model needs, among those whose size is known.
    pub memory_bytes: u64,
    pub download_bytes: u64,
    /// This is `None` unless runs on this machine have measured speeds from which every model's can be scaled.
    pub hours: Option<f64>,
    /// The machine that each model's `on_gpu` is planned for.
    pub machine: Machine,
    pub models: Vec<ModelEstimate>,
}

#[derive(Debug, Serialize)]
pub struct ModelEstimate {
    pub name: String,
    pub is_endpoint: bool,
    pub present: bool,
    pub calls: usize,
    pub tokens: usize,
    /// The hours at a speed that a run on this machine has measured.
    pub hours: Option<f64>,
    #[serde(flatten)]
    pub here: Placement,
    pub on_gpu: Placement,
}

/// How a model would run on one machine. A field is `None` if it is not known.
#[derive(Debug, Default, Serialize)]
pub struct Placement {
    /// The least memory that the model runs in.
    pub memory_bytes: Option<u64>,
    pub fits: Option<bool>,
    /// The tokens that its KV cache holds.
    pub kv_tokens: Option<usize>,
    /// How often this assistant and the simulator replace each other in memory during its conversations.
    pub swaps: usize,
    /// The fewest and the most hours.
    pub hours_range: Option<[f64; 2]>,
}

/// What is known of a model without its weights.
struct Sizes<'a> {
    model: &'a ModelName,
    footprint: Option<Footprint>,
    cost: Cost,
}

impl Sizes<'_> {
    fn active_parameters(&self) -> Option<f64> {
        self.footprint.as_ref().map(Footprint::active_parameters).or(self.model.billions.map(|billions| billions * 1e9))
    }

    fn stored_bytes(&self) -> Option<u64> {
        self.footprint
            .as_ref()
            .map(Footprint::stored_bytes)
            .or(self.model.billions.map(|billions| (billions * 2e9) as u64))
    }

    fn measured_hours(&self, runtime: &Runtime, speeds: &Speeds) -> Option<f64> {
        let model = self.model;
        let speed = speeds.of(&runtime.speed_key(model), &model.name, model.billions)?;
        let devices = runtime.options_of(model).devices().count() as f64;
        model.endpoint().is_none().then(|| self.cost.tokens as f64 / (speed * devices) / 3600.0)
    }

    fn here(&self, runtime: &Runtime, measured_hours: Option<f64>) -> Result<Placement> {
        let options = runtime.options_of(self.model);
        let plan = self.footprint.as_ref().map(|footprint| footprint.plan(options));
        let memory_bytes = plan.as_ref().map(|plan| plan.min_bytes()).or_else(|| runtime.memory_needed(self.model));
        let room = runtime.available_memory(self.model)?;
        let cores = options.threads.unwrap_or(std::thread::available_parallelism().map_or(1, usize::from)) as f64;
        let assumed = self.active_parameters().filter(|_| !options.kernels.is_gpu()).map(|parameters| {
            CORE_SPEEDS.map(|speed| 2.0 * parameters * self.cost.tokens as f64 / (speed * cores) / 3600.0)
        });
        Ok(Placement {
            memory_bytes,
            fits: memory_bytes.map(|needs| needs <= room),
            kv_tokens: plan
                .and_then(|plan| plan.cache_size(&self.model.name, options).ok())
                .map(|cache| cache.tokens()),
            swaps: 0,
            hours_range: measured_hours.map(|hours| MEASURED_FACTORS.map(|factor| hours * factor)).or(assumed),
        })
    }

    /// The swaps and the hours are left for the caller, as they depend on the other models.
    fn on_gpu(&self, runtime: &Runtime, machine: &Machine) -> Placement {
        let plan = self.footprint.as_ref().map(|footprint| footprint.cuda_plan(runtime.options.precision));
        let memory_bytes = plan.as_ref().map(|plan| plan.min_bytes()).or_else(|| runtime.memory_needed(self.model));
        Placement {
            memory_bytes,
            fits: memory_bytes.map(|needs| needs <= machine.free_bytes),
            kv_tokens: plan.and_then(|plan| plan.kv_tokens_within(machine.free_bytes)),
            ..Placement::default()
        }
    }

    fn gpu_hours(&self, machine: &Machine, placement: &Placement, loads: usize) -> Option<[f64; 2]> {
        let batch = placement
            .kv_tokens
            .map_or(CUDA_MAX_BATCH, |tokens| (tokens / TOKENS_PER_SEQUENCE).clamp(1, CUDA_MAX_BATCH));
        let size = ModelSize {
            active_parameters: self.active_parameters()?,
            weight_bytes: self.stored_bytes()? as f64,
            batch,
        };
        Some(machine.hours(&self.cost, &size, loads))
    }
}

impl Estimate {
    pub fn of(study: &Study, runtime: &Runtime, speeds: &Speeds, machine: &Machine) -> Result<Self> {
        let mut sizes = Vec::new();
        let mut models = Vec::new();
        for model in &study.models {
            let is_endpoint = model.endpoint().is_some();
            let footprint = if is_endpoint { None } else { runtime.footprint(model) };
            let size = Sizes { model, footprint, cost: cost::of_model(study, &model.name)? };
            let hours = size.measured_hours(runtime, speeds);
            let elsewhere = || Placement { memory_bytes: Some(0), fits: Some(true), ..Placement::default() };
            models.push(ModelEstimate {
                name: model.name.clone(),
                is_endpoint,
                present: model.is_present(),
                calls: size.cost.calls,
                tokens: size.cost.tokens,
                hours,
                here: if is_endpoint { elsewhere() } else { size.here(runtime, hours)? },
                on_gpu: if is_endpoint { elsewhere() } else { size.on_gpu(runtime, machine) },
            });
            sizes.push(size);
        }
        let loads = count_swaps(study, runtime, machine, &mut models)?;
        for (model, size) in models.iter_mut().zip(&sizes).filter(|(model, _)| !model.is_endpoint) {
            model.on_gpu.hours_range = size.gpu_hours(machine, &model.on_gpu, 1 + loads.get(&model.name).unwrap_or(&0));
        }
        let absent = sizes.iter().zip(&models).filter(|(_, model)| !model.present);
        Ok(Self {
            calls: models.iter().map(|model| model.calls).sum(),
            tokens: models.iter().map(|model| model.tokens).sum(),
            memory_bytes: models.iter().filter_map(|model| model.here.memory_bytes).max().unwrap_or(0),
            download_bytes: absent.filter_map(|(size, _)| size.stored_bytes()).sum(),
            hours: models.iter().map(|model| model.hours).sum(),
            machine: machine.clone(),
            models,
        })
    }
}

/// Fills in the assistants' swaps, as the runner's loader would make them. Returns how often swaps load each model on
/// the GPU machine.
fn count_swaps(
    study: &Study,
    runtime: &Runtime,
    machine: &Machine,
    models: &mut [ModelEstimate],
) -> Result<HashMap<String, usize>> {
    let plan = &study.plan;
    let mut loads = HashMap::new();
    let is_simulator = |model: &ModelEstimate| plan.simulators.first() == Some(&model.name) && !model.is_endpoint;
    let Some(simulator) = models.iter().position(is_simulator) else { return Ok(loads) };
    let simulator_name = study.model(&models[simulator].name);
    let simulator_bytes = [models[simulator].here.memory_bytes, models[simulator].on_gpu.memory_bytes];
    let conversations: usize = plan
        .simulated()
        .map(|spec| {
            spec.scenario.question.motives.len() * spec.conditions.iter().filter(|c| c.is_conversation()).count()
        })
        .sum();
    let exchanges = usize::from(study.settings.conversation.turns.get() - 1);
    let assistants = plan.models_in(ModelRole::Assistant);
    for model in models.iter_mut().filter(|model| assistants.contains(&&*model.name)) {
        if model.is_endpoint || is_simulator(model) {
            continue;
        }
        let prompts = plan.assistants.iter().filter(|assistant| assistant.model == model.name).count();
        let swaps = 2 * exchanges * (conversations * prompts).div_ceil(MAX_JOBS_PER_SWAP);
        let swaps_within = |room, bytes: Option<u64>, other: Option<u64>| match bytes.zip(other) {
            Some((bytes, other)) if shared_budget(room, bytes, other).is_none() => swaps,
            _ => 0,
        };
        let name = study.model(&model.name);
        if !runtime.share_no_device([name, simulator_name]) {
            model.here.swaps =
                swaps_within(runtime.available_memory(name)?, model.here.memory_bytes, simulator_bytes[0]);
        }
        model.on_gpu.swaps = swaps_within(machine.free_bytes, model.on_gpu.memory_bytes, simulator_bytes[1]);
        for name in [name, simulator_name] {
            *loads.entry(name.name.clone()).or_default() += model.on_gpu.swaps / 2;
        }
    }
    Ok(loads)
}
