//! `hearsay run`: runs a study into a run folder. `eval` and `slurm` share its flags, and `eval` its last step.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::cli::engine_args::{EngineArgs, parse_size};
use crate::cli::interrupts::Interrupts;
use crate::cli::output::{note, print, print_json};
use crate::cli::progress::StageProgress;
use crate::engine::DeviceChoice;
use crate::error::{Error, Result};
use crate::report;
use crate::run::{Counts, ReportSettings, Shard};
use crate::runtime::{Devices, Runtime, cache_folder};
use crate::store::{Cache, Speed, Speeds};
use crate::study::{Control, Estimate, Machine, Overrides, Readiness, Refusals, Runner, Study, Summary};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    study: StudyArgs,
    /// Run only shard I of N of the scenarios, such as 2/3; `hearsay merge` joins the shards
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    roles: RoleArgs,
}

/// The flags that choose and change a study, which `slurm` has too.
#[derive(clap::Args)]
pub struct StudyArgs {
    /// A study file, or a built-in study: smoke, quick, small, full
    pub study: PathBuf,
    /// A model or a group of models to test instead of the study's assistants; repeat for more. Results already in
    /// --out are kept
    #[arg(long = "model", value_name = "MODEL")]
    models: Vec<String>,
    /// The model that plays the characters and retells the episodes, instead of the study's
    #[arg(long, value_name = "MODEL")]
    simulator: Option<String>,
    /// Use only this many scenarios, from the start of the study's list
    #[arg(long, value_name = "SCENARIOS")]
    limit: Option<NonZeroUsize>,
    /// Use this one seed instead of the study's seeds
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

/// The flags for the run folder and the output, which `eval` has too.
#[derive(clap::Args)]
pub struct OutputArgs {
    /// The run folder to write. If it already holds a run, that run is resumed or extended
    #[arg(long, value_name = "DIR", required_unless_present = "dry_run")]
    out: Option<PathBuf>,
    /// A local folder in which to write the database, which is then copied to --out
    /// [default: $TMPDIR if --out is on a network filesystem]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Say what the run would cost, and what it would be refused for, without loading weights or writing anything
    #[arg(long)]
    dry_run: bool,
    /// The machine that --dry-run plans for instead of this one: h100, h200, a100, l40s or rtx4090, or several cards,
    /// such as 4xh100 [default: this machine, and one h100]
    #[arg(long, value_name = "GPU", requires = "dry_run")]
    machine: Option<Machine>,
    /// The free memory of each of that machine's cards, such as 40GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size, requires = "dry_run")]
    gpu_memory: Option<u64>,
    /// Print the counts of results, calls and tokens as JSON instead of the scores
    #[arg(long)]
    json: bool,
}

/// The flags for the models' roles and devices, which `eval` and `slurm` have too.
#[derive(clap::Args)]
pub struct RoleArgs {
    /// A system prompt to test each model under: plain, careful, self-questioning or a text file; repeat for more
    #[arg(long = "prompt", value_name = "PROMPT")]
    prompts: Vec<String>,
    /// The model that checks the episodes and reads the replies; repeat to have several judges vote
    /// [default: the study's judge; `eval` has none, and then has an MSR only if every reply is plain]
    #[arg(long = "judge", value_name = "MODEL")]
    judges: Vec<String>,
    /// A TOML file of grades for the advice; `hearsay print rubric` shows an example
    #[arg(long, value_name = "FILE")]
    rubric: Option<PathBuf>,
    /// The title of the report
    #[arg(long)]
    title: Option<String>,
    /// Skip assistants that cannot run, for example if they are missing or do not fit in memory
    #[arg(long)]
    skip_unfit: bool,
    /// The device for the simulator, instead of --device
    #[arg(long, value_name = "DEVICE", help_heading = "Engine")]
    simulator_device: Option<Devices>,
    /// The device for the judges, instead of --device
    #[arg(long, value_name = "DEVICE", help_heading = "Engine")]
    judge_device: Option<Devices>,
    #[command(flatten)]
    pub engine: EngineArgs,
}

impl StudyArgs {
    pub fn load(self, roles: &RoleArgs, shard: Option<Shard>) -> Result<Study> {
        let Self { study, models, simulator, limit, seed } = self;
        Study::load(&study, &Overrides { simulator, limit, seed, shard, ..roles.overrides(models) })
    }
}

impl RoleArgs {
    pub fn overrides(&self, assistants: Vec<String>) -> Overrides {
        Overrides {
            assistants,
            judges: self.judges.clone(),
            prompts: self.prompts.clone(),
            rubric: self.rubric.clone(),
            report: ReportSettings { title: self.title.clone(), ..ReportSettings::default() },
            ..Overrides::default()
        }
    }

    /// The devices that the flags name, for any role.
    pub fn devices(&self) -> impl Iterator<Item = &DeviceChoice> {
        [&self.engine.device]
            .into_iter()
            .chain(&self.simulator_device)
            .chain(&self.judge_device)
            .flat_map(|devices| &devices.0)
    }

    fn runtime(&self, study: &Study, use_cache: bool) -> Result<Runtime> {
        let plan = &study.plan;
        let mut devices_by_model = HashMap::new();
        for (models, devices) in [(&plan.simulators, &self.simulator_device), (&plan.judges, &self.judge_device)] {
            let Some(devices) = devices else { continue };
            for model in models {
                if devices_by_model.insert(model.clone(), devices.clone()).is_some_and(|other| other != *devices) {
                    return Err(Error::input(format!(
                        "`{model}` is the simulator and a judge, and has a device as each"
                    ))
                    .help("a model must use the same device in all its roles: leave out --judge-device"));
                }
            }
        }
        self.engine.runtime_with(devices_by_model, use_cache)
    }
}

pub fn run(Args { study, shard, output, roles }: Args) -> Result<()> {
    run_study(study.load(&roles, shard)?, &roles, &output, &Map::new())
}

/// Runs the study, or only estimates it, and prints the outcome. `extra_json` is added to the fields of `--json`.
pub fn run_study(mut study: Study, roles: &RoleArgs, args: &OutputArgs, extra_json: &Map<String, Value>) -> Result<()> {
    // A dry run makes no cache, but one that is there may stand in for a model.
    let runtime = roles.runtime(&study, !args.dry_run || Cache::is_in(&cache_folder()?))?;
    let as_json = |counts: Counts| {
        let mut fields = extra_json.clone();
        fields.extend(json!(counts).as_object().cloned().unwrap_or_default());
        fields.extend(crate::cli::usage_json(&runtime));
        Value::Object(fields)
    };
    let Some(out) = args.out.as_deref().filter(|_| !args.dry_run) else {
        return dry_run(study, &runtime, roles.skip_unfit, args, as_json);
    };
    let summary = execute(&mut study, &runtime, roles.skip_unfit, out, args.scratch.as_deref())?;
    super::report::publish(out, |analysis| {
        let mut fields = as_json(summary.counts);
        fields["superseded"] = json!(summary.superseded);
        fields["waiting"] = json!(runtime.waiting().iter().map(|(_, calls)| calls).sum::<usize>());
        match runtime.waiting()[..] {
            _ if args.json => print_json(&fields),
            [] => print(report::summary(analysis)),
            _ => Ok(()),
        }
    })?;
    runtime.check_none_waiting()?;
    summary.check()
}

/// Prints the plan, and then fails as the run would. Models that this machine lacks, or has no room for, are only listed.
fn dry_run(
    mut study: Study,
    runtime: &Runtime,
    skip_unfit: bool,
    args: &OutputArgs,
    as_json: impl Fn(Counts) -> Value,
) -> Result<()> {
    let is_elsewhere = args.machine.is_some();
    let mut machine = args.machine.clone().unwrap_or_else(|| "h100".parse().expect("this card is built in"));
    machine.free_bytes = args.gpu_memory.unwrap_or(machine.free_bytes);
    let refusals = Refusals::of(&mut study, runtime, args.out.as_deref(), skip_unfit, is_elsewhere);
    let estimate = Estimate::of(&study, runtime, &Speeds::open(&cache_folder()?), &machine)?;
    let pool = study.pool_size()?;
    if args.json {
        let mut fields = as_json(study.counts());
        let errors = refusals.of_machine.iter().chain(&refusals.other);
        fields["pool"] = json!(pool);
        fields["estimate"] = json!(estimate);
        fields["refusals"] = errors.map(Error::to_string).collect();
        print_json(&fields)?;
    } else {
        print(report::plan(&study, pool, &estimate, &refusals, is_elsewhere))?;
    }
    refusals.other.map_or(Ok(()), Err)
}

/// Runs the study into `folder`, and shows its progress.
pub fn execute(
    study: &mut Study,
    runtime: &Runtime,
    skip_unfit: bool,
    folder: &Path,
    scratch: Option<&Path>,
) -> Result<Summary> {
    let interrupts = Interrupts::listen()?;
    note(runtime.describe_device()?);
    let readiness = Readiness::check(study, runtime, skip_unfit)?;
    for (name, cause) in &readiness.skipped {
        note(report::printable(&format!("skipping {name}: {cause}")));
    }

    let on_stage = &|label: &str, calls| Box::new(StageProgress::start(label, calls, runtime)) as _;
    let summary = interrupts.run_gracefully(|interrupt| {
        let on_note = &|text: &str| note(report::printable(text));
        let runner = Runner { study, models: runtime, control: Control { on_stage, on_note, interrupt } };
        runner.run(&readiness, folder, scratch)
    })?;
    let mut speeds = Speeds::open(&cache_folder()?);
    for model in &study.models {
        if let Some(tokens_per_second) = runtime.metrics.speed(&model.name) {
            let setup = runtime.speed_key(model);
            let billions = model.billions;
            speeds.record(Speed { setup, model: model.name.clone(), billions, tokens_per_second });
        }
    }
    let calls = runtime.calls.read();
    let totals = runtime.metrics.read();
    note(format!(
        "{} calls computed, {} from the cache; {} of {} prompt tokens reused",
        calls.computed, calls.cached, totals.reused_tokens, totals.prompt_tokens
    ));
    if totals.shrunk_steps > 0 {
        note(format!(
            "warning: {} steps ran out of memory, and were retried at half the size; a lower --memory avoids that",
            totals.shrunk_steps
        ));
    }
    Ok(summary)
}
