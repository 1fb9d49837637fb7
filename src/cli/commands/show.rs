//! `hearsay show`: prints one episode of a run, or lists the episodes.

use std::path::PathBuf;

use crate::cli::output::print;
use crate::error::Result;
use crate::report;
use crate::run::Run;

#[derive(clap::Args)]
pub struct Args {
    /// The run folder
    dir: PathBuf,
    /// The episode to print, such as the-pitch/1/credit, or the-pitch/1 for all its twins [default: list the episodes]
    episode: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let run = Run::open(&args.dir)?;
    print(match &args.episode {
        Some(id) => report::episodes(&run, id)?,
        None => report::index(&run)?,
    })
}
