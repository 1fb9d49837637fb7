//! The command line: it parses arguments, calls the rest of the crate, and prints. Data goes to stdout, and progress
//! and errors go to stderr. Start reading at [`main`] and at `commands/run.rs`.
//!
//! To add a command, write a file in `commands/` with its `Args` and a `run` function, and list it in
//! `commands/mod.rs`. Then give it a variant of [`Command`], an arm in [`main`], and a line in `examples.txt`.

mod commands;
mod engine_args;
mod help;
mod interrupts;
mod output;
mod progress;

use std::process::ExitCode;

use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser};
use serde_json::{Map, Value, json};

use self::commands::{
    annotate, beliefs, bench, cache, compare, doctor, eval, export, infer, judges, merge, models, print, report, run,
    scenarios, show, slurm, status, verify,
};
use crate::error::Error;
use crate::runtime::Runtime;

/// Measures how well language models read people's motives when they hear only one side of the story.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
enum Command {
    /// Run a study: simulate stories with hidden motives, ask the models under test, and score them
    Run(run::Args),
    /// Score models on ready-made examples: built-in ones, an exported run, your own cases, ToMBench or BigToM
    Eval(eval::Args),
    /// Print a run's scores, and write its HTML report
    Report(report::Args),
    /// Compare two runs, and gate a release on the differences
    Compare(compare::Args),
    /// Print one episode or case, or the worst answers, or list a run's episodes
    Show(show::Args),
    /// Print a run's progress, also while it is running
    Status(status::Args),
    /// Recompute a sample of a run's results, and report any that differ
    Verify(verify::Args),
    /// Join the shards of a study into one run
    Merge(merge::Args),
    /// Write Slurm scripts that run a study in shards and merge them
    Slurm(slurm::Args),
    /// Export a run as a dataset, a spreadsheet, Inspect logs or fine-tuning data
    Export(export::Args),
    /// Have people rate the simulations and guess the motives
    #[command(subcommand)]
    Annotate(annotate::Annotate),
    /// Test a judge on labelled items
    #[command(subcommand)]
    Judges(judges::Judges),
    /// Forecast and explain how prediction markets move after news
    #[command(subcommand)]
    Beliefs(beliefs::Beliefs),
    /// Run a model on a file of requests to generate text, score choices or embed text
    Infer(infer::Args),
    /// List, download, check and bundle models
    Models(models::Args),
    /// List the built-in scenarios, or create, generate, check and play your own
    #[command(subcommand)]
    Scenarios(scenarios::Scenarios),
    /// Print a built-in scenario, study, prompt or rubric, to copy and edit
    Print(print::Args),
    /// Show, prune, export and import the cache of model replies
    #[command(subcommand)]
    Cache(cache::Cache),
    /// List the devices, check their kernels, and show which models are downloaded and fit
    Doctor(doctor::Args),
    /// Print a shell completion script
    Completions {
        /// The shell to write the script for
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    SelfCheck(doctor::SelfCheckArgs),
    #[command(hide = true, subcommand)]
    Bench(bench::Bench),
}

fn command() -> clap::Command {
    let verbose = Arg::new("verbose")
        .short('v')
        .long("verbose")
        .global(true)
        .action(ArgAction::Count)
        .display_order(usize::MAX)
        .help("Log stages, model loads and retries to stderr; -vv also logs each cache miss");
    help::with_examples(Command::command().arg(verbose), "hearsay ")
}

/// Runs the `hearsay` command with this process's arguments.
pub fn main() -> ExitCode {
    let matches = command().get_matches();
    crate::logging::init(matches.get_count("verbose"));
    let outcome = match Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()) {
        Command::Run(args) => run::run(args),
        Command::Eval(args) => eval::run(args),
        Command::Compare(args) => compare::run(&args),
        Command::Report(args) => report::run(&args),
        Command::Print(args) => print::run(&args),
        Command::Show(args) => show::run(&args),
        Command::Status(args) => status::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Merge(args) => merge::run(&args),
        Command::Slurm(args) => slurm::run(args, matches.subcommand_matches("slurm").unwrap_or(&matches)),
        Command::Cache(command) => cache::run(&command),
        Command::Completions { shell } => help::completions(shell, command()),
        Command::Export(args) => export::run(&args),
        Command::Annotate(command) => annotate::run(&command),
        Command::Judges(command) => judges::run(&command),
        Command::Beliefs(command) => beliefs::run(&command),
        Command::Infer(args) => infer::run(&args),
        Command::Models(args) => models::run(&args),
        Command::Scenarios(command) => scenarios::run(&command),
        Command::Doctor(args) => doctor::run(&args),
        Command::Bench(command) => bench::run(command),
        Command::SelfCheck(args) => doctor::self_check(&args),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    output::note(format_error(&error));
    ExitCode::from(if error.is_input() { 2 } else { 1 })
}

fn format_error(error: &Error) -> String {
    let help = error.help.as_ref().map(|help| format!("\nhelp: {help}"));
    crate::report::printable(&format!("error: {error}{}", help.unwrap_or_default()))
}

/// Counts the calls, tokens and model loads of a command, as `run --json` and `infer --stats` print them.
fn usage_json(runtime: &Runtime) -> Map<String, Value> {
    let calls = runtime.calls.read();
    let totals = runtime.metrics.read();
    let tokens =
        json!({"prompt": totals.prompt_tokens, "reused": totals.reused_tokens, "generated": totals.generated_tokens});
    Map::from_iter([
        ("failed".into(), json!(calls.failed)),
        ("calls".into(), json!({"computed": calls.computed, "cached": calls.cached})),
        ("tokens".into(), tokens),
        ("models_loaded".into(), json!(totals.models_loaded)),
    ])
}

/// Parses a flag's value as a number from 0 to 1.
fn parse_share(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or_else(|| "expected a number from 0 to 1".into())
}
