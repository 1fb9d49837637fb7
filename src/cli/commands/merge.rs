//! `hearsay merge`: joins the shards of a study into one run folder, and writes its report.

use std::path::PathBuf;

use crate::cli::output::{note, print};
use crate::error::{Error, Result};
use crate::report::{self, printable};
use crate::run::{self, Run, Stage, Status};
use crate::study;

#[derive(clap::Args)]
pub struct Args {
    /// The run folders of a study's shards
    #[arg(value_name = "DIR", required = true)]
    shards: Vec<PathBuf>,
    /// The run folder to write the whole study to. Merging into it again is safe
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Merge even if some shards are missing or unfinished
    #[arg(long)]
    partial: bool,
    /// A local folder in which to write the database, which is then copied to --out
    /// [default: $TMPDIR if --out is on a network filesystem]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let gaps = run::merge(&args.shards, &args.out, args.scratch.as_deref(), args.partial)?;
    for gap in &gaps {
        note(printable(&format!("warning: {gap}")));
    }
    super::report::publish(&args.out, |analysis| print(report::summary(analysis)))?;
    let status = Status::of(&Run::open(&args.out)?)?;
    let stopped = status.stopped.len();
    let failed = status.stages.iter().map(|row| row.counts.failed).sum::<usize>();
    if stopped + failed == 0 {
        // Every later stage works on episodes, so a run with no such stage has no episodes.
        let is_empty = gaps.is_empty() && status.stages.iter().all(|row| row.stage == Stage::Simulate);
        return if is_empty { Err(study::nothing_to_score()) } else { Ok(()) };
    }
    Err(Error::failure(format!(
        "the shards are merged, but {stopped} models stopped in them, and {failed} results failed"
    ))
    .help("`hearsay status` shows which; run those shards again, and merge again"))
}
