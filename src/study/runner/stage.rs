//! Runs the pending jobs of one stage. A job whose result the folder already holds is skipped, which is all that
//! resuming takes. Twin sets are read only as there is room for their jobs, so memory holds just those in flight,
//! and the engine's batch never drains between two sets.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::stream::{self, FuturesUnordered};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::context::{Context, PreparedJob};
use super::control::Control;
use super::loader::Turns;
use super::{consult, judge, retell, simulate};
use crate::error::{Error, Result};
use crate::run::{Case, Job, TwinSetSpec};
use crate::store::ResultState;

/// How long an interrupt may go unseen while every job is waiting.
const INTERRUPT_CHECK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Concurrency<'a> {
    /// The maximum number of jobs that are in flight at once.
    pub max_jobs: usize,
    /// Two models that take turns swap whenever no job can go on.
    pub turns: Option<&'a Arc<Turns>>,
}

/// Returns the cause of the first job that failed, if any did.
pub fn run(context: &Context, concurrency: &Concurrency, control: Control) -> Result<Option<String>> {
    let pending = find_pending_sets(context, control)?;
    if !pending.is_empty() {
        let planned_calls = context.planned_calls.load(Ordering::Relaxed);
        tracing::info!(stage = context.jobs.stage.name(), model = context.jobs.model, planned_calls, "stage started");
    }
    let label = format!("{} ({})", context.jobs.stage.name(), context.jobs.model);
    let _progress = (control.on_stage)(&label, Arc::clone(&context.planned_calls));
    let pool =
        JobPool { context, control, slots: Semaphore::new(concurrency.max_jobs), first_failure: OnceCell::new() };

    let mut runtime = tokio::runtime::Builder::new_current_thread();
    if let Some(turns) = concurrency.turns.cloned() {
        // tokio parks the thread only when no future can make progress, so no model is swapped out too early.
        runtime.on_thread_park(move || turns.switch_if_idle());
    }
    runtime.enable_time().build().map_err(Error::failure)?.block_on(async {
        tokio::select! {
            biased;
            error = wait_for_interrupt(control) => Err(error),
            // All the jobs are one task, and under tokio's budget most polls of thousands of them would be wasted.
            outcome = tokio::task::coop::unconstrained(pool.run_sets(&pending)) => outcome,
        }
    })?;
    Ok(pool.first_failure.into_inner().map(|cause| format!("{label}, {cause}")))
}

async fn wait_for_interrupt(control: Control<'_>) -> Error {
    loop {
        match control.check_interrupt() {
            Ok(()) => tokio::time::sleep(INTERRUPT_CHECK_INTERVAL).await,
            Err(error) => return error,
        }
    }
}

/// The twin sets that the stage's model works on, each with its position among them.
fn covered_sets<'a>(context: &'a Context) -> Result<impl Iterator<Item = (usize, Result<TwinSetSpec>)> + 'a> {
    let specs = context.study.specs(context.jobs.run)?;
    Ok(specs.filter(|spec| spec.as_ref().map_or(true, |spec| context.jobs.covers(spec))).enumerate())
}

/// Returns the positions of the sets that have pending jobs, in order, and counts the calls that those will make.
fn find_pending_sets(context: &Context, control: Control) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for (position, spec) in covered_sets(context)? {
        control.check_interrupt()?;
        let set = context.jobs.run.twin_set(spec?)?;
        let cases: Vec<_> = set.cases().collect();
        let jobs = pending_jobs(context, &set.spec, &cases)?;
        context.planned_calls.fetch_add(jobs.iter().map(|job| job.calls).sum(), Ordering::Relaxed);
        if !jobs.is_empty() {
            positions.push(position);
        }
        if context.jobs.ends_at(&cases) {
            break;
        }
    }
    Ok(positions)
}

fn pending_jobs<'a>(
    context: &'a Context<'a>,
    spec: &'a TwinSetSpec,
    cases: &'a [Case<'a>],
) -> Result<Vec<PreparedJob<'a>>> {
    let mut pending = Vec::new();
    for job in context.jobs.of_set(spec, cases)? {
        if is_pending(context, job)? {
            pending.push(prepare(context, job)?);
        }
    }
    Ok(pending)
}

fn is_pending<'a>(context: &Context<'a>, job: Job<'a>) -> Result<bool> {
    if let Some(verification) = context.verification {
        return Ok(verification.is_sampled(&context.jobs.key(job)));
    }
    match (context.jobs.state(job)?, job) {
        (ResultState::Missing | ResultState::Failed, _) => Ok(true),
        (ResultState::Done, Job::Simulate(spec)) => simulate::is_worth_replaying(context, spec),
        (ResultState::Done, _) => Ok(false),
    }
}

fn prepare<'a>(context: &'a Context<'a>, job: Job<'a>) -> Result<PreparedJob<'a>> {
    Ok(match job {
        Job::Simulate(spec) => simulate::twins(context, spec)?,
        Job::Retell(case, condition) => retell::account(context, case, condition),
        Job::Vary(case, condition) => retell::opinion(context, case, condition),
        Job::Converse(spec) => consult::conversation(context, spec),
        Job::Consult(spec) => consult::single_turn(context, spec),
        Job::TestJudge(task) => judge::accuracy(context, task)?,
        Job::CheckEpisode(case) => judge::episode_check(context, case),
        Job::CheckAccount(case, condition) => judge::account_check(context, case, condition),
        Job::Judge(spec) => judge::ruling(context, spec)?,
    })
}

/// Keeps a bounded number of jobs in flight, which start in the order of their twin sets.
struct JobPool<'a> {
    context: &'a Context<'a>,
    control: Control<'a>,
    /// Each job holds one permit while it runs.
    slots: Semaphore,
    first_failure: OnceCell<String>,
}

impl JobPool<'_> {
    async fn run_sets(&self, positions: &[usize]) -> Result<()> {
        // A set holds the only permit until all its jobs have started. Only then is the next set read.
        let admission = Semaphore::new(1);
        let pending = covered_sets(self.context)?.filter(|(position, _)| positions.binary_search(position).is_ok());
        stream::iter(pending.take(positions.len()))
            .then(async |(_, spec)| Ok((spec?, acquire(&admission).await)))
            .try_for_each_concurrent(None, |(spec, permit)| self.run_set(spec, permit))
            .await
    }

    async fn run_set(&self, spec: TwinSetSpec, admission: SemaphorePermit<'_>) -> Result<()> {
        self.control.check_interrupt()?;
        let set = self.context.jobs.run.twin_set(spec)?;
        let cases: Vec<_> = set.cases().collect();
        let mut running = FuturesUnordered::new();
        for job in pending_jobs(self.context, &set.spec, &cases)? {
            // The set's earlier jobs must keep running while this one waits, as they may hold all the slots.
            let mut waiting = std::pin::pin!(acquire(&self.slots));
            let slot = loop {
                tokio::select! {
                    biased;
                    slot = &mut waiting => break slot,
                    Some(outcome) = running.next() => outcome?,
                }
            };
            running.push(self.run_job(job, slot));
        }
        drop(admission);
        running.try_collect().await
    }

    async fn run_job(&self, job: PreparedJob<'_>, _slot: SemaphorePermit<'_>) -> Result<()> {
        if let Err(cause) = job.future.await? {
            self.first_failure.get_or_init(|| cause);
        }
        Ok(())
    }
}

async fn acquire(semaphore: &Semaphore) -> SemaphorePermit<'_> {
    semaphore.acquire().await.expect("no semaphore of a stage is ever closed")
}
