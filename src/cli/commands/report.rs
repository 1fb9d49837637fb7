//! `hearsay report`: prints a run's scores, and writes its report. Commands that make a run end with this step too.

use std::path::{Path, PathBuf};

use crate::analysis::Analysis;
use crate::cli::output::{note, print, print_json};
use crate::error::Result;
use crate::report;
use crate::run::Run;

#[derive(clap::Args)]
pub struct Args {
    /// The run folder
    dir: PathBuf,
    /// Write the report, its tables and its charts to this folder instead of the run folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print all results as JSON instead of the summary
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let show = |analysis: &Analysis| if args.json { print_json(analysis) } else { print(report::summary(analysis)) };
    publish(&args.dir, args.out.as_ref().unwrap_or(&args.dir), show)
}

/// Writes the report of the run in `dir` into `out`. `show` prints the results, even if the writing fails.
pub fn publish(dir: &Path, out: &Path, show: impl FnOnce(&Analysis) -> Result<()>) -> Result<()> {
    let run = Run::open(dir)?;
    let analysis = Analysis::of(&run)?;
    // The files are written first, because printing into a closed pipe ends the process.
    let written = report::write(&run, &analysis, out);
    show(&analysis)?;
    written.map_err(|error| error.or_help("`hearsay report DIR --out FOLDER` writes the report elsewhere"))?;
    note(format!("wrote {}", out.join(report::PAGE).display()));
    Ok(())
}
