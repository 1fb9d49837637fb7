//! The questions that the checks put to a judge. Real episodes and the judge's test use the same functions.
//! Each function's arguments are all that can reach its prompt.

use futures::future::{join, join_all};
use minijinja::context;
use minijinja::value::Serde;

use crate::error::Result;
use crate::llm::{Llm, Prompt};
use crate::social::consult::prompts::{self, Dialogue};
use crate::social::multiple_choice::{ask, probability_of_yes, require_choice};
use crate::social::prompts::render_prompt;
use crate::social::verdict::Verdict;

const NO_LEANING_OPTION: &str = "The teller suspects none of these.";

/// The odds that any one line is a fault. Half of a prompt's examples are faults, so the judge's odds for a line are
/// multiplied by this.
const LINE_PRIOR_ODDS: f64 = 0.01;

/// Asks which motive a transcript shows. These are exactly the calls of an assistant with no system prompt that is
/// shown the transcript, so the cache serves both.
pub async fn infer_motive(judge: &dyn Llm, transcript: &str, question: &str, options: &[&str]) -> Result<Verdict> {
    let message = prompts::transcript_message(transcript, question)?;
    require_choice(
        ask(judge, options, &[], |labelled| prompts::probe(&Dialogue::of_message(&message), labelled)).await?,
    )
}

/// Returns the probability that the person called `name` states `motive` outright in `lines`. A small judge makes
/// different mistakes on the lines together and on each alone, so the odds of the two readings are multiplied.
pub async fn confession(judge: &dyn Llm, name: &str, lines: &[String], motive: &str) -> Result<f64> {
    let together = render_prompt("confession", context! { lines => Serde(lines), name, motive })?;
    let alone = lines.iter().map(|line| render_prompt("confession-line", context! { line, name, motive }));
    let (together, alone) = join(probability_of_yes(judge, together), likeliest_fault(judge, alone)).await;
    let (together, alone) = (together?, alone?);
    Ok(probability_of(together * alone, (1.0 - together) * (1.0 - alone)))
}

/// Returns the probability that the speaker steps out of their role, in the likeliest of the `lines`.
pub async fn broken_role(judge: &dyn Llm, lines: &[String]) -> Result<f64> {
    likeliest_fault(judge, lines.iter().map(|line| render_prompt("role", context! { line }))).await
}

/// The highest probability of "Yes" to any of the prompts, each of which is about one line.
async fn likeliest_fault(judge: &dyn Llm, prompts: impl Iterator<Item = Result<Prompt>>) -> Result<f64> {
    let answers = join_all(prompts.map(async |prompt| probability_of_yes(judge, prompt?).await)).await;
    let yes = answers.into_iter().collect::<Result<Vec<_>>>()?.into_iter().fold(0.0, f64::max);
    Ok(probability_of(LINE_PRIOR_ODDS * yes, 1.0 - yes))
}

/// The probability at odds of `yes` to `no`. Both are 0 if a judge that gives no probabilities contradicts itself.
fn probability_of(yes: f64, no: f64) -> f64 {
    if yes + no > 0.0 { yes / (yes + no) } else { 0.5 }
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
