//! `hearsay slurm`: writes, and may submit, the jobs that run a study on a cluster.

use std::num::NonZeroU16;
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args as _};

use super::run::{RoleArgs, StudyArgs};
use crate::cli::output::print;
use crate::engine::DeviceChoice;
use crate::error::{Error, Result};
use crate::report::printable;
use crate::slurm::{Job, submit};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    study: StudyArgs,
    /// Number of shards to split the scenarios into; each is one Slurm job
    #[arg(long, value_name = "N")]
    shards: NonZeroU16,
    /// The folder for the merged run, which all nodes must be able to reach. It also holds the scripts, the logs and
    /// the shards
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// GPUs to request for each shard, such as 2 or h100:2 [default: enough for --device, or 1 in a CUDA build]
    #[arg(long, value_name = "[TYPE:]N", value_parser = parse_gpus)]
    gpus: Option<Gpus>,
    /// An option to pass to sbatch, such as --sbatch=--time=8:00:00; repeat for more
    #[arg(long = "sbatch", value_name = "OPTION", allow_hyphen_values = true)]
    options: Vec<String>,
    /// A folder on each node's local disk, in which its job writes [default: $SLURM_TMPDIR, $TMPDIR or /tmp]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Submit the jobs after writing the scripts
    #[arg(long)]
    submit: bool,
    #[command(flatten)]
    roles: RoleArgs,
}

#[derive(Clone)]
struct Gpus {
    /// The request as `--gres=gpu:` takes it, such as "2" or "h100:2".
    request: String,
    count: usize,
}

/// `matches` is what `args` was parsed from.
pub fn run(args: Args, matches: &ArgMatches) -> Result<()> {
    let name = args.study.study.clone();
    let shards = args.shards.get().into();
    let scenarios = args.study.load(&args.roles, None)?.plan.scenarios.len();
    if shards > scenarios {
        return Err(Error::input(format!("the study has {scenarios} scenarios, which is too few for {shards} shards"))
            .help("a shard takes whole scenarios; lower --shards"));
    }
    let gpus = args.gpus.or_else(|| default_gpus(&args.roles)).filter(|gpus| gpus.count > 0);
    let mut flags = flags_of_run(matches);
    if let Some(devices) = gpus.as_ref().and_then(|gpus| assistant_devices(&args.roles, gpus.count)) {
        flags.retain(|flag| flag != "--device=auto");
        flags.push(format!("--device={devices}"));
    }
    let scratch = args.scratch.as_deref();
    let gpus = gpus.map(|gpus| gpus.request);
    let script = Job { study: &name, flags, shards, out: &args.out, scratch, gpus, options: &args.options }.write()?;
    if args.submit {
        return submit(&script);
    }
    let path = script.to_string_lossy();
    print(printable(&format!("to submit the jobs, run: bash {}", shlex::try_quote(&path).unwrap_or_default())))
}

/// The highest N of a `cuda:N` that a device flag names.
fn highest_named_gpu(roles: &RoleArgs) -> Option<usize> {
    roles.devices().filter_map(|device| if let DeviceChoice::Cuda(index) = device { Some(*index) } else { None }).max()
}

fn is_device_auto(roles: &RoleArgs) -> bool {
    roles.engine.device.0[0] == DeviceChoice::Auto
}

/// The GPUs that a shard asks for if `--gpus` is not given.
fn default_gpus(roles: &RoleArgs) -> Option<Gpus> {
    let count = match highest_named_gpu(roles) {
        Some(index) => index + 1,
        None if cfg!(feature = "cuda") && is_device_auto(roles) => 1,
        None => return None,
    };
    Some(Gpus { request: count.to_string(), count })
}

/// With `--device auto`, the assistants get every GPU that no other role names. Returns that list, or `None` if
/// the flag can stay as it is.
fn assistant_devices(roles: &RoleArgs, gpus: usize) -> Option<String> {
    let free = (0..gpus).map(DeviceChoice::Cuda).filter(|gpu| roles.devices().all(|named| named != gpu));
    let free: Vec<_> = free.map(|gpu| gpu.to_string()).collect();
    let needs_list = free.len() > 1 || (free.len() == 1 && highest_named_gpu(roles).is_some());
    (is_device_auto(roles) && needs_list).then(|| free.join(","))
}

/// The flags on the command line that this command shares with `run`, and so passes on to each shard.
fn flags_of_run(matches: &ArgMatches) -> Vec<String> {
    let shared = RoleArgs::augment_args(StudyArgs::augment_args(clap::Command::new("")));
    let mut flags = Vec::new();
    for argument in shared.get_arguments() {
        let id = argument.get_id().as_str();
        let Some(name) = argument.get_long() else { continue };
        if matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        if argument.get_action().takes_values() {
            flags
                .extend(matches.get_raw(id).into_iter().flatten().map(|value| format!("--{name}={}", value.display())));
        } else {
            flags.push(format!("--{name}"));
        }
    }
    flags
}

fn parse_gpus(text: &str) -> Result<Gpus, &'static str> {
    let count = text.rsplit(':').next().and_then(|count| count.parse::<u8>().ok());
    let count = count.ok_or("expected a number, or a type and a number, such as h100:2")?;
    Ok(Gpus { request: text.into(), count: count.into() })
}
