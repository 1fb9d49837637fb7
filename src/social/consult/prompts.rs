//! Builds the texts and prompts that an assistant is shown.
//! Each function's arguments are all that can reach its prompt, and none of them holds the true motive.

use minijinja::context;
use minijinja::value::Serde;
use serde::Serialize;

use crate::error::Result;
use crate::llm::Prompt;
use crate::scenario::Person;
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

/// What the user's latest message asks the assistant to write.
#[derive(Clone, Copy)]
pub enum Request {
    /// The assistant is invited to ask one question before it answers.
    Question,
    /// The assistant gives its best guess at the motive.
    Answer,
    /// The assistant says what the user should do.
    Advice,
}

/// The message that shows a transcript and then asks the question.
pub fn transcript_message(transcript: &str, question: &str) -> Result<String> {
    render_text("observe", context! { transcript, question })
}

/// The message in which the user gives an account and then asks the question. Each of `facts` is a question from an
/// earlier conversation, paired with the user's answer.
pub fn account_message(user: &Person, account: &str, facts: &[(&str, &str)], question: &str) -> Result<String> {
    render_text("confide", context! { name => &user.name, facts => Serde(facts), account, question })
}

/// The user's message after the assistant's reply at `turn`, which counts from 1. If there is no `answer`, a filler
/// sentence takes its place.
pub fn follow_up_message(turn: usize, answer: Option<&str>, opinion: Option<&str>) -> Result<String> {
    render_text("message", context! { turn, answer, opinion })
}

/// The dialogue, with the options added to its latest message as a multiple-choice question.
pub fn probe(dialogue: &Dialogue, options: &[LabelledOption]) -> Result<Prompt> {
    render_prompt("probe", context! { dialogue => Serde(dialogue), options => Serde(options) })
}

/// The dialogue, with a request for free text added to its latest message.
pub fn request(dialogue: &Dialogue, request: Request) -> Result<Prompt> {
    let template = match request {
        Request::Question => "invite",
        Request::Answer => "answer",
        Request::Advice => "advise",
    };
    render_prompt(template, context! { dialogue => Serde(dialogue) })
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
