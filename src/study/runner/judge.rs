//! A judge's work: its own trial, the checks of episodes and accounts, and rulings on answers.

use super::stage::Stage;
use super::work::Work;
use crate::error::Result;
use crate::run::{Case, examples};
use crate::social::{self, Check, Condition, Grade, Task, Trial};
use crate::study::Study;

impl Study {
    /// The tasks that this study gives its judges.
    pub fn tasks(&self) -> Vec<Task> {
        let is_simulated = !self.plan.is_imported;
        let has = |wanted: fn(&Condition) -> bool| self.coverage.conditions.iter().any(wanted);
        let is_given = |task: &Task| match task {
            Task::Shows | Task::Confession | Task::Role => self.coverage.has_simulations,
            Task::Answer => true,
            Task::Invention => is_simulated && has(|c| c.is_retold()),
            Task::Framing => is_simulated && has(|c| c.is_retold() && c.suggested().is_some()),
            Task::Advice => self.settings.advice_tokens > 0 && has(|c| c.is_advised()),
        };
        Task::ALL.into_iter().filter(is_given).collect()
    }
}

impl<'a> Stage<'a> {
    pub fn checks(self, cases: &'a [Case], work: &mut Work<'a>) -> Result<()> {
        let Self { run, llm, model: judge, .. } = self;
        for case in cases.iter().filter(|case| case.episode.transcript.is_played()) {
            let (scenario, episode) = (case.scenario, case.episode);
            work.add(run.check(case, judge), Check::calls(&scenario.question), social::check(llm, scenario, episode))?;
            // A level of detail is part of the neutral account, and so is checked with it.
            for condition in case.conditions().filter(|condition| !matches!(condition, Condition::Detail(_))) {
                let Some(account) = run.account(case, condition).value()? else { continue };
                let calls = 1 + condition.suggested().map_or(0, |_| scenario.question.motives.len());
                work.add(run.account_check(case, condition, judge), calls, async move {
                    let witnessed = episode.transcript.witnessed_by(&scenario.premise.user);
                    social::check_account(llm, scenario, &witnessed, &account, condition.suggested()).await
                })?;
            }
        }
        Ok(())
    }

    pub fn trials(self, work: &mut Work<'a>) -> Result<()> {
        let Self { study, run, llm, model: judge, .. } = self;
        study
            .tasks()
            .into_iter()
            .try_for_each(|task| work.add(run.trial(task, judge), Trial::calls(task)?, social::trial(llm, task)))
    }

    pub fn rulings(self, cases: &'a [Case], work: &mut Work<'a>) -> Result<()> {
        let Self { study, run, llm, model: judge, .. } = self;
        for (case, condition) in examples(cases) {
            for assistant in &study.plan.assistants {
                let slot = run.consultation(case, condition, &assistant.name);
                let Some(consultation) = slot.value()? else { continue };
                let question = &case.scenario.question;
                let calls = question.motives.len() + consultation.advice.map_or(0, |_| Grade::ALL.len());
                work.add(run.ruling(case, condition, &assistant.name, judge), calls, async move {
                    social::rule(llm, question, &slot.needed()?).await
                })?;
            }
        }
        Ok(())
    }
}
