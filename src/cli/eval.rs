//! `hearsay eval`: scores assistants on examples from a file, with no simulator.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde_json::{Map, json};

use super::output::note;
use super::run::{SharedArgs, carry_out};
use crate::error::Result;
use crate::exchange::import::{self, Imported, Selection};
use crate::social::Condition;
use crate::study::Study;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// As `hearsay export --format jsonl` writes it
    Hearsay,
}

#[derive(clap::Args)]
pub struct Args {
    /// Files of examples, or the built-in `starter`
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// An assistant's model, or a group of them; repeat for more
    #[arg(long = "model", value_name = "MODEL", required = true)]
    models: Vec<String>,
    #[arg(long, value_enum, default_value = "hearsay")]
    format: Format,
    /// Score only the examples of this condition; repeat for more
    #[arg(long = "condition", value_name = "CONDITION")]
    conditions: Vec<Condition>,
    /// Score only the first examples
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    #[command(flatten)]
    shared: SharedArgs,
}

pub fn run(args: Args) -> Result<()> {
    let files = args.files.iter().map(|path| import::open(path)).collect::<Result<Vec<_>>>()?;
    let selection = Selection { conditions: &args.conditions, limit: args.limit.map_or(usize::MAX, usize::from) };
    let Imported { sets, items, skipped } = match args.format {
        Format::Hearsay => import::read(&files, &selection)?,
    };
    if skipped > 0 {
        note(format!("skipping {skipped} examples of conversations, which need their simulator"));
    }
    let study = Study::of_imported(sets, &args.shared.overrides(args.models))?;
    carry_out(
        study,
        &args.shared,
        &Map::from_iter([("items".into(), json!(items)), ("skipped".into(), json!(skipped))]),
    )
}
