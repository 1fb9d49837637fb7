//! The engine's thread: loads the model, then packs whatever has been submitted into steps.

use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Instant;

use super::backend::Backend;
use super::batch::PAGE;
use super::config::Config;
use super::cpu::Cpu;
use super::decoder::Decoder;
use super::memory::Needs;
use super::meter::Meter;
use super::options::{Kernels, Options};
use super::portable::Portable;
use super::scheduler::{Limits, Scheduler};
use super::task::{Output, Task};
use crate::error::{Error, Result};
use crate::models::Weights;

/// Enough rows to hide reading the weights; few enough that a step's activations stay in cache.
const STEP_TOKENS: usize = 256;

pub struct Job {
    pub task: Box<dyn Task>,
    pub tokens: Vec<u32>,
    pub first_output: usize,
}

/// A model that is ready to load.
#[derive(Clone)]
pub struct Blueprint {
    pub name: String,
    pub config: Config,
    pub weights: Arc<Weights>,
    pub options: Options,
}

/// Evaluates `$body` with `$backend` bound to the backend that the options name.
macro_rules! with_backend {
    ($options:expr, $backend:ident => $body:expr) => {
        match $options.kernels.clone() {
            Kernels::Cpu(isa) => {
                let $backend = Cpu { isa, precision: $options.precision };
                $body
            }
            Kernels::Portable(device) => {
                let $backend = Portable { dtype: $options.precision.portable_dtype(&device), device };
                $body
            }
        }
    };
}

impl Blueprint {
    /// The scheduler's limits for the memory that is free now, or why the model does not fit.
    pub fn limits(&self) -> Result<Limits> {
        let Self { config, options, .. } = self;
        let step_tokens = STEP_TOKENS.max(options.max_batch);
        // Logits exist twice; the widest activation exists with its input, packed and unpacked.
        let row = 2 * config.vocab + 4 * config.intermediate + 6 * config.hidden;
        let needs = with_backend!(options, backend => Needs {
            weights: backend.weight_bytes(&self.weights),
            working: (step_tokens * row * size_of::<f32>()) as u64,
            page: (backend.page_bytes(config.heads) * config.layers) as u64,
            context: config.context,
            sequences: options.max_batch,
        });
        let cap = options.kv_tokens.map_or(usize::MAX, |tokens| tokens.div_ceil(PAGE));
        let pages = needs.pages(&self.name, options.memory)?.min(cap);
        Ok(Limits { sequences: options.max_batch, step_tokens, pages, reuse_prefixes: options.reuse_prefixes })
    }
}

pub struct Worker {
    jobs: Option<mpsc::Sender<Job>>,
    thread: Option<JoinHandle<()>>,
    failure: Arc<OnceLock<Error>>,
    /// Tokens that the KV cache holds.
    pub capacity: usize,
}

impl Worker {
    pub fn start(blueprint: Blueprint, meter: Meter) -> Result<Self> {
        let limits = blueprint.limits()?;
        let cannot_start =
            |cause: &dyn std::fmt::Display| Error::failure(format!("cannot start the engine's threads: {cause}"));
        let pool = rayon::ThreadPoolBuilder::new().num_threads(blueprint.options.threads.unwrap_or(0));
        let pool = pool.build().map_err(|e| cannot_start(&e))?;
        let (jobs, inbox) = mpsc::channel();
        let failure = Arc::<OnceLock<_>>::default();
        let report = Arc::clone(&failure);
        // The whole loop runs inside the pool, so its threads stay awake from kernel to kernel.
        let work = move || {
            let mut scheduler = Scheduler::new(limits);
            let Blueprint { config, weights, options, .. } = blueprint;
            let served = with_backend!(options, backend => {
                Decoder::load(backend, config.clone(), &weights, limits.pages)
                    .and_then(|decoder| serve(decoder, &config, &mut scheduler, &inbox, &meter))
            });
            // Recorded before the scheduler and the inbox go, which is what wakes the callers.
            if let Err(error) = served {
                report.get_or_init(|| error);
            }
        };
        let thread = std::thread::Builder::new().name("engine".into()).spawn(move || pool.install(work));
        let thread = thread.map_err(|e| cannot_start(&e))?;
        Ok(Self { jobs: Some(jobs), thread: Some(thread), failure, capacity: limits.pages * PAGE })
    }

    /// If the worker has stopped, the job is dropped, and its caller asks `failure` why.
    pub fn submit(&self, job: Job) {
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send(job);
        }
    }

    pub fn failure(&self) -> Error {
        self.failure.get().cloned().unwrap_or_else(|| Error::failure("the engine stopped unexpectedly"))
    }
}

impl Drop for Worker {
    /// Waits until the model's memory has been returned, so that the next model can have it.
    fn drop(&mut self) {
        self.jobs = None;
        if let Some(thread) = self.thread.take() {
            // A panic there has already reached every caller as an error.
            let _ = thread.join();
        }
    }
}

fn serve<B: Backend>(
    mut decoder: Decoder<B>,
    config: &Config,
    scheduler: &mut Scheduler<Box<dyn Task>>,
    inbox: &Receiver<Job>,
    meter: &Meter,
) -> Result<()> {
    meter.update(|totals| totals.models_loaded += 1);
    while receive(scheduler, inbox) {
        let started = Instant::now();
        let (batch, events) = scheduler.plan();
        let mut outputs = decoder.forward(&batch)?;
        let mut generated = 0;
        let ended = scheduler.complete(|task, tokens, row| {
            let state = &outputs.states[row * config.hidden..][..config.hidden];
            let logits = &mut outputs.logits[row * config.vocab..][..config.vocab];
            generated += usize::from(task.on_output(Output { state, logits }, tokens));
        });
        let seconds = started.elapsed().as_secs_f64();
        meter.update(|totals| {
            totals.prompt_tokens += events.admitted_tokens;
            totals.reused_tokens += events.reused_tokens;
            totals.preemptions += events.preemptions;
            totals.generated_tokens += generated;
            totals.computed_tokens += batch.tokens.len();
            totals.seconds += seconds;
            if generated == batch.tokens.len() {
                totals.decode_tokens += generated;
                totals.decode_seconds += seconds;
            }
        });
        for (task, tokens) in ended {
            task.finish(&tokens);
        }
    }
    Ok(())
}

/// Takes in every submitted job, waiting for one if there is nothing to do. False once the engine
/// has been dropped.
fn receive(scheduler: &mut Scheduler<Box<dyn Task>>, inbox: &Receiver<Job>) -> bool {
    loop {
        let next = if scheduler.is_idle() { inbox.recv().map_err(TryRecvError::from) } else { inbox.try_recv() };
        match next {
            Ok(job) => scheduler.add(job.task, job.tokens, job.first_output),
            Err(reason) => return reason == TryRecvError::Empty,
        }
    }
}
