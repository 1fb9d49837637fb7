//! How far a run has got, read from its folder while it may still be written.

use serde::Serialize;

use super::Study;
use super::roles::unique;
use super::runner::stage::{Pace, Stage, Step};
use super::runner::work::Standing;
use super::runner::{ASSISTANT, JUDGE};
use crate::error::{Error, Result};
use crate::llm::Unavailable;
use crate::run::{Run, Shard, Stop};

#[derive(Serialize)]
pub struct Status {
    /// A process is writing it now.
    pub running: bool,
    /// Nothing is left, but for the work of models that have stopped.
    pub finished: bool,
    pub shard: Option<Shard>,
    /// A stage's work is known only as far as the stages before it have got.
    pub stages: Vec<Row>,
    pub stopped: Vec<Stop>,
}

#[derive(Serialize)]
pub struct Row {
    pub stage: Step,
    pub model: String,
    #[serde(flatten)]
    pub standing: Standing,
}

impl Status {
    pub fn of(run: &Run) -> Result<Self> {
        let (study, stopped) = (&Study::of_run(run)?, run.stops()?);
        let (plan, llm) = (&study.plan, &Unavailable(Error::failure("a survey calls no model")));
        let roles = [
            ("", Vec::from_iter(&plan.simulators), &Step::OF_SIMULATOR[..]),
            (ASSISTANT, unique(plan.assistants.iter().map(|own| &own.model)), &[Step::Converse, Step::Consult]),
            (JUDGE, Vec::from_iter(&plan.judges), &Step::OF_JUDGE),
        ];
        let (mut stages, mut finished) = (Vec::new(), true);
        for (role, models, steps) in roles {
            for (model, &step) in models.into_iter().flat_map(|model| steps.iter().map(move |step| (model, step))) {
                let stage = Stage { study, run, verification: None, step, model, llm, user: llm };
                let standing = stage.survey(Pace::quiet(1))?.standing;
                finished &= standing.left == 0 || stopped.iter().any(|stop| stop.model == *model && stop.role == role);
                if standing.done + standing.failed + standing.left > 0 {
                    stages.push(Row { stage: step, model: model.clone(), standing });
                }
            }
        }
        // Examples are written between two stages, and an assistant has no work on one that is not.
        for set in run.twin_sets(plan)?.take_while(|_| !plan.is_imported) {
            for case in set?.cases() {
                for condition in case.conditions() {
                    finished &= run.example(&case, condition).is_done()?.is_some();
                }
            }
        }
        Ok(Self { running: run.0.is_being_written(), finished, shard: plan.shard, stages, stopped })
    }
}
