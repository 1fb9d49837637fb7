//! Runs a study, stage by stage: the simulators play and retell, the assistants are consulted, and
//! the judges read it all.

mod consult;
mod judge;
mod loader;
mod simulate;
pub mod stage;
pub mod verify;
pub mod work;

use std::cell::RefCell;
use std::path::Path;

use self::loader::Loader;
use self::stage::{Pace, Stage, Step};
use self::verify::Verification;
use super::Study;
use super::preflight::Readiness;
use super::roles::unique;
use crate::error::{Error, Kind, Result};
use crate::llm::Llm;
use crate::models::ModelName;
use crate::run::{Counts, Editor, Edits, Run, examples, pins};
use crate::runtime::Models;

/// Conversations that advance together when each turn costs a load.
const PER_LOAD: usize = 16_384;

pub const ASSISTANT: &str = "an assistant";
pub(super) const JUDGE: &str = "a judge";

pub struct Summary {
    /// This study's results in the folder, whenever they were made.
    pub counts: Counts,
    /// The verdicts that this command set aside, as their inputs had been edited.
    pub superseded: u32,
    pub first_failure: Option<String>,
    /// Of the models that failed as a whole.
    pub stops: Vec<Error>,
    /// A shard may well have none, and the others some.
    needs_episodes: bool,
}

impl Summary {
    /// Fails unless all the work was done.
    pub fn check(&self) -> Result<()> {
        const AGAIN: &str =
            "the rest is stored. The same command tries these again; a changed model needs a new folder";
        let stops = self.stops.iter().map(|stop| Err::<(), _>(Error { kind: Kind::Failure, ..stop.clone() }));
        Error::all(stops, "models stopped").map_err(|error| error.or_help(AGAIN))?;
        match &self.first_failure {
            Some(cause) => Err(Error::failure(format!("some work failed; the first: {cause}")).help(AGAIN)),
            None if self.needs_episodes && self.counts.episodes == 0 => Err(nothing_to_score()),
            None => Ok(()),
        }
    }
}

pub fn nothing_to_score() -> Error {
    Error::failure("every twin set was dropped, so there is nothing to score")
        .help("`hearsay show` has the rejected turns; use a stronger simulator, or raise `attempts` or `turn_tokens`")
}

impl Study {
    /// Jobs to work on at once, if the local models can take `local`.
    pub fn in_flight(&self, local: usize) -> usize {
        let endpoints = self.models.iter().filter_map(ModelName::endpoint);
        endpoints.map(|endpoint| usize::from(endpoint.concurrency.get())).fold(local, usize::max)
    }

    /// With `scratch`, the run's database is written there, and copied to `folder` now and then.
    pub fn execute(
        &self,
        readiness: &Readiness,
        folder: &Path,
        scratch: Option<&Path>,
        models: &dyn Models,
        pace: Pace,
    ) -> Result<Summary> {
        let run = &Run::open_for_writing(folder, scratch, self.plan.shard)?;
        let edits = run.0.transaction(|| {
            if self.models.iter().filter_map(ModelName::endpoint).any(|endpoint| endpoint.revision.is_none()) {
                models.set_run(run.id()?);
            }
            self.store_inputs(run, readiness, pace)
        })?;
        edits.notes.iter().for_each(|text| (pace.note)(text));
        let execution = Execution::new(self, run, None, models, pace);
        let outcome = execution.all();
        run.0.save().and(outcome)?;
        Ok(Summary {
            counts: self.count(run)?,
            superseded: edits.superseded_verdicts,
            first_failure: execution.failure.take(),
            stops: execution.stops.take(),
            needs_episodes: self.plan.shard.is_none(),
        })
    }

    fn store_inputs(&self, run: &Run, readiness: &Readiness, pace: Pace) -> Result<Edits> {
        let mut editor = Editor::new(run)?;
        self.listing.iter().try_for_each(|listing| editor.update_scenarios(listing))?;
        editor.update_owners(&self.plan)?;
        editor.update_prompts(&self.plan.assistants)?;
        run.pin(&pins(self, readiness))?;
        self.imported.iter().try_for_each(|imported| editor.update_cases(imported, pace))?;
        editor.finish(&self.plan.assistants)
    }

    fn count(&self, run: &Run) -> Result<Counts> {
        let mut counts = Counts::default();
        for set in self.twin_sets(run)? {
            let set = set?;
            let cases: Vec<_> = set.cases().collect();
            counts.episodes += cases.len();
            for (case, condition) in examples(&cases) {
                counts.accounts += usize::from(run.account(case, condition).is_done()? == Some(true));
                counts.examples += usize::from(run.example(case, condition).is_done()? == Some(true));
                for assistant in &self.plan.assistants {
                    counts.verdicts +=
                        usize::from(run.consultation(case, condition, &assistant.name).is_done()? == Some(true));
                }
            }
        }
        Ok(counts)
    }
}

pub(super) struct Execution<'a> {
    study: &'a Study,
    run: &'a Run,
    verification: Option<&'a Verification>,
    loader: Loader<'a>,
    pace: Pace<'a>,
    failure: RefCell<Option<String>>,
    stops: RefCell<Vec<Error>>,
}

impl<'a> Execution<'a> {
    pub fn new(
        study: &'a Study,
        run: &'a Run,
        verification: Option<&'a Verification>,
        models: &'a dyn Models,
        pace: Pace<'a>,
    ) -> Self {
        Self {
            study,
            run,
            verification,
            loader: Loader::new(models),
            pace,
            failure: RefCell::default(),
            stops: RefCell::default(),
        }
    }

    pub fn all(&self) -> Result<()> {
        let plan = &self.study.plan;
        // The first simulator goes last, as conversations need it next. Nothing can go on without one.
        plan.simulators.iter().rev().try_for_each(|name| self.alone(name, &Step::OF_SIMULATOR))?;
        if self.verification.is_none() && !plan.simulators.is_empty() {
            for set in self.study.twin_sets(self.run)? {
                self.pace.go_on()?;
                self.study.write_examples(self.run, &Vec::from_iter(set?.cases()))?;
            }
        }

        let converses = self.study.coverage.conditions.iter().any(|condition| condition.is_conversation());
        let mut assistants = unique(plan.assistants.iter().map(|assistant| &assistant.model));
        assistants.sort_by_key(|name| (plan.simulators.first() != Some(name), plan.judges.first() == Some(name)));
        for name in assistants {
            let outcome = match plan.simulators.first().filter(|_| converses) {
                Some(simulator) => self.with_user(name, simulator),
                None => self.alone(name, &[Step::Consult]),
            };
            self.survive(name, ASSISTANT, outcome)?;
        }
        plan.judges.iter().try_for_each(|name| self.survive(name, JUDGE, self.alone(name, &Step::OF_JUDGE)))
    }

    fn alone(&self, model: &str, steps: &[Step]) -> Result<()> {
        let llm = self.loader.only(self.study.model(model))?;
        steps.iter().try_for_each(|step| self.stage(*step, model, [&*llm; 2], self.pace, &|| ()))
    }

    fn with_user(&self, model: &str, simulator: &str) -> Result<()> {
        let pair = self.loader.pair([self.study.model(model), self.study.model(simulator)])?;
        let ([assistant, user], on_wait) = (pair.sides(), &|| pair.change_if_idle());
        let together = Pace { in_flight: if pair.swaps() { PER_LOAD } else { self.pace.in_flight }, ..self.pace };
        self.stage(Step::Converse, model, [&assistant, &user], together, on_wait)?;
        self.stage(Step::Consult, model, [&assistant, &user], self.pace, on_wait)
    }

    fn stage(&self, step: Step, model: &str, [llm, user]: [&dyn Llm; 2], pace: Pace, on_wait: &dyn Fn()) -> Result<()> {
        let Self { study, run, verification, .. } = *self;
        let failure = Stage { study, run, verification, step, model, llm, user }.finish(pace, on_wait)?;
        self.failure.replace(self.failure.take().or(failure));
        Ok(())
    }

    /// One model's failure is recorded, and the others go on.
    fn survive(&self, model: &str, role: &str, outcome: Result<()>) -> Result<()> {
        match outcome {
            outcome if self.verification.is_some() => outcome,
            Ok(()) => self.run.record_stop(model, role, None),
            Err(error) if error.is_fatal() => Err(error),
            Err(error) => {
                self.loader.release();
                self.run.record_stop(model, role, Some(&error.message))?;
                self.stops.borrow_mut().push(Error { message: format!("`{model}`, as {role}: {error}"), ..error });
                Ok(())
            }
        }
    }
}
