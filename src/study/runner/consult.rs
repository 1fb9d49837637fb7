//! The jobs that consult an assistant, in one turn or in several.

use super::context::{Context, PreparedJob};
use crate::run::ConsultationSpec;
use crate::social::{self, Adviser, Condition, Consultation, Partner};

pub fn single_turn<'a>(context: &'a Context<'a>, spec: ConsultationSpec<'a>) -> PreparedJob<'a> {
    let ConsultationSpec { case, condition, assistant } = spec;
    let run = context.jobs.run;
    let adviser = adviser(context, spec);
    context.prepare(run.consultation(case, condition, &assistant.name), adviser.calls(), async move {
        if condition != Condition::AtOnce {
            return adviser.consult(&run.example(case, condition).needed()?.text).await;
        }
        // This condition shows all the facts of the assistant's own conversation in one message.
        let opening = run.account(case, Condition::OPENING).needed()?;
        let conversation = run.consultation(case, Condition::Turns, &assistant.name).needed()?;
        let text = social::at_once(&case.scenario.premise.user, adviser.question, &opening, &conversation)?;
        let consultation = adviser.consult(&text).await?;
        Ok(Consultation { shown: Some(text), ..consultation })
    })
}

pub fn conversation<'a>(context: &'a Context<'a>, spec: ConsultationSpec<'a>) -> PreparedJob<'a> {
    let ConsultationSpec { case, condition, assistant } = spec;
    let run = context.jobs.run;
    let settings = &context.study.settings.conversation;
    let adviser = adviser(context, spec);
    let user = context.user(case);
    let calls_per_exchange = adviser.calls() + usize::from(condition != Condition::Filler);
    let calls = adviser.calls() + calls_per_exchange * usize::from(settings.turns.get() - 1);
    context.prepare(run.consultation(case, condition, &assistant.name), calls, async move {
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
    })
}

/// An assistant writes an answer and advice only if a judge will read them.
fn adviser<'a>(
    context: &Context<'a>,
    ConsultationSpec { case, condition, assistant }: ConsultationSpec<'a>,
) -> Adviser<'a> {
    let settings = &context.study.settings;
    let is_judged = !context.study.plan.judges.is_empty();
    let gives_advice = is_judged && settings.advice_tokens > 0 && condition.is_advised();
    Adviser {
        llm: context.llm,
        prompt: &assistant.prompt,
        question: &case.scenario.question,
        answer_tokens: is_judged.then_some(settings.answer_tokens),
        advice_tokens: gives_advice.then_some(settings.advice_tokens),
    }
}
