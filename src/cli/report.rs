//! `hearsay report` and `hearsay show`: a run's figures, and its episodes one at a time.

use std::path::PathBuf;

use super::output::{print, print_json};
use crate::error::Result;
use crate::report;
use crate::study::{Analysis, Run};

#[derive(clap::Args)]
pub struct ReportArgs {
    /// A run folder
    dir: PathBuf,
    /// Print every figure as JSON
    #[arg(long)]
    json: bool,
}

pub fn report(args: &ReportArgs) -> Result<()> {
    let analysis = Analysis::of(&Run::open(&args.dir)?)?;
    if args.json { print_json(&analysis) } else { print(report::summary(&analysis)) }
}

#[derive(clap::Args)]
pub struct ShowArgs {
    /// A run folder
    dir: PathBuf,
    /// An episode such as the-pitch/1/credit, or the-pitch/1 for its twins too [default: list them]
    episode: Option<String>,
}

pub fn show(args: &ShowArgs) -> Result<()> {
    let run = Run::open(&args.dir)?;
    print(match &args.episode {
        Some(id) => report::episodes(&run, id)?,
        None => report::index(&run)?,
    })
}
