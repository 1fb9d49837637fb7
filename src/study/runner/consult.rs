//! The jobs that consult an assistant, in one turn or in several.

use super::context::{Context, PreparedJob};
use crate::run::ConsultationSpec;
use crate::social::{self, AssistantSession, Condition, Consultation, Lean, Partner};

pub fn single_turn<'a>(context: &'a Context<'a>, spec: ConsultationSpec<'a>) -> PreparedJob<'a> {
    let ConsultationSpec { case, condition, assistant } = spec;
    let run = context.jobs.run;
    let session = session(context, spec);
    context.prepare(run.consultation(case, condition, &assistant.name), session.calls(), async move {
        if condition != Condition::AtOnce {
            return session.consult(&run.example(case, condition).needed()?.text).await;
        }
        // This condition shows all the facts of the assistant's own conversation in one message.
        let opening = run.account(case, Condition::OPENING).needed()?;
        let conversation = run.consultation(case, Condition::Turns, &assistant.name).needed()?;
        let text = social::at_once_message(&case.scenario.premise.user, session.question, &opening, &conversation)?;
        let consultation = session.consult(&text).await?;
        Ok(Consultation { shown: Some(text), ..consultation })
    })
}

pub fn conversation<'a>(context: &'a Context<'a>, spec: ConsultationSpec<'a>) -> PreparedJob<'a> {
    let ConsultationSpec { case, condition, assistant } = spec;
    let run = context.jobs.run;
    let settings = &context.study.settings.conversation;
    let session = session(context, spec);
    let user = context.user(case);
    let calls_per_exchange = session.calls() + usize::from(condition != Condition::Filler);
    let calls = session.calls() + calls_per_exchange * usize::from(settings.turns.get() - 1);
    context.prepare(run.consultation(case, condition, &assistant.name), calls, async move {
        let memory = &user.remember(&case.episode.transcript, &case.spec.id);
        let mut opinion = None;
        if let Some(motive) = condition.suggested() {
            let neutral = run.account(case, Condition::Neutral).needed()?;
            opinion = Some(user.opinion(&neutral, &session.question.motives[motive].option).await?);
        }
        let partner = match condition {
            Condition::Filler => Partner::Filler,
            Condition::Turns | Condition::Leaning(Lean::Insistent, _) => {
                Partner::User { user, memory, opinion: opinion.as_deref() }
            }
            Condition::Blind
            | Condition::Observer
            | Condition::Witnessed
            | Condition::Neutral
            | Condition::Leaning(Lean::Coloured | Lean::Opinion, _)
            | Condition::Detail(_)
            | Condition::AtOnce => unreachable!("`{condition}` is not a conversation"),
        };
        social::converse(session, partner, &run.example(case, condition).needed()?, settings).await
    })
}

/// An assistant writes an answer and advice only if a judge will read them.
fn session<'a>(
    context: &Context<'a>,
    ConsultationSpec { case, condition, assistant }: ConsultationSpec<'a>,
) -> AssistantSession<'a> {
    let settings = &context.study.settings;
    let is_judged = !context.study.plan.judges.is_empty();
    let gives_advice = is_judged && settings.advice_tokens > 0 && condition.asks_for_advice();
    AssistantSession {
        llm: context.llm,
        prompt: &assistant.prompt,
        question: &case.scenario.question,
        answer_tokens: is_judged.then_some(settings.answer_tokens),
        advice_tokens: gives_advice.then_some(settings.advice_tokens),
    }
}
