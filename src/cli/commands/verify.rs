//! `hearsay verify`: computes a sample of a run's results again, and compares them with the stored ones.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use crate::cli::engine_args::EngineArgs;
use crate::cli::output::{note, print, print_json};
use crate::cli::progress::StageProgress;
use crate::error::{Error, Result};
use crate::report::{self, printable};
use crate::run::Run;
use crate::study::{Control, Readiness, Runner, Study, TextRule, Verification};

/// On a GPU, sums depend on the batch, so a probability may differ by this much from the stored one.
const GPU_TOLERANCE: f64 = 0.05;

#[derive(clap::Args)]
pub struct Args {
    /// The run folder. Relative paths to its models are resolved from the working directory
    dir: PathBuf,
    /// Number of results to recompute for each stage, assistant and judge
    #[arg(long, value_name = "N", default_value = "4")]
    sample: NonZeroUsize,
    /// Seed that decides which results are sampled
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Largest difference allowed between a stored number and the recomputed one [default: 0 on a CPU, 0.05 on a GPU]
    #[arg(long, value_name = "GAP", value_parser = crate::cli::parse_share)]
    tolerance: Option<f64>,
    /// Print the differences as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let run = Run::open(&args.dir)?;
    let mut runtime = args.engine.runtime(true)?;
    let mut study = Study::of_run(&run)?;
    let readiness = Readiness::check(&mut study, &runtime, false)?;
    let changes = readiness.manifest.changes_since(&run)?;
    for change in changes {
        note(printable(&format!("warning: this run was made with {change}")));
    }
    // The cache was needed only for the hashes of the weights. No reply may come from it.
    runtime.cache = None;

    let is_gpu = runtime.options.kernels.is_gpu();
    let tolerance = args.tolerance.unwrap_or(if is_gpu { GPU_TOLERANCE } else { 0.0 });
    let text_rule = if is_gpu && tolerance > 0.0 { TextRule::MayDiverge } else { TextRule::MustMatch };
    let verification = Verification::of(&run, args.sample.get(), args.seed, tolerance, text_rule)?;
    let on_stage = &|label: &str, calls| Box::new(StageProgress::start(label, calls, &runtime)) as _;
    let control = Control { on_stage, ..Control::default() };
    Runner { study: &study, models: &runtime, control }.verify(&run, &verification)?;
    if args.json { print_json(&verification) } else { print(report::verification(&verification)) }?;
    match (verification.checked.get(), verification.differences.borrow().len()) {
        (0, _) => {
            Err(Error::in_file(&args.dir, "this run has no result to check").help("repeat its `hearsay run` command"))
        }
        (_, 0) => Ok(()),
        (checked, differing) => Err(Error::failure(format!("{differing} of {checked} results differ")).help(
            "use the --precision, --thinking and kind of CPU that the run was made with. On an endpoint, sampled text may differ",
        )),
    }
}
