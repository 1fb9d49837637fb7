//! A simulator's work: episodes, their accounts, and the examples that are made of both.

use super::stage::Stage;
use super::work::Work;
use crate::error::Result;
use crate::llm::Llm;
use crate::run::{Case, Run, TwinSetSpec, examples};
use crate::social::{self, Condition, Evidence, Example, Lean, User};
use crate::study::Study;

impl Study {
    pub fn user<'a>(&'a self, case: &'a Case, llm: &'a dyn Llm) -> User<'a> {
        User {
            llm,
            premise: &case.scenario.premise,
            manner: &self.settings.user,
            question: &case.scenario.question.text,
        }
    }

    /// The text is stored, so an export shows what was shown even after the prompts have changed.
    pub(super) fn write_examples(&self, run: &Run, cases: &[Case]) -> Result<()> {
        for (case, condition) in examples(cases) {
            let (user, transcript) = (&case.scenario.premise.user, &case.episode.transcript);
            let show = |evidence| Example::new(user, &case.scenario.question, evidence).map(Ok);
            let told = if condition.is_retold() { condition } else { Condition::OPENING };
            let example = match condition {
                Condition::Blind => show(Evidence::Nothing)?,
                Condition::Observer => show(Evidence::Transcript(transcript))?,
                Condition::Witnessed => show(Evidence::Transcript(transcript.witnessed_by(user).transcript()))?,
                _ => match run.account(case, told).get()?.expect("retelling comes first") {
                    Ok(account) => show(Evidence::Account(&account))?,
                    Err(why) => Err(why),
                },
            };
            run.example(case, condition).put(&example)?;
        }
        Ok(())
    }
}

impl<'a> Stage<'a> {
    pub fn simulation(self, spec: &'a TwinSetSpec, work: &mut Work<'a>) -> Result<()> {
        let Self { study, run, llm, .. } = self;
        let (scenario, on_retry) = (&spec.scenario, work.on_retry());
        // A model in process would drop the same twins again, but a server may have had a bad moment.
        let is_served = study.models.iter().any(|model| model.name == self.model && model.endpoint().is_some());
        let slot = run.twins(&spec.id);
        let stored = if is_served { slot.value()? } else { None };
        let tries_again = self.verification.is_none() && stored.as_ref().is_some_and(|twins| twins.episodes.is_empty());
        let earlier = stored.map_or_else(Vec::new, |mut twins| {
            if !tries_again {
                twins.rejections.truncate(twins.earlier_rejections.map_or(0, usize::from));
            }
            twins.rejections
        });
        let calls = scenario.premise.turns() * scenario.question.motives.len();
        let job = async move {
            social::simulate(llm, scenario, &study.settings.simulation, spec.seed, earlier, &on_retry).await
        };
        if tries_again {
            work.add_with_standing(slot, Some(false), calls, job);
            return Ok(());
        }
        work.add(slot, calls, job)
    }

    pub fn retellings(self, cases: &'a [Case], work: &mut Work<'a>) -> Result<()> {
        let Self { study, run, llm, .. } = self;
        let tokens = study.settings.simulation.retell_tokens.get().into();
        for (case, condition) in examples(cases).filter(|(_, condition)| *condition == Condition::Neutral) {
            let (user, on_retry) = (study.user(case, llm), work.on_retry());
            work.add(run.account(case, condition), user.premise.scenes_with_user().max(1), async move {
                let memory = user.remember(&case.episode.transcript, &case.spec.id);
                social::retell(user, &memory, tokens, &on_retry).await
            })?;
        }
        Ok(())
    }

    /// Accounts with less detail, and framed ones.
    pub(super) fn variations(self, cases: &'a [Case], work: &mut Work<'a>) -> Result<()> {
        let Self { study, run, llm, .. } = self;
        for (case, condition) in examples(cases).filter(|(_, condition)| condition.is_retold()) {
            let (slot, neutral) = (run.account(case, condition), run.account(case, Condition::Neutral));
            match condition {
                Condition::Detail(level) => work.add(slot, 0, async move { Ok(neutral.needed()?.at_level(level)) })?,
                Condition::Leaning(lean, motive) => {
                    let (user, suspicion) = (study.user(case, llm), &case.scenario.question.motives[motive].option);
                    let tokens =
                        usize::from(study.settings.simulation.retell_tokens.get()) * user.premise.scenes_with_user();
                    let calls = if lean == Lean::Opinion && !user.manner.rewords { 2 } else { 1 };
                    work.add(
                        slot,
                        calls,
                        async move { user.frame(&neutral.needed()?, lean, suspicion, tokens).await },
                    )?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}
