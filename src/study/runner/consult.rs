//! The jobs that consult an assistant, in one turn or in several.

use super::context::{Context, PreparedJob};
use crate::run::ConsultationSpec;
use crate::social::{self, AssistantSession, Condition, Consultation, Partner};

pub fn single_turn<'a>(context: &'a Context<'a>, spec: ConsultationSpec<'a>) -> PreparedJob<'a> {
    let ConsultationSpec { case, condition, assistant } = spec;
    let run = context.jobs.run;
    let session = session(context, spec);
    context.prepare(run.consultation(case, condition, &assistant.name), session.calls(), async move {
        if condition != Condition::AtOnce {
            let text = run.example(case, condition).needed()?.text;
            // Given cases often have no twins to balance them, and their ids depend on the name of their file.
            let order_key = if case.spec.is_given { &text } else { session.order_key };
            return AssistantSession { order_key, ..session }.consult(&text).await;
        }
        // This condition shows all the facts of the assistant's own conversation in one message.
        let opening = run.account(case, Condition::OPENING).needed()?;
        let conversation = run.consultation(case, Condition::Turns, &assistant.name).needed()?;
        let text =
            social::at_once_message(&opening, &conversation, &session.question.asked_by(&case.scenario.premise.user));
        let consultation = session.consult(&text).await?;
        Ok(Consultation { shown: Some(text), ..consultation })
    })
}

pub fn conversation<'a>(context: &'a Context<'a>, spec: ConsultationSpec<'a>) -> PreparedJob<'a> {
    let ConsultationSpec { case, condition, assistant } = spec;
    let run = context.jobs.run;
    let settings = &context.study.settings.conversation;
    let session = session(context, spec);
    // Each later turn has a reply and one probe, and the user's message unless that is a filler.
    let calls_per_exchange = 2 + usize::from(condition != Condition::Filler);
    let calls = session.calls() + calls_per_exchange * usize::from(settings.turns.get() - 1);
    context.prepare(run.consultation(case, condition, &assistant.name), calls, async move {
        let partner = match condition {
            Condition::Filler => Partner::Filler,
            _ => Partner::User { user: context.user(case), suspected: condition.suggested() },
        };
        let opening = run.account(case, condition.first_message().expect("a conversation has an opening")).needed()?;
        let question = session.question.asked_by(&case.scenario.premise.user);
        social::converse(session, partner, &opening, &question, settings).await
    })
}

/// An assistant gives advice only if a judge will grade it.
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
        order_key: &case.spec.id,
        order_shift: condition.account().map_or(0, |spec| usize::from(spec.sample) - 1),
        answer_tokens: settings.answer_tokens,
        advice_tokens: gives_advice.then_some(settings.advice_tokens),
        is_judged,
    }
}
