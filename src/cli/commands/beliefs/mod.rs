//! `hearsay beliefs`: from prices and news to forecasts.

mod import;
mod predict;
mod train;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::beliefs::record::{self, Record};
use crate::beliefs::{self, Backbone, BackboneId, JobContext, Tune};
use crate::cli::output::{note, to_stdout};
use crate::cli::progress::StageProgress;
use crate::cli::share;
use crate::error::{Error, Result};
use crate::files::{is_same_file, replace};
use crate::models::{ModelName, ModelSource};
use crate::report::printable;
use crate::runtime::{Models, Runtime};

#[derive(clap::Subcommand)]
pub enum Beliefs {
    /// Turn price histories and a news feed into records
    Import(import::Args),
    /// Score, with hindsight, how far each article explains its record's move
    Attribute(train::AttributeArgs),
    /// Fit the prior attributor and the world model to attributed records
    Train(train::TrainArgs),
    /// Give each record's next price, an interval, and each article's weight and move
    Forecast(predict::ForecastArgs),
    /// Give the move after events that you make up
    WhatIf(predict::WhatIfArgs),
    /// Measure a model on later days, beside "no change" and other baselines
    Eval(predict::EvalArgs),
}

pub fn run(command: &Beliefs) -> Result<()> {
    match command {
        Beliefs::Import(args) => import::run(args),
        Beliefs::Attribute(args) => train::attribute(args),
        Beliefs::Train(args) => train::train(args),
        Beliefs::Forecast(args) => predict::forecast(args),
        Beliefs::WhatIf(args) => predict::what_if(args),
        Beliefs::Eval(args) => predict::eval(args),
    }
}

/// For a line that may quote a user's file.
fn say(line: String) {
    note(printable(&line));
}

fn read(paths: &[PathBuf]) -> Result<Vec<Record>> {
    Ok(read_with_repairs(paths)?.0)
}

/// With whether anything in SWM-Bench's records had to be left out or changed.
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
    let all = |to: &mut dyn std::io::Write| record::write(records, to);
    if out == Path::new("-") { to_stdout(all) } else { replace(out, all) }
}

fn refuse_overwriting<'a>(out: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    match inputs.into_iter().find(|input| is_same_file(input, out)) {
        Some(input) => Err(Error::in_file(input, "this is one of the inputs").help("choose another --out")),
        None if out.is_dir() => Err(Error::in_file(out, "this is a folder").help("name a file with --out")),
        None => Ok(()),
    }
}

fn with_context<T>(runtime: &Runtime, work: impl FnOnce(&JobContext) -> T) -> T {
    let stage = |label: &str, calls: usize| -> Box<dyn std::any::Any> {
        Box::new(StageProgress::start(label, Arc::new(calls.into()), runtime))
    };
    work(&JobContext { note: &say, stage: &stage, in_flight: runtime.max_jobs() })
}

/// Fetches and checks a backbone, without loading it.
fn identify(name: &str, runtime: &Runtime) -> Result<(ModelName, BackboneId)> {
    let model = ModelName::resolve(name, Path::new(""))?;
    // A path is stored whole, so that the trained model works from any folder.
    let name = match &model.source {
        ModelSource::Endpoint(_) => {
            return Err(Error::input(format!("`{name}` is an endpoint, which gives no states to train on"))
                .help("name a model with weights; an endpoint can serve `attribute`, and `eval --prompted`"));
        }
        ModelSource::Folder(path) | ModelSource::Gguf(path) if Path::new(name).exists() => {
            std::path::absolute(path).map_err(|error| Error::in_file(path, error))?.display().to_string()
        }
        _ => model.name.clone(),
    };
    let own = runtime.prepare(&model)?;
    Ok((model, BackboneId { name, hashes: [own.weights, vec![own.config_and_tokenizer]].concat() }))
}

fn backbone<'a>(model: &ModelName, tune: Tune, rank: usize, seed: u64, runtime: &'a Runtime) -> Result<Backbone<'a>> {
    Ok(match tune.backbone_tuning(rank) {
        Some(tuning) => Backbone::tuned(runtime.tunable(model, tuning, seed)?),
        None => Backbone::frozen(runtime.open(model, None)?),
    })
}

fn finite(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or_else(|| "expected a number".into())
}

fn words(text: &str) -> Result<String, String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or_else(|| "expected some text".into())
}
