//! `hearsay report`: prints a run's scores, and writes its report. Commands that make a run end with this step too.

use std::path::{Path, PathBuf};

use crate::analysis::Analysis;
use crate::cli::output::{note, print, print_json};
use crate::error::Result;
use crate::report;
use crate::run::{ReportSettings, Run};

#[derive(clap::Args)]
pub struct Args {
    /// The run folder
    dir: PathBuf,
    /// Write the report, its tables and its charts to this folder instead of the run folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The title of this report [default: the run's]
    #[arg(long)]
    title: Option<String>,
    /// One of your cases' other columns to break the score and the grades down by; repeat for more [default: those given to `eval`]
    #[arg(long = "by", value_name = "COLUMN")]
    columns: Vec<String>,
    /// Print all results as JSON instead of the summary
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let show = |analysis: &Analysis| if args.json { print_json(analysis) } else { print(report::summary(analysis)) };
    let settings = ReportSettings { title: args.title.clone(), date: None, columns: args.columns.clone() };
    publish_with(&args.dir, args.out.as_ref().unwrap_or(&args.dir), settings, show)
}

/// Writes the report of the run in `dir` into that folder. `show` prints the results, even if the writing fails.
pub fn publish(dir: &Path, show: impl FnOnce(&Analysis) -> Result<()>) -> Result<()> {
    publish_with(dir, dir, ReportSettings::default(), show)
}

fn publish_with(
    dir: &Path,
    out: &Path,
    settings: ReportSettings,
    show: impl FnOnce(&Analysis) -> Result<()>,
) -> Result<()> {
    let run = &Run::open(dir)?;
    if !settings.columns.is_empty() {
        settings.check_columns(&run.column_names()?)?;
    }
    let analysis = Analysis::with(run, settings.or(run.report_settings()?))?;
    // The files are written first, because printing into a closed pipe ends the process.
    let written = report::write(run, &analysis, out);
    show(&analysis)?;
    written.map_err(|error| error.or_help("`hearsay report DIR --out FOLDER` writes the report elsewhere"))?;
    note(format!("wrote {}", out.join(report::PAGE).display()));
    Ok(())
}
