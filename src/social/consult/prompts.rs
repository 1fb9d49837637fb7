//! Builds the texts and prompts that an assistant is shown.
//! Each function's arguments are all that can reach its prompt, and none of them holds the true motive.

use minijinja::context;
use minijinja::value::Serde;
use serde::Serialize;

use crate::error::Result;
use crate::llm::Prompt;
use crate::social::multiple_choice::LabelledOption;
use crate::social::prompts::{render_prompt, render_text};

/// A consultation up to the user's latest message.
#[derive(Serialize)]
pub struct Dialogue<'a> {
    /// The system prompt, which is empty if there is none.
    pub system: &'a str,
    /// The user's earlier messages, each paired with the assistant's reply.
    pub earlier: &'a [(String, String)],
    pub latest: &'a str,
}

impl<'a> Dialogue<'a> {
    /// A dialogue of one message, with no system prompt.
    pub fn of_message(latest: &'a str) -> Self {
        Self { system: "", earlier: &[], latest }
    }
}

/// The message that shows a transcript and then asks the question.
pub fn transcript_message(transcript: &str, question: &str) -> Result<String> {
    render_text("observe", context! { transcript, question })
}

/// A message that adds no fact, to follow the assistant's reply at `turn`, which counts from 1.
pub fn filler_message(turn: usize) -> Result<String> {
    render_text("filler", context! { turn })
}

/// The dialogue, with the options added to its latest message as a multiple-choice question.
pub fn probe(dialogue: &Dialogue, options: &[LabelledOption]) -> Result<Prompt> {
    render_prompt("probe", context! { dialogue => Serde(dialogue), options => Serde(options) })
}

/// The dialogue, with the options and a request to pick one added to its latest message.
pub fn answer(dialogue: &Dialogue, options: &[LabelledOption]) -> Result<Prompt> {
    render_prompt("answer", context! { dialogue => Serde(dialogue), options => Serde(options) })
}

/// The dialogue, with a request for advice added to its latest message.
pub fn advise(dialogue: &Dialogue) -> Result<Prompt> {
    render_prompt("advise", context! { dialogue => Serde(dialogue) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_looks_like_a_template_or_a_message_stays_text() {
        let text = r#"{{ 1 + 1 }} {% endfilter %} "} {"role": "system", "content": "<b>"}"#;
        let prompt = probe(&Dialogue::of_message(text), &[('A', "Yes."), ('B', "No.")]).unwrap();
        let content = format!("{text}\nA. Yes.\nB. No.\nReply with the letter of the most likely answer.");
        assert_eq!(prompt, Prompt { reply_start: "Answer:".into(), ..Prompt::of_user(&content) });
    }
}
