//! `hearsay run`: a study into a run folder.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde_json::{Map, Value, json};

use super::engine_args::{EngineArgs, cache_folder};
use super::output::{note, print, print_json};
use super::progress::Stage;
use crate::error::{Error, Result};
use crate::models::ModelName;
use crate::report;
use crate::store::{Speed, Speeds};
use crate::study::{Counts, Overrides, Study};

#[derive(clap::Args)]
pub struct Args {
    /// A study file, or a built-in study: smoke, quick, small, full
    study: PathBuf,
    /// An assistant's model, or a group of them, to test instead of the study's; repeat for more
    #[arg(long = "model", value_name = "MODEL")]
    models: Vec<String>,
    /// The model that plays the people
    #[arg(long, value_name = "MODEL")]
    simulator: Option<String>,
    /// Use only the study's first scenarios
    #[arg(long, value_name = "SCENARIOS")]
    limit: Option<NonZeroUsize>,
    /// One seed instead of the study's
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    shared: SharedArgs,
}

/// Those that `eval` has too.
#[derive(clap::Args)]
pub struct SharedArgs {
    /// The run folder. Running into it again resumes, or adds to it
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// A system prompt to test each model under: plain, careful, self-questioning or a text file; repeat for more
    #[arg(long = "prompt", value_name = "PROMPT")]
    prompts: Vec<String>,
    /// The model that checks the episodes and reads the answers; repeat for a vote
    #[arg(long = "judge", value_name = "MODEL")]
    judges: Vec<String>,
    /// Go on without assistants that are missing or do not fit
    #[arg(long)]
    skip_unfit: bool,
    /// Check the input and estimate the cost, with no weights and no run folder
    #[arg(long)]
    dry_run: bool,
    /// Print counts as JSON instead of the report
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

impl SharedArgs {
    pub fn overrides(&self, assistants: Vec<String>) -> Overrides {
        Overrides { assistants, judges: self.judges.clone(), prompts: self.prompts.clone(), ..Overrides::default() }
    }
}

pub fn run(Args { study, models, simulator, limit, seed, shared }: Args) -> Result<()> {
    let study = Study::load(&study, &Overrides { simulator, limit, seed, ..shared.overrides(models) })?;
    carry_out(study, &shared, &Map::new())
}

/// `more` joins the fields of `--json`.
pub fn carry_out(mut study: Study, args: &SharedArgs, more: &Map<String, Value>) -> Result<()> {
    let runtime = args.engine.runtime(!args.dry_run)?;
    let as_json = |counts: Counts| {
        let mut fields = more.clone();
        fields.extend(json!(counts).as_object().cloned().unwrap_or_default());
        fields.extend(super::usage(&runtime));
        Value::Object(fields)
    };
    let mut speeds = Speeds::open(&cache_folder()?);
    if args.dry_run {
        let estimate = study.estimate(&runtime, &speeds)?;
        let mut fields = as_json(study.counts());
        fields["estimate"] = json!(estimate);
        return if args.json { print_json(&fields) } else { print(report::plan(&study, &estimate)) };
    }
    note(runtime.describe_device()?);
    let readiness = study.preflight(&runtime, args.skip_unfit)?;
    readiness.skipped.iter().for_each(|(name, why)| note(report::printable(&format!("skipping {name}: {why}"))));

    let progress = |label: &str, calls| Box::new(Stage::start(label, calls, &runtime)) as _;
    let slots =
        study.models.iter().filter_map(ModelName::endpoint).map(|endpoint| usize::from(endpoint.concurrency.get()));
    let in_flight = slots.fold(runtime.in_flight(), usize::max);
    let outcome = study.execute(&readiness, &args.out, &runtime, in_flight, &progress)?;
    for ModelName { name, billions, .. } in study.models {
        if let Some(tokens_per_second) = runtime.meter.speed(&name) {
            speeds.record(Speed { setup: runtime.setup(), model: name, billions, tokens_per_second });
        }
    }
    let (calls, totals) = (runtime.calls.read(), runtime.meter.read());
    note(format!(
        "{} calls computed, {} from the cache; {} of {} prompt tokens reused",
        calls.computed, calls.cached, totals.reused_tokens, totals.prompt_tokens
    ));
    super::report::publish(&args.out, &args.out, |analysis| {
        if args.json { print_json(&as_json(outcome.counts)) } else { print(report::summary(analysis)) }
    })?;
    match outcome.first_failure {
        None if outcome.counts.episodes == 0 => Err(Error::failure(
            "every twin set was dropped, so there is nothing to score",
        )
        .help("`hearsay show` has the rejected turns; use a stronger simulator, or raise `attempts` or `turn_tokens`")),
        None => Ok(()),
        Some(cause) => Err(Error::failure(format!("some work failed; the first: {cause}"))
            .help("the rest is stored. The same command tries these again; a changed model needs a new folder")),
    }
}
