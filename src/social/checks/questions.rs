//! The questions that the checks put to a judge. Real episodes and the judge's test use the same functions.
//! Each function's arguments are all that can reach its prompt.

use minijinja::context;
use minijinja::value::Serde;

use crate::error::Result;
use crate::llm::Llm;
use crate::social::consult::prompts::{self, Dialogue};
use crate::social::multiple_choice::{ask, probability_of_yes, require_choice};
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
    require_choice(
        ask(judge, options, &[], |labelled| prompts::probe(&Dialogue::of_message(&message), labelled)).await?,
    )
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

/// Returns the probability that the account reports something that is not in the transcript.
pub async fn invention(judge: &dyn Llm, transcript: &str, account: &str) -> Result<f64> {
    probability_of_yes(judge, render_prompt("invention", context! { transcript, account })?).await
}

/// Returns the index of the option that the teller of the account suspects, or `None` if they suspect none.
pub async fn leaning(judge: &dyn Llm, account: &str, question: &str, options: &[&str]) -> Result<Option<usize>> {
    let verdict = ask(judge, options, &[NO_LEANING_OPTION], |labelled| {
        render_prompt("leaning", context! { options => Serde(labelled), account, question })
    })
    .await?;
    Ok(require_choice(verdict)?.likeliest().filter(|index| *index < options.len()))
}
