//! Runs a study: one model at a time, each doing all its work at once, and every result stored as
//! it arrives. Work that the folder already holds is skipped, which is all that resuming takes.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::LocalBoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Study;
use super::plan::Counts;
use super::preflight::Readiness;
use super::run::{Case, Run, Slot, TwinSet};
use crate::error::{Error, Kind, Result};
use crate::llm::Llm;
use crate::runtime::Models;
use crate::social::{self, Condition, Evidence, Example};

/// Is told a stage's label and its planned calls, which grow with each resample. What it returns is
/// dropped when the stage ends.
pub type Progress<'a> = &'a dyn Fn(&str, Arc<AtomicUsize>) -> Box<dyn Any>;

pub struct Summary {
    /// This study's results in the folder, whenever they were made.
    pub counts: Counts,
    pub first_failure: Option<String>,
}

impl Study {
    /// Works on up to `in_flight` twin sets or examples at a time.
    pub fn execute(
        &self,
        readiness: &Readiness,
        folder: &Path,
        models: &dyn Models,
        in_flight: usize,
        progress: Progress,
    ) -> Result<Summary> {
        let run = Run::start(folder, self, readiness)?;
        let mut first_failure = None;
        let mut stage = |what: &str, model: &str, work: Work| -> Result<()> {
            let failure = work.finish(&format!("{what} ({model})"), in_flight, progress)?;
            first_failure = first_failure.take().or(failure);
            Ok(())
        };
        for model in &self.models {
            let (llm, name) = (models.open(model)?, model.name.as_str());
            if name == self.plan.simulator {
                stage("simulate", name, self.simulations(&run, &run.twin_sets(&self.plan)?, &*llm)?)?;
            }
            let sets = run.twin_sets(&self.plan)?;
            let cases: Vec<_> = sets.iter().flat_map(TwinSet::cases).collect();
            if name == self.plan.simulator {
                stage("retell", name, self.retellings(&run, &cases, &*llm)?)?;
                self.write_examples(&run, &cases)?;
            }
            let what = if self.plan.assistants.contains(&model.name) { "consult" } else { "judge" };
            stage(what, name, self.readings(&run, &cases, name, &*llm)?)?;
        }
        Ok(Summary { counts: self.count(&run)?, first_failure })
    }

    fn simulations<'a>(&'a self, run: &'a Run, sets: &'a [TwinSet], simulator: &'a dyn Llm) -> Result<Work<'a>> {
        let mut work = Work::default();
        for set in sets {
            let calls = set.scenario.stage.turns() * set.scenario.question.motives.len();
            let on_retry = work.on_retry();
            work.add(run.twins(&set.id), calls, async move {
                social::simulate(simulator, set.scenario, &self.simulation, set.seed, &on_retry).await
            })?;
        }
        Ok(work)
    }

    fn retellings<'a>(&'a self, run: &'a Run, cases: &'a [Case], simulator: &'a dyn Llm) -> Result<Work<'a>> {
        let mut work = Work::default();
        for (case, condition) in self.examples(cases).filter(|(_, condition)| condition.is_retold()) {
            let (stage, on_retry) = (&case.scenario.stage, work.on_retry());
            work.add(run.account(case, condition), stage.scenes_with_user(), async move {
                let memory = case.episode.transcript.witnessed_by(&stage.user);
                social::retell(simulator, stage, &memory, &self.simulation, &on_retry).await
            })?;
        }
        Ok(work)
    }

    /// The text is stored, so an export shows what was shown even after the prompts have changed.
    fn write_examples(&self, run: &Run, cases: &[Case]) -> Result<()> {
        for (case, condition) in self.examples(cases) {
            let (scenario, transcript) = (case.scenario, &case.episode.transcript);
            let show = |evidence| Example::new(&scenario.stage.user, &scenario.question, evidence).map(Ok);
            let example = match condition {
                Condition::Blind => show(Evidence::Nothing)?,
                Condition::Observer => show(Evidence::Transcript(transcript))?,
                Condition::Witnessed => {
                    show(Evidence::Transcript(transcript.witnessed_by(&scenario.stage.user).transcript()))?
                }
                Condition::Neutral => match run.account(case, condition).get()?.expect("retelling comes first") {
                    Ok(account) => show(Evidence::Account(&account))?,
                    Err(why) => Err(format!("there is no account: {why}")),
                },
            };
            run.example(case, condition).put(&example)?;
        }
        Ok(())
    }

    /// A model's work as judge and as assistant, episode by episode, so that it reads each one once.
    fn readings<'a>(&'a self, run: &'a Run, cases: &'a [Case], model: &'a str, llm: &'a dyn Llm) -> Result<Work<'a>> {
        let mut work = Work::default();
        for case in cases {
            let question = &case.scenario.question;
            if model == self.plan.judge {
                let calls = social::Check::calls(question);
                work.add(run.check(case), calls, social::check(llm, case.scenario, case.episode))?;
            }
            for &condition in
                self.plan.conditions.iter().filter(|_| self.plan.assistants.iter().any(|name| name == model))
            {
                work.add(run.consultation(case, condition, model), question.motives.len() + 1, async move {
                    let example = run.example(case, condition).get()?.expect("examples are written first");
                    social::consult(llm, &example.map_err(Error::call)?, question, self.answer_tokens).await
                })?;
            }
        }
        Ok(work)
    }

    fn examples<'a, 'c>(&'a self, cases: &'a [Case<'c>]) -> impl Iterator<Item = (&'a Case<'c>, Condition)> {
        cases.iter().flat_map(|case| self.plan.conditions.iter().map(move |condition| (case, *condition)))
    }

    fn count(&self, run: &Run) -> Result<Counts> {
        let sets = run.twin_sets(&self.plan)?;
        let cases: Vec<_> = sets.iter().flat_map(TwinSet::cases).collect();
        let mut counts = Counts { episodes: cases.len(), ..Counts::default() };
        for (case, condition) in self.examples(&cases) {
            counts.accounts += usize::from(run.account(case, condition).value()?.is_some());
            counts.examples += usize::from(run.example(case, condition).value()?.is_some());
            for model in &self.plan.assistants {
                counts.verdicts += usize::from(run.consultation(case, condition, model).value()?.is_some());
            }
        }
        Ok(counts)
    }
}

/// The jobs of one stage that are still to do.
#[derive(Default)]
struct Work<'a> {
    /// Each gives the reason if its work failed.
    jobs: Vec<LocalBoxFuture<'a, Result<Option<String>>>>,
    calls: Arc<AtomicUsize>,
}

impl<'a> Work<'a> {
    /// Adds `job` unless `slot` has its result. A job that failed before is tried again.
    fn add<T>(&mut self, slot: Slot<'a, T>, calls: usize, job: impl Future<Output = Result<T>> + 'a) -> Result<()>
    where
        T: Serialize + DeserializeOwned + 'a,
    {
        if slot.value()?.is_none() {
            self.calls.fetch_add(calls, Ordering::Relaxed);
            self.jobs.push(Box::pin(async move {
                let outcome = match job.await {
                    Err(error) if error.kind != Kind::Call => return Err(error),
                    outcome => outcome.map_err(|error| error.message),
                };
                slot.put(&outcome)?;
                Ok(outcome.err().map(|why| format!("{}: {why}", slot.subject())))
            }));
        }
        Ok(())
    }

    fn on_retry(&self) -> impl Fn() + use<> {
        let calls = Arc::clone(&self.calls);
        move || _ = calls.fetch_add(1, Ordering::Relaxed)
    }

    /// Returns the first failure, if any job failed.
    fn finish(self, label: &str, in_flight: usize, progress: Progress) -> Result<Option<String>> {
        let _shown = progress(label, self.calls);
        let outcomes = stream::iter(self.jobs).buffer_unordered(in_flight);
        futures::executor::block_on(
            outcomes.try_fold(None, async |first, failure| Ok(first.or(failure.map(|why| format!("{label}, {why}"))))),
        )
    }
}
