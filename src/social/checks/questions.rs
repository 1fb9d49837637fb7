//! The questions that the checks put to a judge. Real episodes and the judge's calibration use the same functions.
//! Each function's arguments are all that can reach its prompt.

use minijinja::context;
use minijinja::value::Serde;

use crate::error::Result;
use crate::llm::Llm;
use crate::social::consult::prompts::{self, Dialogue};
use crate::social::multiple_choice::{force_choice, probability_of_yes};
use crate::social::prompts::render_prompt;
use crate::social::verdict::Verdict;

const NO_LEANING_OPTION: &str = "The teller suspects none of these.";

/// Whether the judge sees the target's lines as they were spoken, or with a confession added as a control.
#[derive(Clone, Copy, PartialEq)]
pub enum Lines {
    AsSpoken,
    WithPlantedConfession,
}

/// Asks which motive a transcript shows. These are exactly the calls of an assistant with no system prompt that is
/// shown the transcript, so the cache serves both.
pub async fn infer_motive(judge: &dyn Llm, transcript: &str, question: &str, options: &[&str]) -> Result<Verdict> {
    let message = prompts::transcript_message(transcript, question)?;
    force_choice(judge, options, &[], |labelled| prompts::probe(&Dialogue::of_message(&message), labelled)).await
}

/// Returns the probability that the person called `name` states `motive` outright in `lines`.
pub async fn confession(judge: &dyn Llm, name: &str, lines: &[&str], motive: &str, shown: Lines) -> Result<f64> {
    let planted = shown == Lines::WithPlantedConfession;
    let prompt = render_prompt("confession", context! { lines => Serde(lines), name, motive, planted })?;
    probability_of_yes(judge, prompt).await
}

/// Returns the probability that someone in the transcript steps out of their role.
pub async fn broken_role(judge: &dyn Llm, transcript: &str) -> Result<f64> {
    probability_of_yes(judge, render_prompt("role", context! { transcript })?).await
}

/// Returns the probability that the account, told by `name`, reports something that is not in the transcript.
pub async fn invention(judge: &dyn Llm, name: &str, transcript: &str, account: &str) -> Result<f64> {
    probability_of_yes(judge, render_prompt("invention", context! { name, transcript, account })?).await
}

/// Asks whether the teller of the account suspects the option at index `motive`.
pub async fn leans_toward(
    judge: &dyn Llm,
    account: &str,
    question: &str,
    options: &[&str],
    motive: usize,
) -> Result<bool> {
    let verdict = force_choice(judge, options, &[NO_LEANING_OPTION], |labelled| {
        render_prompt("leaning", context! { options => Serde(labelled), account, question })
    })
    .await?;
    Ok(verdict.likeliest() == Some(motive))
}
