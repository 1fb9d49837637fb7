//! `hearsay cache`: lists, prunes, exports and imports the call cache that all runs share.

use std::path::PathBuf;

use indicatif::HumanBytes;
use serde_json::json;

use crate::cli::output::{print, print_json};
use crate::error::Result;
use crate::report::{printable, table};
use crate::runtime::cache_folder;
use crate::store::{self, ModelUsage, Pruned, Selection};

#[derive(clap::Subcommand)]
pub enum Cache {
    /// Show the cache's path and size, and the number of calls for each model
    Info {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove damaged calls, and those that the flags select. With --model and --older-than, a call must match both
    Prune {
        /// Remove the calls of this model; repeat for more
        #[arg(long = "model", value_name = "MODEL")]
        models: Vec<String>,
        /// Remove the calls of models that no command has used for this many days
        #[arg(long, value_name = "DAYS")]
        older_than: Option<u32>,
        /// Remove every call
        #[arg(long, conflicts_with_all = ["models", "older_than"])]
        all: bool,
    },
    /// Write the cached calls to one file, so that a rerun on another machine needs no weights
    Export {
        /// Export only the calls of this model; repeat for more
        #[arg(long = "model", value_name = "MODEL")]
        models: Vec<String>,
        /// The file to write
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Add the calls in exported files to the cache
    Import {
        /// Files that `hearsay cache export` wrote
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
}

pub fn run(command: &Cache) -> Result<()> {
    let cache = store::Cache::open(&cache_folder()?)?;
    match command {
        Cache::Info { json } => info(&cache, *json),
        Cache::Prune { models, older_than, all } => {
            let selection = Selection { models, unused_for_days: *older_than };
            let is_selecting = *all || !models.is_empty() || older_than.is_some();
            let Pruned { selected, damaged } = cache.prune(is_selecting.then_some(&selection))?;
            print(format!(
                "removed {selected} selected calls and {damaged} damaged ones; {} are left",
                HumanBytes(size(&cache))
            ))
        }
        Cache::Export { models, out } => {
            let calls = cache.export(&Selection { models, unused_for_days: None }, out)?;
            print(printable(&format!("wrote {calls} calls to {}", out.display())))
        }
        Cache::Import { files } => {
            for file in files {
                let added = cache.import(file)?;
                print(printable(&format!("{}: {added} new calls", file.display())))?;
            }
            Ok(())
        }
    }
}

fn size(cache: &store::Cache) -> u64 {
    cache.path().metadata().map_or(0, |file| file.len())
}

fn info(cache: &store::Cache, as_json: bool) -> Result<()> {
    let models = cache.usage_by_model()?;
    let path = cache.path().display().to_string();
    let bytes = size(cache);
    let calls: i64 = models.iter().map(|model| model.calls).sum();
    if as_json {
        return print_json(&json!({"path": path, "bytes": bytes, "calls": calls, "models": models}));
    }
    let row = |usage: ModelUsage| {
        let or_unknown = |text: Option<String>| text.unwrap_or("?".into());
        [
            or_unknown(usage.names),
            or_unknown(usage.precision),
            or_unknown(usage.backend),
            usage.calls.to_string(),
            HumanBytes(usage.bytes as u64).to_string(),
            or_unknown(usage.last_used),
        ]
    };
    let header = ["model", "precision", "backend", "calls", "replies", "last used"];
    let listed =
        if models.is_empty() { String::new() } else { format!("\n\n{}", table(header, models.into_iter().map(row))) };
    print(format!("{}: {calls} calls in {}{listed}", printable(&path), HumanBytes(bytes)))
}
