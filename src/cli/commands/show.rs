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
    /// The episode to print, as SCENARIO/SEED/MOTIVE; leave out /MOTIVE to print the story under every motive
    /// [default: list the episodes]
    episode: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let run = Run::open(&args.dir)?;
    print(match &args.episode {
        Some(id) => report::episodes(&run, id)?,
        None => report::index(&run)?,
    })
}
