//! Runs a study, stage by stage: the simulators play and retell, the assistants are consulted, and
//! the judges read it all.

use std::cell::RefCell;
use std::path::Path;

use super::Study;
use super::loader::Loader;
use super::plan::Counts;
use super::preflight::Readiness;
use super::roles::unique;
use super::run::{Case, Run, TwinSet, examples};
use super::work::{Progress, Work};
use crate::error::Result;
use crate::runtime::Models;

/// Conversations that advance together when each turn costs a load.
const PER_LOAD: usize = 16_384;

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
        let (run, loader, plan) = (&Run::start(folder, self, readiness)?, Loader::new(models), &self.plan);
        let failures = RefCell::new(Vec::new());
        let finish = |what: &str, model: &str, work: Work, in_flight, on_wait: &dyn Fn()| -> Result<()> {
            let failure = work.finish(&format!("{what} ({model})"), in_flight, progress, on_wait)?;
            failures.borrow_mut().extend(failure);
            Ok(())
        };
        let stage = |what: &str, model: &str, work: Work| finish(what, model, work, in_flight, &|| ());

        self.store_imported(run)?;
        // The first simulator goes last, as conversations need it next.
        for (index, name) in plan.simulators.iter().enumerate().rev() {
            let llm = loader.only(self.model(name))?;
            let own_sets = || -> Result<Vec<_>> {
                Ok(run.twin_sets(plan)?.into_iter().filter(|set| set.staging.is_second == (index > 0)).collect())
            };
            stage("simulate", name, self.simulations(run, &own_sets()?, &*llm)?)?;
            let sets = own_sets()?;
            let cases: Vec<_> = sets.iter().flat_map(TwinSet::cases).collect();
            stage("retell", name, self.retellings(run, &cases, &*llm)?)?;
            stage("frame", name, self.variations(run, &cases, &*llm)?)?;
            self.write_examples(run, &cases)?;
        }

        let sets = run.twin_sets(plan)?;
        let cases: Vec<_> = sets.iter().flat_map(TwinSet::cases).collect();
        let converses = cases.iter().flat_map(Case::conditions).any(|condition| condition.is_conversation());
        let mut assistants = unique(plan.assistants.iter().map(|assistant| &assistant.model));
        assistants.sort_by_key(|name| (plan.simulators.first() != Some(name), plan.judges.first() == Some(name)));
        for name in assistants {
            if let Some(simulator) = plan.simulators.first().filter(|_| converses) {
                let pair = loader.pair([self.model(name), self.model(simulator)])?;
                let [assistant, user] = pair.sides();
                let work = self.conversations(run, &cases, name, &assistant, &user)?;
                let together = if pair.swaps() { PER_LOAD } else { in_flight };
                finish("converse", name, work, together, &|| pair.change_if_idle())?;
                let work = self.consultations(run, &cases, name, &assistant)?;
                finish("consult", name, work, in_flight, &|| pair.change_if_idle())?;
            } else {
                stage("consult", name, self.consultations(run, &cases, name, &*loader.only(self.model(name))?)?)?;
            }
        }

        for name in &plan.judges {
            let llm = loader.only(self.model(name))?;
            stage("check", name, self.checks(run, &cases, name, &*llm)?)?;
            stage("judge", name, self.rulings(run, &cases, name, &*llm)?)?;
        }
        Ok(Summary { counts: self.count(run, &cases)?, first_failure: failures.into_inner().into_iter().next() })
    }

    fn count(&self, run: &Run, cases: &[Case]) -> Result<Counts> {
        let mut counts = Counts { episodes: cases.len(), ..Counts::default() };
        for (case, condition) in examples(cases) {
            counts.accounts += usize::from(run.account(case, condition).value()?.is_some());
            counts.examples += usize::from(run.example(case, condition).value()?.is_some());
            for assistant in &self.plan.assistants {
                counts.verdicts += usize::from(run.consultation(case, condition, &assistant.name).value()?.is_some());
            }
        }
        Ok(counts)
    }
}
