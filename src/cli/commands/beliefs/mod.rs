//! `hearsay beliefs`, which goes from prices and news to forecasts. This file lists the subcommands, and has what they
//! share: reading and writing records, progress bars, and opening a backbone.

mod attribute;
mod import;
mod predict;
mod train;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::beliefs::record::{self, Record};
use crate::beliefs::{self, Backbone, BackboneId, JobContext, Tune};
use crate::cli::output::{note, print_json, to_stdout};
use crate::cli::progress::StageProgress;
use crate::cli::{parse_share, usage_json};
use crate::error::{Error, Result};
use crate::files::{is_same_file, replace};
use crate::models::{ModelName, ModelSource};
use crate::report::printable;
use crate::runtime::{Models, Runtime};

#[derive(clap::Subcommand)]
pub enum Beliefs {
    /// Turn price histories and a news feed into records: one for each market and day, with its recent prices and news
    Import(import::Args),
    /// Score, with hindsight, how well each article explains its record's price move
    Attribute(attribute::Args),
    /// Train a model on attributed records to predict which article moves a price, and by how much
    Train(train::Args),
    /// Predict each record's next price, with a prediction interval and each article's weight and move
    Forecast(predict::ForecastArgs),
    /// Predict how a price moves after hypothetical events
    WhatIf(predict::WhatIfArgs),
    /// Evaluate a trained model on later days, against "no change" and other baselines
    Eval(predict::EvalArgs),
}

pub fn run(command: &Beliefs) -> Result<()> {
    match command {
        Beliefs::Import(args) => import::run(args),
        Beliefs::Attribute(args) => attribute::run(args),
        Beliefs::Train(args) => train::run(args),
        Beliefs::Forecast(args) => predict::forecast(args),
        Beliefs::WhatIf(args) => predict::what_if(args),
        Beliefs::Eval(args) => predict::eval(args),
    }
}

/// Prints a note on stderr. It is made printable first, because it may quote a user's file.
fn say(line: String) {
    note(printable(&line));
}

fn read(paths: &[PathBuf]) -> Result<Vec<Record>> {
    let (records, _) = read_with_repairs(paths)?;
    Ok(records)
}

/// Returns the records, and whether anything in them had to be left out or changed.
fn read_with_repairs(paths: &[PathBuf]) -> Result<(Vec<Record>, bool)> {
    let is_repaired = Cell::new(false);
    let records = record::read(paths, &|repair| {
        is_repaired.set(true);
        say(repair);
    })?;
    beliefs::notes(&records).into_iter().for_each(say);
    Ok((records, is_repaired.get()))
}

fn write(records: &[Record], out: &Path) -> Result<()> {
    let write_all = |to: &mut dyn std::io::Write| record::write(records, to);
    if out == Path::new("-") { to_stdout(write_all) } else { replace(out, write_all) }
}

/// Prints `json` with the counts of calls and tokens added.
fn print_with_usage(mut json: Value, runtime: &Runtime) -> Result<()> {
    for (name, value) in usage_json(runtime) {
        json[name] = value;
    }
    print_json(&json)
}

/// Refuses an `out` that is one of the inputs or names a folder. Commands call this before they start their work.
fn refuse_overwriting<'a>(out: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let is_folder = out.is_dir() || out.to_string_lossy().ends_with(std::path::is_separator);
    match inputs.into_iter().find(|input| is_same_file(input, out)) {
        Some(input) => Err(Error::in_file(input, "this is one of the inputs").help("choose another --out")),
        None if is_folder => Err(Error::in_file(out, "this is a folder").help("name a file with --out")),
        None => Ok(()),
    }
}

fn refuse_shared_stdout(out: &Path, json: bool) -> Result<()> {
    if json && out == Path::new("-") {
        return Err(Error::input("the records and --json cannot share standard output").help("name a file with --out"));
    }
    Ok(())
}

fn with_context<T>(runtime: &Runtime, work: impl FnOnce(&JobContext) -> T) -> T {
    let start_progress = |label: &str, calls: usize| -> Box<dyn std::any::Any> {
        Box::new(StageProgress::start(label, Arc::new(calls.into()), runtime))
    };
    work(&JobContext { note: &say, start_progress: &start_progress, max_in_flight: runtime.max_jobs() })
}

/// Fetches and checks a backbone, without loading it.
fn identify(name: &str, runtime: &Runtime) -> Result<(ModelName, BackboneId)> {
    let model = ModelName::resolve(name, Path::new(""))?;
    // A path is stored as an absolute one, so that the trained model works from any folder.
    let name = match &model.source {
        ModelSource::Endpoint(_) => {
            return Err(Error::input(format!("`{name}` is an endpoint, which gives no hidden states to train on"))
                .help(
                    "name a model with local weights; an endpoint works only for `attribute` and `eval --prompted`",
                ));
        }
        ModelSource::Folder(path) | ModelSource::Gguf(path) if Path::new(name).exists() => {
            std::path::absolute(path).map_err(|error| Error::in_file(path, error))?.display().to_string()
        }
        _ => model.name.clone(),
    };
    let prepared = runtime.prepare(&model)?;
    Ok((model, BackboneId { name, hashes: [prepared.weights, vec![prepared.config_and_tokenizer]].concat() }))
}

fn backbone<'a>(model: &ModelName, tune: Tune, rank: usize, seed: u64, runtime: &'a Runtime) -> Result<Backbone<'a>> {
    Ok(match tune.backbone_tuning(rank) {
        Some(tuning) => Backbone::tuned(runtime.trainable(model, tuning, seed)?),
        None => Backbone::frozen(runtime.open(model, None)?),
    })
}

fn non_empty(text: &str) -> Result<String, String> {
    let text = text.trim();
    if text.is_empty() { Err("expected some text".into()) } else { Ok(text.into()) }
}
