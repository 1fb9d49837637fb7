//! `hearsay infer`: sends raw requests from a JSON Lines file to one model, and prints a line for each in input order.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;

use crate::cli::engine_args::EngineArgs;
use crate::cli::output::{note, print};
use crate::cli::progress::StageProgress;
use crate::datasets::requests;
use crate::error::{Error, Result};
use crate::files::{UserFile, is_same_file, replace};
use crate::models::ModelName;
use crate::runtime::{Models, Runtime};

const MAX_LISTED_ERRORS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// The requests, as JSON Lines; - reads standard input
    file: PathBuf,
    /// The model: a name from `hearsay models list`, a hub id, a folder or a GGUF file
    #[arg(long)]
    model: String,
    /// Neither read nor write the call cache
    #[arg(long)]
    no_cache: bool,
    /// Write token counts and timings to this file, as JSON
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let model = ModelName::resolve(&args.model, Path::new(""))?;
    let file = read(&args.file)?;
    if let Some(path) = args.stats.as_ref().filter(|path| is_same_file(path, &args.file)) {
        return Err(Error::in_file(path, "this is the file of requests").help("choose another path for --stats"));
    }
    let mut runtime = args.engine.runtime(!args.no_cache)?;
    runtime.needs_logprobs = true;
    if runtime.options.kernels.is_gpu() {
        note(runtime.describe_device()?);
    }
    let llm = runtime.open(&model, None)?;

    let total = file.lines().count();
    let mut errors = Vec::new();
    // On a terminal the responses show the progress, and a bar would be drawn over them.
    let progress =
        (!std::io::stdout().is_terminal()).then(|| StageProgress::start(&model.name, Arc::new(total.into()), &runtime));
    for response in futures::executor::block_on_stream(Box::pin(requests::serve(&file, &*llm))) {
        let response = response?;
        print(response.line)?;
        if let Some(error) = response.error {
            errors.push(error);
        }
    }
    drop(progress);

    if let Some(path) = &args.stats {
        replace(path, |out| writeln!(out, "{:#}", stats(&runtime)))
            .map_err(|e| e.help("all the replies were printed; choose another path for --stats"))?;
    }
    if errors.is_empty() {
        return Ok(());
    }
    for error in errors.iter().take(MAX_LISTED_ERRORS) {
        note(error);
    }
    Err(Error::input(format!("{} of {total} requests could not be served", errors.len()))
        .help("each has an \"error\" in its line of the output"))
}

fn read(path: &Path) -> Result<UserFile> {
    if path != Path::new("-") {
        return UserFile::read(path);
    }
    UserFile::read_from("stdin".into(), std::io::stdin(), 0)
}

fn stats(runtime: &Runtime) -> serde_json::Value {
    let totals = runtime.metrics.read();
    let mut stats = crate::cli::usage_json(runtime);
    stats.extend([
        ("backend".into(), json!(runtime.options.kernels.name())),
        ("preemptions".into(), json!(totals.preemptions)),
        ("seconds".into(), json!(totals.seconds)),
        ("decode".into(), json!({"tokens": totals.decode_tokens, "seconds": totals.decode_seconds})),
    ]);
    stats.into()
}
