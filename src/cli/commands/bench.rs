//! `hearsay bench`, which serves the scripts in `benches`. It is hidden, and no part of the stable interface.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::bench;
use crate::cli::engine_args::{EngineArgs, parse_size};
use crate::cli::output::print_json;
use crate::engine::{Kernels, Peaks, Totals};
use crate::error::{Error, Result};
use crate::files::UserFile;
use crate::models::ModelName;
use crate::runtime::Models;
use crate::study::{Control, Overrides, Readiness, Runner, Study};

#[derive(clap::Subcommand)]
pub enum Bench {
    /// Measure the CPU's peak arithmetic rate and memory bandwidth
    Peaks(EngineArgs),
    /// Run a study, and print its model calls as JSON
    Record {
        study: PathBuf,
        #[arg(long)]
        out: PathBuf,
        #[command(flatten)]
        engine: EngineArgs,
    },
    /// Run a study and write its report, with scripted replies instead of any model's
    Scripted {
        study: PathBuf,
        #[arg(long)]
        out: PathBuf,
        #[command(flatten)]
        engine: EngineArgs,
    },
    /// Run a study through the scheduler alone, and count each model's loads, steps and tokens
    Sweep {
        /// Take the replies from the call cache of an earlier run, instead of scripted ones
        #[arg(long)]
        cached: bool,
        study: PathBuf,
        #[arg(long)]
        out: PathBuf,
        /// Plan for a CUDA GPU with this much memory free, instead of this machine
        #[arg(long, value_name = "SIZE", value_parser = parse_size)]
        gpu_memory: Option<u64>,
        #[command(flatten)]
        engine: EngineArgs,
    },
    /// Replay the calls that `bench record` printed, without the call cache, and time each stage
    Replay {
        stages: PathBuf,
        #[arg(long)]
        model: String,
        #[command(flatten)]
        engine: EngineArgs,
    },
}

pub fn run(command: Bench) -> Result<()> {
    match command {
        Bench::Peaks(engine) => {
            let options = engine.runtime(false)?.options;
            let Kernels::Cpu(isa) = options.kernels else {
                return Err(Error::input("`bench peaks` measures only CPUs"));
            };
            let pool = rayon::ThreadPoolBuilder::new().num_threads(options.threads.unwrap_or(0)).build();
            let mut figures = json!(pool.map_err(Error::failure)?.install(|| Peaks::measure(isa))?);
            figures["hardware"] = json!(options.kernels.hardware()?);
            figures["kernels"] = json!(isa.name);
            print_json(&figures)
        }
        Bench::Record { study, out, engine } => {
            let mut study = Study::load(&study, &Overrides::default())?;
            let runtime = engine.runtime(true)?;
            let stages = bench::record(&mut study, &runtime, &out)?;
            print_json(
                &json!({"stages": stages, "profile": bench::profile(&Totals::default(), &runtime.metrics.read())}),
            )
        }
        Bench::Scripted { study, out, engine } => {
            let mut study = Study::load(&study, &Overrides::default())?;
            let runtime = engine.runtime(true)?;
            let models = &bench::Scripted(&runtime);
            let readiness = Readiness::check(&mut study, models, false)?;
            let summary = Runner { study: &study, models, control: Control::default() }.run(&readiness, &out, None)?;
            let figures = json!({"examples": summary.counts.examples, "calls": runtime.calls.read().total()});
            summary.check()?;
            super::report::publish(&out, |_| print_json(&figures))
        }
        Bench::Sweep { cached, study, out, gpu_memory, engine } => {
            let mut study = Study::load(&study, &Overrides::default())?;
            let runtime = &engine.runtime(cached)?;
            let replies: &dyn Models = if cached { runtime } else { &bench::Scripted(runtime) };
            let models = &bench::Counting { runtime, replies, gpu_memory, workloads: Default::default() };
            let readiness = Readiness::check(&mut study, models, false)?;
            Runner { study: &study, models, control: Control::default() }.run(&readiness, &out, None)?.check()?;
            print_json(&models.workloads)
        }
        Bench::Replay { stages, model, engine } => {
            let calls: Vec<_> = serde_json::from_str(&UserFile::read(&stages)?.text)
                .map_err(|e| Error::in_file(&stages, e).help("name the `stages` of `bench record`"))?;
            let runtime = engine.runtime(false)?;
            let llm = runtime.open(&ModelName::resolve(&model, Path::new(""))?, None)?;
            print_json(&bench::replay(&calls, &*llm, &runtime.metrics)?)
        }
    }
}
