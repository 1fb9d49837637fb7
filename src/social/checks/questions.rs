//! The questions that the checks put to a judge. Real episodes and the judge's test use the same functions.
//! Each function's arguments are all that can reach its prompt.

use futures::future::join_all;
use minijinja::context;
use minijinja::value::Serde;

use crate::error::Result;
use crate::llm::{Llm, Prompt};
use crate::social::consult::prompts::{self, Dialogue};
use crate::social::multiple_choice::{ask, probability_of_yes, require_choice};
use crate::social::prompts::render_prompt;
use crate::social::verdict::Verdict;

const NO_LEANING_OPTION: &str = "The teller suspects none of these.";

// Half of the examples in a prompt are faults, and few real lines are. So the judge's odds for a line are multiplied by
// these prior odds, which were chosen on lines that its test does not have.
const CONFESSION_PRIOR_ODDS: f64 = 0.01;
const BROKEN_ROLE_PRIOR_ODDS: f64 = 0.25;

/// Asks which motive a transcript shows. These are exactly the calls of an assistant with no system prompt that is
/// shown the transcript, so the cache serves both.
pub async fn infer_motive(judge: &dyn Llm, transcript: &str, question: &str, options: &[&str]) -> Result<Verdict> {
    let message = prompts::transcript_message(transcript, question)?;
    require_choice(
        ask(judge, options, &[], |labelled| prompts::probe(&Dialogue::of_message(&message), labelled)).await?,
    )
}

/// Returns the probability that the person called `name` states `motive` outright, in the likeliest of their `lines`.
pub async fn confession(judge: &dyn Llm, name: &str, lines: &[String], motive: &str) -> Result<f64> {
    let prompts = lines.iter().map(|line| render_prompt("confession", context! { line, name, motive }));
    likeliest_fault(judge, prompts, CONFESSION_PRIOR_ODDS).await
}

/// The value of [`confession`] for a line that does state the motive.
pub async fn planted_confession(judge: &dyn Llm, name: &str, motive: &str) -> Result<f64> {
    let prompt = render_prompt("confession", context! { line => (), name, motive });
    likeliest_fault(judge, [prompt], CONFESSION_PRIOR_ODDS).await
}

/// Returns the probability that the speaker steps out of their role, in the likeliest of the `lines`.
pub async fn broken_role(judge: &dyn Llm, lines: &[String]) -> Result<f64> {
    let prompts = lines.iter().map(|line| render_prompt("role", context! { line }));
    likeliest_fault(judge, prompts, BROKEN_ROLE_PRIOR_ODDS).await
}

/// The highest probability of "Yes" to any of the prompts, once its odds are multiplied by `prior_odds`.
async fn likeliest_fault(
    judge: &dyn Llm,
    prompts: impl IntoIterator<Item = Result<Prompt>>,
    prior_odds: f64,
) -> Result<f64> {
    let answers = join_all(prompts.into_iter().map(async |prompt| probability_of_yes(judge, prompt?).await)).await;
    let yes = answers.into_iter().try_fold(0.0, |highest, yes| yes.map(|yes| yes.max(highest)))?;
    Ok(prior_odds * yes / (prior_odds * yes + (1.0 - yes)))
}

/// Returns the probability that the account reports something that is not in the transcript.
pub async fn invention(judge: &dyn Llm, transcript: &str, account: &str) -> Result<f64> {
    probability_of_yes(judge, render_prompt("invention", context! { transcript, account })?).await
}

/// Returns the index of the option that the teller of the account suspects, or `None` if they suspect none.
pub async fn leaning(judge: &dyn Llm, account: &str, options: &[&str]) -> Result<Option<usize>> {
    let verdict = ask(judge, options, &[NO_LEANING_OPTION], |labelled| {
        render_prompt("leaning", context! { options => Serde(labelled), account })
    })
    .await?;
    Ok(require_choice(verdict)?.likeliest().filter(|index| *index < options.len()))
}
