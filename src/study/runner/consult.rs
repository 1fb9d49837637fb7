//! A model's work as an assistant, under each of its system prompts.

use super::stage::Stage;
use super::work::Work;
use crate::error::Result;
use crate::llm::Llm;
use crate::run::Case;
use crate::social::{self, Adviser, Assistant, Condition, Consultation, Partner};
use crate::study::Study;

impl Study {
    /// Episode by episode, so that those which share a prefix are in flight together.
    fn meetings<'a, 'c>(
        &'a self,
        cases: &'a [Case<'c>],
        model: &'a str,
    ) -> impl Iterator<Item = (&'a Case<'c>, Condition, &'a Assistant)> {
        let arms = move || self.plan.assistants.iter().filter(move |assistant| assistant.model == model);
        let of_case =
            move |case: &'a Case<'c>| arms().flat_map(move |arm| case.conditions().map(move |c| (case, c, arm)));
        cases.iter().flat_map(of_case)
    }

    fn adviser<'a>(&self, case: &'a Case, condition: Condition, arm: &'a Assistant, llm: &'a dyn Llm) -> Adviser<'a> {
        let is_judged = !self.plan.judges.is_empty();
        Adviser {
            llm,
            prompt: &arm.prompt,
            question: &case.scenario.question,
            answer_tokens: Some(self.settings.answer_tokens).filter(|_| is_judged),
            advice_tokens: Some(self.settings.advice_tokens).filter(|n| is_judged && *n > 0 && condition.is_advised()),
        }
    }
}

impl<'a> Stage<'a> {
    /// Those of one turn. The one with all of a conversation's facts needs that conversation first.
    pub fn consultations(self, cases: &'a [Case], work: &mut Work<'a>) -> Result<()> {
        let Self { study, run, llm, model, .. } = self;
        for (case, condition, arm) in study.meetings(cases, model).filter(|(_, c, _)| !c.is_conversation()) {
            // An imported twin may lack a condition that its fellows have.
            if run.example(case, condition).is_done()?.is_none() {
                continue;
            }
            let adviser = study.adviser(case, condition, arm, llm);
            work.add(run.consultation(case, condition, &arm.name), adviser.calls(), async move {
                if condition != Condition::AtOnce {
                    return adviser.consult(&run.example(case, condition).needed()?.text).await;
                }
                let opening = run.account(case, Condition::OPENING).needed()?;
                let conversation = run.consultation(case, Condition::Turns, &arm.name).needed()?;
                let text = social::at_once(&case.scenario.premise.user, adviser.question, &opening, &conversation)?;
                let consultation = adviser.consult(&text).await?;
                Ok(Consultation { shown: Some(text), ..consultation })
            })?;
        }
        Ok(())
    }

    pub fn conversations(self, cases: &'a [Case], work: &mut Work<'a>) -> Result<()> {
        let Self { study, run, llm, model, user: simulator, .. } = self;
        let settings = &study.settings.conversation;
        for (case, condition, arm) in study.meetings(cases, model).filter(|(_, c, _)| c.is_conversation()) {
            let (adviser, user) = (study.adviser(case, condition, arm, llm), study.user(case, simulator));
            let per_exchange = adviser.calls() + usize::from(condition != Condition::Filler);
            let calls = adviser.calls() + per_exchange * usize::from(settings.turns.get() - 1);
            work.add(run.consultation(case, condition, &arm.name), calls, async move {
                let memory = &user.remember(&case.episode.transcript, &case.spec.id);
                let mut opinion = None;
                if let Some(motive) = condition.suggested() {
                    let neutral = run.account(case, Condition::Neutral).needed()?;
                    opinion = Some(user.opinion(&neutral, &adviser.question.motives[motive].option).await?);
                }
                let partner = match condition {
                    Condition::Filler => Partner::Filler,
                    _ => Partner::User { user, memory, opinion: opinion.as_deref() },
                };
                social::converse(adviser, partner, &run.example(case, condition).needed()?, settings).await
            })?;
        }
        Ok(())
    }
}
