//! How far a run has got, read from its folder while it may still be written.

use serde::Serialize;

use super::jobs::{JobList, Stage};
use super::plan::{ModelRole, Plan, Shard};
use super::{Run, Stop, examples};
use crate::error::Result;
use crate::store::ResultState;

#[derive(Serialize)]
pub struct Status {
    /// Whether a process is writing the folder now.
    pub running: bool,
    /// Whether nothing is left, apart from the work of models that have stopped.
    pub finished: bool,
    pub shard: Option<Shard>,
    /// A stage's jobs are known only as far as the stages before it have got.
    pub stages: Vec<StageStatus>,
    pub stopped: Vec<Stop>,
}

#[derive(Serialize)]
pub struct StageStatus {
    pub stage: Stage,
    pub model: String,
    #[serde(flatten)]
    pub counts: JobCounts,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct JobCounts {
    pub done: usize,
    pub failed: usize,
    pub left: usize,
}

impl Status {
    pub fn of(run: &Run) -> Result<Self> {
        let plan = &run.plan()?;
        let judge_tasks = &plan.judge_tasks(&run.coverage(plan)?, run.advice_tokens()?, &run.rubric()?);
        let stopped = run.stops()?;
        let mut stages = Vec::new();
        let mut finished = has_all_examples(run, plan)?;
        for role in ModelRole::ALL {
            for model in plan.models_in(role) {
                let has_stopped = stopped.iter().any(|stop| stop.model == model && stop.role == role);
                for &stage in Stage::of(role) {
                    let counts = count_jobs(JobList { run, plan, judge_tasks, stage, model })?;
                    finished &= counts.left == 0 || has_stopped;
                    if counts != JobCounts::default() {
                        stages.push(StageStatus { stage, model: model.into(), counts });
                    }
                }
            }
        }
        Ok(Self { running: run.store.is_being_written(), finished, shard: plan.shard, stages, stopped })
    }
}

fn count_jobs(jobs: JobList) -> Result<JobCounts> {
    let mut counts = JobCounts::default();
    for spec in jobs.run.specs(jobs.plan)? {
        let spec = spec?;
        if !jobs.covers(&spec) {
            continue;
        }
        let set = jobs.run.twin_set(spec)?;
        let cases: Vec<_> = set.cases().collect();
        for job in jobs.of_set(&set.spec, &cases)? {
            match jobs.state(job)? {
                ResultState::Done => counts.done += 1,
                ResultState::Failed => counts.failed += 1,
                ResultState::Missing => counts.left += 1,
            }
        }
        if jobs.ends_at(&cases) {
            break;
        }
    }
    Ok(counts)
}

/// Examples are written between two stages, and an assistant has no job for one that is not yet written.
fn has_all_examples(run: &Run, plan: &Plan) -> Result<bool> {
    if plan.is_imported {
        return Ok(true);
    }
    for set in run.twin_sets(plan)? {
        let set = set?;
        let cases: Vec<_> = set.cases().collect();
        for (case, condition) in examples(&cases) {
            if run.example(case, condition).state()? == ResultState::Missing {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
