//! `hearsay status`, `verify` and `merge`: run folders as a whole.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use crate::cli::engine_args::EngineArgs;
use crate::cli::output::{note, print, print_json};
use crate::cli::progress::StageProgress;
use crate::error::{Error, Result};
use crate::report::{self, printable};
use crate::run::{self, Run, Stage, Status};
use crate::study::{self, Control, Readiness, Runner, Study, Verification};

/// A GPU's sums depend on the batch. This much of a probability is put down to that.
const GPU_TOLERANCE: f64 = 0.05;

#[derive(clap::Args)]
pub struct StatusArgs {
    /// A run folder
    dir: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn status(args: &StatusArgs) -> Result<()> {
    let status = Status::of(&Run::open(&args.dir)?)?;
    if args.json { print_json(&status) } else { print(report::status(&status)) }
}

#[derive(clap::Args)]
pub struct VerifyArgs {
    /// A run folder. Paths to its models are read from the working directory
    dir: PathBuf,
    /// Results to take of each stage, assistant and judge
    #[arg(long, value_name = "N", default_value = "4")]
    sample: NonZeroUsize,
    /// Of the choice of results
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How far a number may be off [default: 0 on a CPU, 0.05 on a GPU]
    #[arg(long, value_name = "GAP", value_parser = crate::cli::share)]
    tolerance: Option<f64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn verify(args: &VerifyArgs) -> Result<()> {
    let (run, mut runtime) = (Run::open(&args.dir)?, args.engine.runtime(true)?);
    let mut study = Study::of_run(&run)?;
    let readiness = Readiness::check(&mut study, &runtime, false)?;
    let changes = readiness.manifest.changes_since(&run)?;
    changes.iter().for_each(|change| note(printable(&format!("warning: this run was made with {change}"))));
    // It has served for the weights' hashes, and must give no reply.
    runtime.cache = None;

    let tolerance = args.tolerance.unwrap_or(if runtime.options.kernels.is_gpu() { GPU_TOLERANCE } else { 0.0 });
    let mut verification = Verification::of(&run, args.sample.get(), args.seed, tolerance)?;
    verification.text_may_diverge = runtime.options.kernels.is_gpu() && tolerance > 0.0;
    let on_stage = &|label: &str, calls| Box::new(StageProgress::start(label, calls, &runtime)) as _;
    let control = Control { on_stage, ..Control::default() };
    Runner { study: &study, models: &runtime, control }.verify(&run, &verification)?;
    if args.json { print_json(&verification) } else { print(report::verification(&verification)) }?;
    match (verification.checked.get(), verification.differences.borrow().len()) {
        (0, _) => {
            Err(Error::in_file(&args.dir, "this run has no result to check").help("repeat its `hearsay run` command"))
        }
        (_, 0) => Ok(()),
        (checked, differing) => Err(Error::failure(format!("{differing} of {checked} results differ"))
            .help("give the run's own --precision and --thinking. On an endpoint, sampled text may differ")),
    }
}

#[derive(clap::Args)]
pub struct MergeArgs {
    /// The run folders of a study's shards
    #[arg(value_name = "DIR", required = true)]
    shards: Vec<PathBuf>,
    /// The run folder of the whole study. Merging into it again is safe
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Merge what there is, though shards are missing or unfinished
    #[arg(long)]
    partial: bool,
    /// A folder on a local disk to write in [default: $TMPDIR if --out is on a network filesystem]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
}

pub fn merge(args: &MergeArgs) -> Result<()> {
    let gaps = run::merge(&args.shards, &args.out, args.scratch.as_deref(), args.partial)?;
    gaps.iter().for_each(|gap| note(printable(&format!("warning: {gap}"))));
    super::report::publish(&args.out, &args.out, |analysis| print(report::summary(analysis)))?;
    let status = Status::of(&Run::open(&args.out)?)?;
    let (stopped, failed) = (status.stopped.len(), status.stages.iter().map(|row| row.counts.failed).sum::<usize>());
    if stopped + failed == 0 {
        // Every later stage works on episodes.
        let is_empty = gaps.is_empty() && status.stages.iter().all(|row| row.stage == Stage::Simulate);
        return if is_empty { Err(study::nothing_to_score()) } else { Ok(()) };
    }
    Err(Error::failure(format!(
        "the shards are merged, but {stopped} models stopped in them, and {failed} results failed"
    ))
    .help("`hearsay status` shows which; run those shards again, and merge again"))
}
