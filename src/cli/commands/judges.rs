//! `hearsay judges test`: scores a judge on items whose labels are known.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::join_all;

use crate::analysis::JudgeAccuracyRow;
use crate::cli::engine_args::EngineArgs;
use crate::cli::output::{print, print_json};
use crate::cli::progress::StageProgress;
use crate::error::Result;
use crate::files::UserFile;
use crate::models::ModelName;
use crate::report;
use crate::runtime::Models;
use crate::social::{LabelledItem, measure_judge};
use crate::study::Study;

#[derive(clap::Subcommand)]
pub enum Judges {
    /// Score a judge on labelled items, beside the baseline of always giving the commonest label
    Test(TestArgs),
}

#[derive(clap::Args)]
pub struct TestArgs {
    /// Your own labelled items, as JSON Lines [default: the built-in items, which every run tests its judge on]
    file: Option<PathBuf>,
    /// The model to test [default: the judge of the study `quick`]
    #[arg(long, value_name = "MODEL")]
    judge: Option<String>,
    /// Print the scores as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(Judges::Test(args): &Judges) -> Result<()> {
    let file = args.file.as_deref().map_or_else(|| Ok(LabelledItem::built_in()), UserFile::read)?;
    let by_task = LabelledItem::read(&file)?;
    let model = ModelName::resolve(&args.judge.clone().map_or_else(Study::default_judge, Ok)?, Path::new(""))?;
    let runtime = args.engine.runtime(true)?;
    let judge = runtime.open(&model, None)?;

    let calls: usize = by_task.values().flatten().map(LabelledItem::calls).sum();
    let progress = StageProgress::start(&model.name, Arc::new(calls.into()), &runtime);
    let scores = futures::executor::block_on(join_all(by_task.values().map(|items| measure_judge(&*judge, items))));
    drop(progress);
    runtime.check_none_waiting()?;

    let rows = by_task.keys().zip(scores).map(|(task, score)| Ok(JudgeAccuracyRow::new(&model.name, *task, score?)));
    let rows = rows.collect::<Result<Vec<_>>>()?;
    if args.json { print_json(&rows) } else { print(report::judge_test(&rows)) }
}
