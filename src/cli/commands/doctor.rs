//! `hearsay doctor`: lists the devices, checks their kernels, and says which models are downloaded and fit in memory.

use std::time::Instant;

use indicatif::HumanBytes;
use serde::Serialize;

use crate::cli::engine_args::EngineArgs;
use crate::cli::output::{print, print_json};
use crate::engine::{self, DeviceChoice, KernelGroup, Kernels};
use crate::error::{Error, Result};
use crate::models::{ModelName, known_models};
use crate::report::table;

#[derive(clap::Args)]
pub struct Args {
    /// Print the devices, checks and models as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(Serialize)]
struct Device {
    name: String,
    hardware: String,
    free_bytes: u64,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    kernels: &'static str,
    failure: Option<String>,
    seconds: f64,
}

#[derive(Serialize)]
struct Model {
    name: String,
    present: bool,
    /// For a model that is not downloaded, this counts only its weights.
    needs_bytes: Option<u64>,
    fits: Option<bool>,
}

pub fn run(args: &Args) -> Result<()> {
    let (found, gpu_problem) = engine::devices();
    let devices = found.into_iter().map(check_device).collect::<Result<Vec<_>>>()?;
    let failures = devices.iter().flat_map(|device| &device.checks).filter(|check| check.failure.is_some()).count();
    if !args.json {
        print_devices(&devices, gpu_problem.as_ref())?;
    }

    let runtime = args.engine.runtime(false)?;
    let backend = runtime.options.kernels.name();
    let assess = |model: ModelName| {
        let needs_bytes = runtime.memory_needed(&model);
        let available_bytes = runtime.available_memory(&model)?;
        Ok(Model {
            present: model.is_present(),
            needs_bytes,
            fits: needs_bytes.map(|needs| needs <= available_bytes),
            name: model.name,
        })
    };
    let models: Vec<_> = known_models()?.iter().map(ModelName::from).map(assess).collect::<Result<_>>()?;
    if args.json {
        let gpu_problem = gpu_problem.map(|error| error.message);
        print_json(
            &serde_json::json!({"devices": devices, "gpu_problem": gpu_problem, "backend": backend, "models": models}),
        )?;
    } else {
        let word = |yes: Option<bool>| yes.map_or("?", |yes| if yes { "yes" } else { "no" }).to_owned();
        let size = |bytes: Option<u64>| bytes.map_or("?".into(), |bytes| HumanBytes(bytes).to_string());
        let rows = models
            .into_iter()
            .map(|model| [model.name, word(Some(model.present)), size(model.needs_bytes), word(model.fits)]);
        print(format!("\nOn {backend}:\n{}", table(["model", "here", "needs", "fits"], rows)))?;
    }
    match failures {
        0 => Ok(()),
        _ => Err(Error::failure(format!("{failures} kernel checks failed"))
            .help("runs fall back to slower kernels where they can")),
    }
}

fn check_device(device: DeviceChoice) -> Result<Device> {
    let check = |kernels, groups: &[KernelGroup]| {
        let started = Instant::now();
        Check {
            kernels,
            failure: engine::check_in_child(device, groups).err(),
            seconds: started.elapsed().as_secs_f64(),
        }
    };
    let mut checks = vec![check("candle", &[])];
    let groups = if device == DeviceChoice::Cpu { &[KernelGroup::Quantised] } else { &KernelGroup::ALL[..] };
    // Each group runs with those that have passed, as it does in a run. Quantised experts need two groups.
    let mut passed = Vec::new();
    if checks[0].failure.is_none() {
        for group in groups {
            let outcome = check(group.name(), &[&passed[..], &[*group]].concat());
            if outcome.failure.is_none() {
                passed.push(*group);
            }
            checks.push(outcome);
        }
    }
    let kernels = Kernels::candle(device, &[])?;
    Ok(Device { name: device.to_string(), hardware: kernels.hardware()?, free_bytes: kernels.free_bytes()?, checks })
}

fn print_devices(devices: &[Device], gpu_problem: Option<&Error>) -> Result<()> {
    let built = [("cuda", cfg!(feature = "cuda")), ("metal", cfg!(feature = "metal")), ("cpu", true)];
    let built: Vec<_> = built.into_iter().filter_map(|(name, is_built)| is_built.then_some(name)).collect();
    print(format!("hearsay {}, built for {}", env!("CARGO_PKG_VERSION"), built.join(" and ")))?;
    if let Some(cause) = gpu_problem {
        print(format!("No GPU can be used: {cause}"))?;
    }
    let rows = devices
        .iter()
        .map(|device| [device.name.clone(), device.hardware.clone(), HumanBytes(device.free_bytes).to_string()]);
    print(format!("\n{}", table(["device", "hardware", "free memory"], rows)))?;
    let rows = devices.iter().flat_map(|device| {
        let outcome = |check: &Check| check.failure.as_ref().map_or("yes".into(), |why| format!("NO: {why}"));
        device.checks.iter().map(move |check| [device.name.clone(), check.kernels.into(), outcome(check)])
    });
    print(format!("\n{}", table(["device", "kernels", "agree with our CPU kernels"], rows)))
}

/// The arguments of the child process in which kernels are checked.
#[derive(clap::Args)]
pub struct SelfCheckArgs {
    device: DeviceChoice,
    #[arg(value_enum)]
    groups: Vec<KernelGroup>,
}

pub fn self_check(args: &SelfCheckArgs) -> Result<()> {
    engine::self_check(&Kernels::candle(args.device, &args.groups)?)
}
