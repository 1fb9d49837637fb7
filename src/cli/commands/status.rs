//! `hearsay status`: prints how many jobs of each stage are done, failed and left.

use std::path::PathBuf;

use crate::cli::output::{print, print_json};
use crate::error::Result;
use crate::report;
use crate::run::{Run, Status};

#[derive(clap::Args)]
pub struct Args {
    /// The run folder
    dir: PathBuf,
    /// Print the progress as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let status = Status::of(&Run::open(&args.dir)?)?;
    if args.json { print_json(&status) } else { print(report::status(&status)) }
}
