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
    /// Jobs to split the scenarios among
    #[arg(long, value_name = "N")]
    shards: NonZeroU16,
    /// The merged run's folder, which all nodes can reach. It also gets the scripts, the logs and the shards
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// GPUs for each shard, such as 2 or h100:2 [default: those of --device, or 1 in a CUDA build]
    #[arg(long, value_name = "[TYPE:]N", value_parser = parse_gpus)]
    gpus: Option<(String, usize)>,
    /// An option for sbatch, such as --sbatch=--time=8:00:00; repeat for more
    #[arg(long = "sbatch", value_name = "OPTION", allow_hyphen_values = true)]
    options: Vec<String>,
    /// A folder on each node's own disk [default: $SLURM_TMPDIR, $TMPDIR or /tmp]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Submit the jobs too
    #[arg(long)]
    submit: bool,
    #[command(flatten)]
    roles: RoleArgs,
}

/// `typed` is what `args` was parsed from.
pub fn run(args: Args, typed: &ArgMatches) -> Result<()> {
    let (name, shards) = (args.study.study.clone(), args.shards.get().into());
    let scenarios = args.study.load(&args.roles, None)?.plan.scenarios.len();
    if shards > scenarios {
        return Err(Error::input(format!("the study has {scenarios} scenarios, which is too few for {shards} shards"))
            .help("a shard takes whole scenarios; lower --shards"));
    }
    let (devices, mut flags) = (&args.roles.engine.device.0, flags_of_run(typed));
    let named =
        args.roles.devices().filter_map(|own| if let DeviceChoice::Cuda(n) = own { Some(n + 1) } else { None }).max();
    let usual = named.or((cfg!(feature = "cuda") && devices[0] == DeviceChoice::Auto).then_some(1));
    let gpus = args.gpus.or(usual.map(|count| (count.to_string(), count))).filter(|(_, count)| *count > 0);
    // With no --device, the assistants get every GPU that no role has to itself.
    let free = (0..gpus.as_ref().map_or(0, |(_, count)| *count)).map(DeviceChoice::Cuda);
    let free: Vec<_> =
        free.filter(|gpu| args.roles.devices().all(|own| own != gpu)).map(|gpu| gpu.to_string()).collect();
    if devices[0] == DeviceChoice::Auto && !free.is_empty() && (free.len() > 1 || named.is_some()) {
        flags.retain(|flag| flag != "--device=auto");
        flags.push(format!("--device={}", free.join(",")));
    }
    let (scratch, gpus) = (args.scratch.as_deref(), gpus.map(|(text, _)| text));
    let script = Job { study: &name, flags, shards, out: &args.out, scratch, gpus, options: &args.options }.write()?;
    if args.submit {
        return submit(&script);
    }
    let path = script.to_string_lossy();
    print(printable(&format!("to submit the jobs, run: bash {}", shlex::try_quote(&path).unwrap_or_default())))
}

/// Those that were typed, of the flags that this command shares with `run`.
fn flags_of_run(typed: &ArgMatches) -> Vec<String> {
    let (shared, mut flags) = (RoleArgs::augment_args(StudyArgs::augment_args(clap::Command::new(""))), Vec::new());
    for argument in shared.get_arguments() {
        let id = argument.get_id().as_str();
        let Some(name) = argument.get_long().filter(|_| typed.value_source(id) == Some(ValueSource::CommandLine))
        else {
            continue;
        };
        match argument.get_action().takes_values() {
            true => flags
                .extend(typed.get_raw(id).into_iter().flatten().map(|value| format!("--{name}={}", value.display()))),
            false => flags.push(format!("--{name}")),
        }
    }
    flags
}

fn parse_gpus(text: &str) -> Result<(String, usize), &'static str> {
    let count = text.rsplit(':').next().and_then(|count| count.parse::<u8>().ok());
    count.map(|count| (text.into(), count.into())).ok_or("expected a number, or a type and a number, such as h100:2")
}
