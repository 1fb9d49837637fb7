//! `hearsay beliefs attribute` and `train`.

use std::num::{NonZeroU16, NonZeroUsize};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{backbone, finite, identify, read, read_with_repairs, say, share, with_context, write};
use crate::beliefs::time::Timestamp;
use crate::beliefs::train::Settings;
use crate::beliefs::{self, MoveThreshold, Tune};
use crate::cli::engine_args::EngineArgs;
use crate::cli::interrupts::Interrupts;
use crate::cli::output::{print, print_json};
use crate::cli::usage;
use crate::error::{Error, Result};
use crate::files::is_same_file;
use crate::models::ModelName;
use crate::report;
use crate::runtime::{Models, Runtime};

#[derive(clap::Args)]
pub struct AttributeArgs {
    /// From `import`, or SWM-Bench's
    #[arg(value_name = "RECORDS", required = true)]
    records: Vec<PathBuf>,
    /// The frozen model that judges the articles, which may be an endpoint
    #[arg(long)]
    model: String,
    /// Put a smaller move down to no news
    #[arg(long, value_name = "PRICE", default_value_t = 0.02, value_parser = share)]
    min_move: f64,
    /// The same for a move with a lower z-score
    #[arg(long, value_name = "Z", value_parser = finite, allow_negative_numbers = true)]
    min_z: Option<f64>,
    /// All the records, with new attributions. It may be the file that was read, unless that needed repairs
    #[arg(long, value_name = "RECORDS")]
    out: PathBuf,
    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(clap::Args)]
pub struct TrainArgs {
    /// From `attribute`, or SWM-Bench's
    #[arg(value_name = "RECORDS", required = true)]
    records: Vec<PathBuf>,
    /// The backbone: a name from `hearsay models list`, a hub id, a folder or a GGUF file
    #[arg(long)]
    model: String,
    /// The model's folder. The same command goes on from the checkpoint in it
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Use only targets before this date, and leave the rest for `eval`
    #[arg(long, value_name = "DATE")]
    until: Option<Timestamp>,
    /// What is trained
    #[arg(long, value_enum, default_value_t = Tune::Heads)]
    tune: Tune,
    /// Rank of the LoRA adapters
    #[arg(long, value_name = "N", default_value = "8")]
    rank: NonZeroU16,
    /// At most [default: 200 for heads, otherwise 6]
    #[arg(long, value_name = "N")]
    epochs: Option<NonZeroUsize>,
    /// Stop after this many epochs with no gain in validation [default: 20 for heads, otherwise 2]
    #[arg(long, value_name = "N")]
    patience: Option<NonZeroUsize>,
    /// Records in a step [default: 32 for heads, otherwise 8]
    #[arg(long, value_name = "N")]
    batch: Option<NonZeroUsize>,
    /// [default: 1e-3 for heads, 1e-4 for lora, 1e-5 for full]
    #[arg(long, value_name = "RATE", value_parser = share)]
    learning_rate: Option<f64>,
    /// Of the first weights, and of the order of the records
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Print the periods, the losses and the shrinkage as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn attribute(args: &AttributeArgs) -> Result<()> {
    super::refuse_overwriting(&args.out, [])?;
    Interrupts::listen()?;
    let (mut records, is_repaired) = read_with_repairs(&args.records)?;
    if is_repaired && args.records.iter().any(|input| is_same_file(input, &args.out)) {
        return Err(Error::in_file(&args.out, "writing over this file would lose what was left out of it or changed")
            .help("choose another --out"));
    }
    let model = ModelName::resolve(&args.model, Path::new(""))?;
    let runtime = args.engine.runtime(true)?;
    let (llm, threshold) = (runtime.open(&model, None)?, MoveThreshold { change: args.min_move, z_score: args.min_z });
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
    counts.failures.iter().take(10).cloned().for_each(say);
    Err(Error::failure(format!("{} of {} articles could not be scored", counts.failures.len(), counts.articles))
        .help("their scores are null, and the rest are written; the same command tries only those again"))
}

pub fn train(args: &TrainArgs) -> Result<()> {
    Interrupts::listen()?;
    let (records, runtime) = (read(&args.records)?, args.engine.runtime(true)?);
    let (model, identity) = identify(&args.model, &runtime)?;
    let settings = Settings {
        backbone: identity,
        tune: args.tune,
        rank: args.rank.get().into(),
        until: args.until.map(|timestamp| timestamp.start),
        epochs: args.epochs.map(usize::from),
        patience: args.patience.map(usize::from),
        batch: args.batch.map(usize::from),
        learning_rate: args.learning_rate,
        seed: args.seed,
    };
    let backbone = backbone(&model, settings.tune, settings.rank, args.seed, &runtime)?;
    let card =
        with_context(&runtime, |context| beliefs::train::train(&records, backbone, &settings, &args.out, context))?;
    if !args.json {
        return print(report::beliefs::training(&card));
    }
    let shrinkage = json!({"nowcast": card.nowcast.shrinkage, "forecast": card.forecast.shrinkage});
    let [training, validation, calibration] = card.periods;
    let periods = json!({"training": training, "validation": validation, "calibration": calibration});
    print_with_usage(json!({"periods": periods, "epochs": card.epochs, "shrinkage": shrinkage}), &runtime)
}

fn print_with_usage(mut json: Value, runtime: &Runtime) -> Result<()> {
    usage(runtime).into_iter().for_each(|(name, value)| json[name] = value);
    print_json(&json)
}
