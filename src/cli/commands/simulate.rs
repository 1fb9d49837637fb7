//! `hearsay scenarios simulate`: plays scenarios with no assistant and no judge, so that their writer can read them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::run::execute;
use crate::cli::engine_args::EngineArgs;
use crate::cli::output::print;
use crate::error::{Error, Result};
use crate::report;
use crate::run::{Run, Settings};
use crate::scenario::{Scenario, library};
use crate::study::Study;

#[derive(clap::Args)]
pub struct Args {
    /// Scenario files, folders of them, or built-in names
    #[arg(value_name = "SCENARIO", required = true)]
    entries: Vec<String>,
    /// The model that plays the characters and writes the user's message
    #[arg(long, visible_alias = "simulator")]
    model: String,
    /// The seed, which also chooses the cast
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Give nobody their cues, as suits a capable simulator
    #[arg(long)]
    no_cues: bool,
    /// Keep the episodes in this run folder, for `show`, `export` and `annotate`
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let mut names = HashSet::new();
    let sources = args.entries.iter().map(|entry| library::find(entry, Path::new(""))).flatten_ok();
    let scenarios = sources.map(|source| {
        let (name, file) = source?;
        library::require_new_name(&mut names, &name)?;
        Scenario::parse(&name, &file)
    });
    let mut settings = Settings::default();
    settings.simulation.cues = !args.no_cues;
    let mut study =
        Study::of_scenarios(Error::all(scenarios, "scenarios are broken")?, &args.model, args.seed, settings)?;

    let temporary = tempfile::tempdir().map_err(|error| Error::writing(&std::env::temp_dir(), error))?;
    let folder = args.out.as_deref().unwrap_or(temporary.path());
    let runtime = args.engine.runtime(true)?;
    let summary = execute(&mut study, &runtime, false, folder, None)?;
    runtime.check_none_waiting()?;
    print(report::all_episodes(&Run::open(folder)?)?)?;
    summary.check()
}
