//! The command line: arguments, progress and printing.

mod engine_args;
mod infer;
mod output;
mod progress;

use std::process::ExitCode;

use clap::Parser;
use serde_json::{Map, Value, json};

use crate::error::Kind;
use crate::runtime::Runtime;

/// Measures how well language models read people's motives when they hear only one side of the story.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
enum Command {
    /// Generate, score choices or embed, for a file of requests
    Infer(infer::Args),
}

/// Runs the `hearsay` command with this process's arguments.
pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Infer(args) => infer::run(&args),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    output::note(format!("error: {error}"));
    if let Some(help) = &error.help {
        output::note(format!("help: {help}"));
    }
    ExitCode::from(if error.kind == Kind::Input { 2 } else { 1 })
}

/// The work that a command did, as `run --json` and `infer --stats` give it.
fn usage(runtime: &Runtime) -> Map<String, Value> {
    let (calls, totals) = (runtime.calls.read(), runtime.meter.read());
    let tokens =
        json!({"prompt": totals.prompt_tokens, "reused": totals.reused_tokens, "generated": totals.generated_tokens});
    Map::from_iter([
        ("failed".into(), json!(calls.failed)),
        ("calls".into(), json!({"computed": calls.computed, "cached": calls.cached})),
        ("tokens".into(), tokens),
        ("models_loaded".into(), json!(totals.models_loaded)),
    ])
}
