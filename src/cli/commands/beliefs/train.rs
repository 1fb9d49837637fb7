//! `hearsay beliefs train`, which trains a model on attributed records into a folder, or resumes from the checkpoint
//! there.

use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;

use serde_json::json;

use super::{backbone, identify, parse_share, print_with_usage, read, with_context};
use crate::beliefs::time::Timestamp;
use crate::beliefs::train::{Settings, train};
use crate::beliefs::{Periods, Tune};
use crate::cli::engine_args::EngineArgs;
use crate::cli::interrupts::Interrupts;
use crate::cli::output::print;
use crate::error::Result;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// Attributed records from `hearsay beliefs attribute`, or from SWM-Bench
    #[arg(value_name = "RECORDS", required = true)]
    records: Vec<PathBuf>,
    /// The backbone LLM: a name from `hearsay models list`, a hub id, a folder or a GGUF file
    #[arg(long)]
    model: String,
    /// Folder for the trained model. Running the same command again resumes from the checkpoint there
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Train only on the prices before this date, and leave the rest for `eval`
    #[arg(long, value_name = "DATE")]
    until: Option<Timestamp>,
    /// Which weights to train
    #[arg(long, value_enum, default_value_t = Tune::Heads)]
    tune: Tune,
    /// Rank of the LoRA adapters
    #[arg(long, value_name = "N", default_value = "8")]
    rank: NonZeroU16,
    /// Maximum number of epochs [default: 200 for heads, otherwise 6]
    #[arg(long, value_name = "N")]
    epochs: Option<NonZeroUsize>,
    /// Stop after this many epochs with no lower validation loss [default: 20 for heads, otherwise 2]
    #[arg(long, value_name = "N")]
    patience: Option<NonZeroUsize>,
    /// Batch size, in records [default: 32 for heads, otherwise 8]
    #[arg(long, value_name = "N")]
    batch: Option<NonZeroUsize>,
    /// Learning rate of the backbone, or of the heads with --tune heads
    /// [default: 1e-3 for heads, 1e-4 for lora, 1e-5 for full]
    #[arg(long, value_name = "RATE", value_parser = parse_share)]
    learning_rate: Option<f64>,
    /// Random seed for the initial weights, the dropout and the order of the records
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Print the data splits, the losses and the shrinkage as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: &Args) -> Result<()> {
    Interrupts::listen()?;
    let records = read(&args.records)?;
    let runtime = args.engine.runtime(true)?;
    let (model, identity) = identify(&args.model, &runtime)?;
    let settings = Settings {
        backbone: identity,
        tune: args.tune,
        rank: args.rank.get().into(),
        until: args.until.map(|timestamp| timestamp.start),
        max_epochs: args.epochs.map(usize::from),
        patience: args.patience.map(usize::from),
        batch_size: args.batch.map(usize::from),
        learning_rate: args.learning_rate,
        seed: args.seed,
    };
    let backbone = backbone(&model, settings.tune, settings.rank, args.seed, &runtime)?;
    let card = with_context(&runtime, |context| train(&records, backbone, &settings, &args.out, context))?;
    if !args.json {
        return print(report::beliefs::training(&card));
    }
    let shrinkage = json!({"nowcast": card.nowcast.shrinkage, "forecast": card.forecast.shrinkage});
    let Periods { training, validation, calibration } = card.periods;
    let periods = json!({"training": training, "validation": validation, "calibration": calibration});
    print_with_usage(json!({"periods": periods, "epochs": card.epochs, "shrinkage": shrinkage}), &runtime)
}
