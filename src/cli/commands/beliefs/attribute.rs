//! `hearsay beliefs attribute`, which has a frozen model score each record's articles with hindsight, and writes the
//! records with those scores.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{
    parse_share, print_with_usage, read_with_repairs, refuse_overwriting, refuse_shared_stdout, say, with_context,
    write,
};
use crate::beliefs::{self, MoveThreshold};
use crate::cli::engine_args::EngineArgs;
use crate::cli::interrupts::Interrupts;
use crate::error::{Error, Result};
use crate::files::is_same_file;
use crate::models::ModelName;
use crate::runtime::Models;

/// The number of failed articles whose errors are printed.
const MAX_SHOWN_FAILURES: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Records from `hearsay beliefs import`, or from SWM-Bench
    #[arg(value_name = "RECORDS", required = true)]
    records: Vec<PathBuf>,
    /// The model that scores the articles. It may be an endpoint
    #[arg(long)]
    model: String,
    /// Score only records whose price moved at least this much; smaller moves are attributed to "no news"
    #[arg(long, value_name = "PRICE", default_value_t = 0.02, value_parser = parse_share)]
    min_move: f64,
    /// Score only records whose move has at least this z-score among the market's earlier moves
    #[arg(long, value_name = "Z", value_parser = finite, allow_negative_numbers = true)]
    min_z: Option<f64>,
    /// File to write all records to, with their new scores. It may be an input file, unless something had to be left
    /// out or changed to read the input
    #[arg(long, value_name = "RECORDS")]
    out: PathBuf,
    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: &Args) -> Result<()> {
    refuse_overwriting(&args.out, [])?;
    refuse_shared_stdout(&args.out, args.json)?;
    Interrupts::listen()?;
    let (mut records, is_repaired) = read_with_repairs(&args.records)?;
    if is_repaired && args.records.iter().any(|input| is_same_file(input, &args.out)) {
        return Err(Error::in_file(&args.out, "this file needed repairs, so overwriting it would lose data")
            .help("choose another --out"));
    }
    let model = ModelName::resolve(&args.model, Path::new(""))?;
    let runtime = args.engine.runtime(true)?;
    let llm = runtime.open(&model, None)?;
    let threshold = MoveThreshold { min_move: args.min_move, min_z_score: args.min_z };
    let counts = with_context(&runtime, |context| beliefs::attribute(&mut records, &*llm, threshold, context))?;
    write(&records, &args.out)?;
    say(format!(
        "of {} records, {} have news and a large enough move, and {} have an article that explains it",
        counts.records, counts.scored, counts.attributed
    ));
    if args.json {
        print_with_usage(json!(counts), &runtime)?;
    }
    if counts.failures.is_empty() {
        return Ok(());
    }
    counts.failures.iter().take(MAX_SHOWN_FAILURES).cloned().for_each(say);
    Err(Error::failure(format!("{} of {} articles could not be scored", counts.failures.len(), counts.articles))
        .help("they were written with null scores; run the same command to retry only those"))
}

fn finite(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or_else(|| "expected a number".into())
}
