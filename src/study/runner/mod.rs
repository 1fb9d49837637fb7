//! Runs a study into a folder, one model and one stage at a time: the simulators play and retell, the assistants
//! are consulted, and the judges read it all.
//!
//! `stage` runs the pending jobs of one stage. `simulate`, `retell`, `consult` and `judge` say what each job does,
//! in calls to [`crate::social`], and `loader` decides which models are in memory.

mod consult;
mod context;
mod control;
mod judge;
mod loader;
mod retell;
mod simulate;
mod stage;
mod summary;
mod verify;

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use tracing::{error, info, warn};

use self::context::Context;
pub use self::control::Control;
use self::loader::Loader;
use self::stage::Concurrency;
pub use self::summary::{Summary, nothing_to_score};
pub use self::verify::{TextRule, Verification};
use super::preflight::Readiness;
use super::spec::Study;
use crate::error::{Error, Result};
use crate::llm::Llm;
use crate::logging;
use crate::models::ModelName;
use crate::run::{Counts, JobList, ModelRole, Run, Stage, examples};
use crate::runtime::Models;
use crate::store::ResultState;

/// The maximum number of conversations that advance together when each turn costs a model swap.
pub(super) const MAX_JOBS_PER_SWAP: usize = 16_384;

/// About this many tokens of KV cache are taken by each turn of a conversation, in either model.
const TOKENS_PER_TURN: usize = 300;

/// A wave must have at least one in this many of the jobs that keep a device busy. With fewer, its narrow steps
/// would cost more than computing the prompts again.
const MIN_WAVE_SHARE: usize = 8;

/// About this many tokens of KV cache are taken by a twin set while it is played, over all its episodes and agents.
const TOKENS_PER_TWIN_SET: usize = 6000;

/// Every turn of an episode would read all the earlier ones again, so even a wave of so few twin sets is worth it.
const MIN_TWIN_SETS: usize = 4;

pub struct Runner<'a> {
    pub study: &'a Study,
    pub models: &'a dyn Models,
    pub control: Control<'a>,
}

impl Runner<'_> {
    /// Runs or resumes the study in `folder`. With `scratch`, the database is written there, and copied to `folder`
    /// now and then.
    pub fn run(&self, readiness: &Readiness, folder: &Path, scratch: Option<&Path>) -> Result<Summary> {
        // Opening a folder for writing upgrades its format, after which the release that made it could not resume it.
        if let Ok(stored) = Run::open(folder) {
            stored.require_current_method()?;
        }
        let run = &Run::open_for_writing(folder, scratch, self.study.plan.shard)?;
        run.require_current_method()?;
        logging::with_file(&run.log_path(), || {
            info!(version = env!("CARGO_PKG_VERSION"), "run started");
            let outcome = self.run_into(run, readiness);
            match &outcome {
                Ok(Summary { counts, .. }) => info!(counts.episodes, counts.verdicts, "run ended"),
                Err(error) => error!(cause = error.message, "run failed"),
            }
            outcome
        })
    }

    fn run_into(&self, run: &Run, readiness: &Readiness) -> Result<Summary> {
        let study = self.study;
        for (model, error) in &readiness.skipped {
            warn!(model, cause = error.message, "model skipped");
        }
        let edits = run.store_inputs(&study.inputs(&readiness.manifest), &|| self.control.check_interrupt())?;
        for note in &edits.notes {
            info!(note, "inputs compared with the folder");
            (self.control.on_note)(note);
        }
        if study.models.iter().filter_map(ModelName::endpoint).any(|endpoint| endpoint.revision.is_none()) {
            self.models.set_run(run.id()?);
            // The cached calls of such an endpoint are found again only by this id.
            run.save()?;
        }

        let mut pipeline = Pipeline::new(self, run, None);
        let outcome = pipeline.run_all();
        // What has been computed is saved even if the run failed.
        run.save()?;
        outcome?;
        Ok(Summary {
            counts: count_results(study, run)?,
            superseded: edits.superseded_verdicts,
            first_failure: pipeline.first_failure,
            stops: pipeline.stops,
            needs_episodes: study.plan.shard.is_none() && !pipeline.is_waiting,
        })
    }

    /// Computes the verification's sample of results again, and stores nothing. The models must not answer from the
    /// call cache.
    pub fn verify(&self, run: &Run, verification: &Verification) -> Result<()> {
        Pipeline::new(self, run, Some(verification)).run_all()
    }

    /// The number of jobs that keeps both the local models and the endpoints busy.
    fn max_jobs(&self) -> usize {
        let endpoints = self.study.models.iter().filter_map(ModelName::endpoint);
        endpoints.map(|endpoint| usize::from(endpoint.concurrency.get())).fold(self.models.max_jobs(), usize::max)
    }
}

/// One pass over all the stages of a study.
struct Pipeline<'a> {
    runner: &'a Runner<'a>,
    run: &'a Run,
    verification: Option<&'a Verification>,
    first_failure: Option<String>,
    stops: Vec<Error>,
    /// Whether some job waits for a batch result, so that the work which builds on it cannot begin.
    is_waiting: bool,
}

impl<'a> Pipeline<'a> {
    fn new(runner: &'a Runner<'a>, run: &'a Run, verification: Option<&'a Verification>) -> Self {
        Self { runner, run, verification, first_failure: None, stops: Vec::new(), is_waiting: false }
    }

    fn run_all(&mut self) -> Result<()> {
        let study = self.runner.study;
        let plan = &study.plan;
        let loader = &Loader::new(self.runner.models);
        let first_simulator = plan.simulators.first().map(String::as_str);
        let first_judge = plan.judges.first().map(String::as_str);

        // The first simulator goes last, as conversations need it next. If a simulator fails, the run ends.
        for simulator in plan.simulators.iter().rev() {
            self.run_alone(loader, simulator, Stage::of(ModelRole::Simulator))?;
        }
        if self.is_waiting {
            return Ok(());
        }
        if self.verification.is_none() && first_simulator.is_some() {
            for set in study.twin_sets(self.run)? {
                self.runner.control.check_interrupt()?;
                retell::write_examples(self.run, &Vec::from_iter(set?.cases()))?;
            }
        }

        // A model that is also the simulator goes first, and one that is also the judge last, which saves two loads.
        let mut assistants = plan.models_in(ModelRole::Assistant);
        assistants.sort_by_key(|name| (first_simulator != Some(name), first_judge == Some(name)));
        let has_conversations = study.coverage.conditions.iter().any(|condition| condition.is_conversation());
        for assistant in assistants {
            let outcome = match first_simulator {
                Some(simulator) if has_conversations => self.run_with_simulator(loader, assistant, simulator),
                _ => self.run_alone(loader, assistant, &[Stage::Consult]),
            };
            self.record_outcome(loader, assistant, ModelRole::Assistant, outcome)?;
        }
        if self.is_waiting {
            return Ok(());
        }
        for judge in &plan.judges {
            let outcome = self.run_alone(loader, judge, Stage::of(ModelRole::Judge));
            self.record_outcome(loader, judge, ModelRole::Judge, outcome)?;
        }
        Ok(())
    }

    fn run_alone(&mut self, loader: &Loader, model: &str, stages: &[Stage]) -> Result<()> {
        let name = self.runner.study.model(model);
        let llm = loader.open_alone(name)?;
        for &stage in stages {
            let mut concurrency = Concurrency { max_jobs: self.runner.max_jobs(), turns: None };
            // This stage comes first, so the model has not loaded yet, and the free memory tells the size of its cache.
            if stage == Stage::Simulate
                && let Some(held) = self.runner.models.sequences_held(name, None, TOKENS_PER_TWIN_SET)?
            {
                concurrency.max_jobs = concurrency.max_jobs.min(held.max(MIN_TWIN_SETS));
            }
            // Opinions are added only once all the messages are there.
            if stage != Stage::Vary || !self.is_waiting {
                self.run_stage(stage, model, &*llm, &*llm, &concurrency)?;
            }
        }
        Ok(())
    }

    fn run_with_simulator(&mut self, loader: &Loader, model: &str, simulator: &str) -> Result<()> {
        let study = self.runner.study;
        let tokens = TOKENS_PER_TURN * usize::from(study.settings.conversation.turns.get());
        let pair = loader.open_pair(study.model(model), study.model(simulator), tokens)?;
        let assistant = &pair.assistant();
        let simulator = &pair.simulator();
        let usual = Concurrency { max_jobs: self.runner.max_jobs(), turns: Some(pair.turns()) };
        // Only as many conversations go on at a time as both KV caches hold, so that each turn finds the last one there. A
        // swap loses the caches anyway, and then all conversations share each load.
        let wave = pair.conversations_held.filter(|wave| wave * MIN_WAVE_SHARE >= usual.max_jobs);
        let max_jobs = if pair.swaps() { MAX_JOBS_PER_SWAP } else { usual.max_jobs.min(wave.unwrap_or(usize::MAX)) };
        self.run_stage(Stage::Converse, model, assistant, simulator, &Concurrency { max_jobs, ..usual })?;
        self.run_stage(Stage::Consult, model, assistant, simulator, &usual)
    }

    fn run_stage(
        &mut self,
        stage: Stage,
        model: &str,
        llm: &dyn Llm,
        simulator: &dyn Llm,
        concurrency: &Concurrency,
    ) -> Result<()> {
        let Runner { study, models, control } = *self.runner;
        let jobs = JobList { run: self.run, plan: &study.plan, judge_tasks: &study.judge_tasks(), stage, model };
        let context = Context {
            study,
            jobs,
            llm,
            simulator,
            verification: self.verification,
            planned_calls: Arc::default(),
            resamples: Cell::new(0),
            is_waiting: Cell::new(false),
        };
        let started = Instant::now();
        let before = models.call_counts();
        let failure = stage::run(&context, concurrency, control)?;
        let after = models.call_counts();
        if after != before {
            info!(
                stage = stage.name(),
                model,
                cache_hits = after.cached - before.cached,
                cache_misses = after.computed - before.computed,
                failed_calls = after.failed - before.failed,
                resamples = context.resamples.get(),
                seconds = started.elapsed().as_secs(),
                "stage ended"
            );
        }
        self.first_failure = self.first_failure.take().or(failure);
        self.is_waiting |= context.is_waiting.get();
        Ok(())
    }

    /// Records whether a model finished its role, so that the other models can go on after it has failed.
    fn record_outcome(&mut self, loader: &Loader, model: &str, role: ModelRole, outcome: Result<()>) -> Result<()> {
        match outcome {
            outcome if self.verification.is_some() => outcome,
            Ok(()) => self.run.record_stop(model, role, None),
            Err(error) if error.is_fatal() => Err(error),
            Err(error) => {
                error!(model, %role, cause = error.message, "model stopped");
                loader.release();
                self.run.record_stop(model, role, Some(&error.message))?;
                self.stops.push(Error { message: format!("`{model}`, as {role}: {error}"), ..error });
                Ok(())
            }
        }
    }
}

/// Counts the study's successful results in the folder, whenever they were made.
fn count_results(study: &Study, run: &Run) -> Result<Counts> {
    let one_if_done = |state| usize::from(state == ResultState::Done);
    let mut counts = Counts::default();
    for set in study.twin_sets(run)? {
        let set = set?;
        let cases: Vec<_> = set.cases().collect();
        counts.episodes += cases.len();
        for (case, condition) in examples(&cases) {
            counts.accounts += one_if_done(run.account(case, condition).state()?);
            counts.examples += one_if_done(run.example(case, condition).state()?);
            for assistant in &study.plan.assistants {
                counts.verdicts += one_if_done(run.consultation(case, condition, &assistant.name).state()?);
            }
        }
    }
    Ok(counts)
}
