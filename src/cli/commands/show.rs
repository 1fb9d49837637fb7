//! `hearsay show`: prints one episode or case of a run, or its worst answers, or lists the episodes.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use crate::analysis::worst_answers;
use crate::cli::output::print;
use crate::error::Result;
use crate::report;
use crate::run::Run;

#[derive(clap::Args)]
pub struct Args {
    /// The run folder
    dir: PathBuf,
    /// The id of one of your cases, or an episode as SCENARIO/SEED/MOTIVE; leave out /MOTIVE to print the story under
    /// every motive [default: list them]
    id: Option<String>,
    /// Print the N worst answers: wrong ones first, and among equals those with the most bad grades
    #[arg(long, value_name = "N", conflicts_with = "id")]
    worst: Option<NonZeroUsize>,
    /// Print only this assistant's answers
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let run = Run::open(&args.dir)?;
    let plan = run.plan()?;
    let assistants = plan.chosen_assistants(args.model.as_deref(), "this run")?;
    print(match (&args.id, args.worst) {
        (Some(id), _) => report::episodes(&run, &assistants, id)?,
        (None, Some(count)) => report::worst(&run, &worst_answers(&run, &plan, &assistants, count.get())?)?,
        (None, None) => report::index(&run)?,
    })
}
