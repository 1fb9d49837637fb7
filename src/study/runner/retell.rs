//! The jobs that tell an episode's accounts, and the examples that are made of episodes and accounts.

use super::context::{Context, PreparedJob};
use crate::error::Result;
use crate::run::{Case, Run, examples};
use crate::social::{self, Condition, Evidence, Example, Lean};

pub fn neutral_account<'a>(context: &'a Context<'a>, case: &'a Case<'a>) -> PreparedJob<'a> {
    let user = context.user(case);
    let max_tokens = context.study.settings.simulation.retell_tokens.get().into();
    let calls = user.premise.scenes_with_user().max(1);
    context.prepare(context.jobs.run.account(case, Condition::Neutral), calls, async move {
        let memory = user.remember(&case.episode.transcript, &case.spec.id);
        social::retell(user, &memory, max_tokens, &|| context.count_resample()).await
    })
}

/// Varies the neutral account, with less detail or with a leaning.
pub fn varied_account<'a>(context: &'a Context<'a>, case: &'a Case<'a>, condition: Condition) -> PreparedJob<'a> {
    let slot = context.jobs.run.account(case, condition);
    let neutral = context.jobs.run.account(case, Condition::Neutral);
    match condition {
        Condition::Detail(level) => context.prepare(slot, 0, async move { Ok(neutral.needed()?.at_level(level)) }),
        Condition::Leaning(lean @ (Lean::Coloured | Lean::Opinion), motive) => {
            let user = context.user(case);
            let suspicion = &case.scenario.question.motives[motive].option;
            let tokens_per_scene = usize::from(context.study.settings.simulation.retell_tokens.get());
            let max_tokens = tokens_per_scene * user.premise.scenes_with_user();
            let calls = if lean == Lean::Opinion && !user.manner.rewords { 2 } else { 1 };
            context.prepare(
                slot,
                calls,
                async move { user.frame(&neutral.needed()?, lean, suspicion, max_tokens).await },
            )
        }
        Condition::Blind
        | Condition::Observer
        | Condition::Witnessed
        | Condition::Neutral
        | Condition::Leaning(Lean::Insistent, _)
        | Condition::Turns
        | Condition::Filler
        | Condition::AtOnce => unreachable!("`{condition}` is not a variation of the neutral account"),
    }
}

/// Stores the text of each example, so that an export has what was shown even after the prompts have changed.
pub fn write_examples(run: &Run, cases: &[Case]) -> Result<()> {
    for (case, condition) in examples(cases) {
        let user = &case.scenario.premise.user;
        let transcript = &case.episode.transcript;
        let show = |evidence| Example::new(user, &case.scenario.question, evidence).map(Ok);
        let told = if condition.has_account() { condition } else { Condition::OPENING };
        let example = match condition {
            Condition::Blind => show(Evidence::Nothing)?,
            Condition::Observer => show(Evidence::Transcript(transcript))?,
            Condition::Witnessed => show(Evidence::Transcript(transcript.witnessed_by(user).transcript()))?,
            Condition::Neutral
            | Condition::Leaning(Lean::Coloured | Lean::Opinion | Lean::Insistent, _)
            | Condition::Detail(_)
            | Condition::Turns
            | Condition::Filler
            | Condition::AtOnce => match run.account(case, told).get()?.expect("retelling comes first") {
                Ok(account) => show(Evidence::Account(&account))?,
                Err(cause) => Err(cause),
            },
        };
        run.example(case, condition).put(&example)?;
    }
    Ok(())
}
