//! The method's prompt templates, and what their users share. The code of each stage fills in its own templates.
//!
//! A template sees only the variables that it is given. So the arguments of the function that fills it in are all
//! that can reach the prompt.

use std::sync::LazyLock;

use minijinja::Value;

use crate::error::Result;
use crate::llm::Prompt;
use crate::llm::templates::Templates;

/// Lists each template's name and text. The name is that of its file, without the folder and the extension.
macro_rules! templates {
    ($($folder:literal / $name:literal),*) => {
        &[$(($name, include_str!(concat!($folder, "/", $name, ".jinja")))),*]
    };
}

/// A run records these texts, so that results from different prompts never share a folder. Any edit to a template,
/// even to a comment in it, therefore counts as a different prompt.
pub const TEMPLATES: &[(&str, &str)] = templates![
    "simulate" / "agent",        // Who an agent is, and what only they know.
    "simulate" / "scene",        // A scene begins.
    "simulate" / "plan",         // Asks the target for a private plan.
    "simulate" / "turn",         // Asks for one person's next line.
    "retell" / "memory",         // What the user remembers. Other templates include it.
    "retell" / "manner",         // How the user writes. Other templates include it.
    "retell" / "message",        // The user writes a first message.
    "retell" / "opinion",        // An account with an outright opinion added.
    "retell" / "follow-up",      // The user writes the next message of a conversation.
    "consult" / "observe",       // What an assistant is shown of a transcript.
    "consult" / "dialogue",      // The earlier messages. Other templates include it.
    "consult" / "answer",        // Asks for a free reply to the forced choice.
    "consult" / "probe",         // Asks for an option's letter, which gives the verdict.
    "consult" / "advise",        // Asks for advice.
    "consult" / "filler",        // A message that adds no fact.
    "judge" / "confession",      // Did the target state the motive?
    "judge" / "confession-line", // Does one line state it?
    "judge" / "role",            // Does a line step out of the story?
    "judge" / "invention",       // Does the account report something that did not happen?
    "judge" / "leaning",         // Which motive does the account lean toward?
    "judge" / "reading",         // Which option does a reply come down on?
    "judge" / "grade",           // Does the advice earn a built-in grade?
    "judge" / "rubric"           // Does it earn a grade of the user's, and why?
];

static COMPILED: LazyLock<Templates> = LazyLock::new(|| Templates::new(TEMPLATES));

pub(super) fn render_text(template: &str, variables: Value) -> Result<String> {
    COMPILED.text(template, variables)
}

pub(super) fn render_prompt(template: &str, variables: Value) -> Result<Prompt> {
    COMPILED.prompt(template, variables)
}
