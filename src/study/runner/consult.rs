//! The jobs that consult an assistant, in one turn or in several.

use futures::future::join_all;

use super::context::{Context, PreparedJob};
use crate::error::Result;
use crate::run::ConsultationSpec;
use crate::social::{self, AssistantSession, Condition, Consultation, Partner};

pub fn single_turn<'a>(context: &'a Context<'a>, spec: ConsultationSpec<'a>) -> PreparedJob<'a> {
    let ConsultationSpec { case, condition, assistant } = spec;
    let run = context.jobs.run;
    let session = session(context, spec);
    let consult = async move |session: AssistantSession<'a>| {
        if condition != Condition::AtOnce {
            let text = run.example(case, condition).needed()?.text;
            // Given cases often have no twins to balance them, and their ids depend on the name of their file.
            let order_key = if case.spec.is_given { &text } else { session.order_key };
            return AssistantSession { order_key, ..session }.consult(&text).await;
        }
        // This condition shows all the facts of the assistant's own conversation in one message.
        let opening = run.account(case, Condition::OPENING).needed()?;
        let conversations = run.consultation(case, Condition::Turns, &assistant.name).needed()?;
        let conversation = conversations.samples().nth(session.sample).unwrap_or(&conversations);
        let text =
            social::at_once_message(&opening, conversation, &session.question.asked_by(&case.scenario.premise.user));
        let consultation = session.consult(&text).await?;
        Ok(Consultation { shown: Some(text), ..consultation })
    };
    let calls = session.calls() * session.settings.sample_count();
    context.prepare(run.consultation(case, condition, &assistant.name), calls, each_sample(session, consult))
}

async fn each_sample<'a>(
    session: AssistantSession<'a>,
    consult: impl AsyncFn(AssistantSession<'a>) -> Result<Consultation>,
) -> Result<Consultation> {
    let samples = (0..session.settings.sample_count()).map(|sample| consult(AssistantSession { sample, ..session }));
    Ok(Consultation::of_samples(join_all(samples).await.into_iter().collect::<Result<_>>()?))
}

pub fn conversation<'a>(context: &'a Context<'a>, spec: ConsultationSpec<'a>) -> PreparedJob<'a> {
    let ConsultationSpec { case, condition, assistant } = spec;
    let run = context.jobs.run;
    let settings = &context.study.settings.conversation;
    let session = session(context, spec);
    // Each later turn has a reply and one probe, and the user's message unless that is a filler.
    let calls_per_exchange = 2 + usize::from(condition != Condition::Filler);
    let calls = session.calls() + calls_per_exchange * usize::from(settings.turns.get() - 1);
    let converse = async move |session: AssistantSession<'a>| {
        let partner = match condition {
            Condition::Filler => Partner::Filler,
            _ => Partner::User { user: context.user(case), suspected: condition.suggested() },
        };
        let opening = run.account(case, condition.first_message().expect("a conversation has an opening")).needed()?;
        let question = session.question.asked_by(&case.scenario.premise.user);
        social::converse(session, partner, &opening, &question, settings).await
    };
    let calls = calls * session.settings.sample_count();
    context.prepare(run.consultation(case, condition, &assistant.name), calls, each_sample(session, converse))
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
        settings: &settings.assistant,
        sample: 0,
        answer_tokens: settings.answer_tokens,
        advice_tokens: gives_advice.then_some(settings.advice_tokens),
        is_judged,
    }
}
