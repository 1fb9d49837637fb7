//! The jobs that tell an episode's accounts, and the examples that are made of episodes and accounts.

use super::context::{Context, PreparedJob};
use crate::error::Result;
use crate::run::{Case, Run, examples};
use crate::social::{Condition, Evidence, Example};

pub fn account<'a>(context: &'a Context<'a>, case: &'a Case<'a>, condition: Condition) -> PreparedJob<'a> {
    let spec = condition.account().expect("only a condition with an account is retold");
    let max_tokens = context.study.settings.simulation.retell_tokens.get().into();
    context.prepare(context.jobs.run.account(case, condition), 1, async move {
        context.user(case).write_account(spec, max_tokens, &|| context.count_resample()).await
    })
}

pub fn opinion<'a>(context: &'a Context<'a>, case: &'a Case<'a>, condition: Condition) -> PreparedJob<'a> {
    let run = context.jobs.run;
    let option = &case.scenario.question.motives[condition.suggested().expect("an opinion is for a motive")].option;
    context.prepare(run.account(case, condition), 0, async move {
        run.account(case, Condition::NEUTRAL).needed()?.with_opinion(option)
    })
}

/// Stores the text of each example, so that an export has what was shown even after the prompts have changed.
pub fn write_examples(run: &Run, cases: &[Case]) -> Result<()> {
    for (case, condition) in examples(cases) {
        let user = &case.scenario.premise.user;
        let transcript = &case.episode.transcript;
        let show = |evidence| Example::new(user, &case.scenario.question, evidence).map(Ok);
        let example = match (condition, condition.first_message()) {
            (_, Some(told)) => match run.account(case, told).get()?.expect("retelling comes first") {
                Ok(account) => show(Evidence::Account(&account))?,
                Err(cause) => Err(cause),
            },
            (Condition::Observer, None) => show(Evidence::Transcript(transcript))?,
            (Condition::Witnessed, None) => show(Evidence::Transcript(transcript.witnessed_by(user).transcript()))?,
            (_, None) => show(Evidence::Nothing)?,
        };
        run.example(case, condition).put(&example)?;
    }
    Ok(())
}
