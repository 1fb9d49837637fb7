//! The method's prompt templates, and what their users share. The code of each stage fills in its own templates.
//!
//! A template sees only the variables that it is given. So the arguments of the function that fills it in are all
//! that can reach the prompt.

use std::sync::LazyLock;

use minijinja::Value;

use crate::error::Result;
use crate::llm::Prompt;
use crate::llm::templates::Templates;
use crate::scenario::Premise;
use crate::scenario::wording::words;

/// Lists each template's name and text. The name is that of its file, without the folder and the extension.
macro_rules! templates {
    ($($folder:literal / $name:literal),*) => {
        &[$(($name, include_str!(concat!($folder, "/", $name, ".jinja")))),*]
    };
}

/// A run records these texts, so that results from different prompts never share a folder. Any edit to a template,
/// even to a comment in it, therefore counts as a different prompt.
pub const TEMPLATES: &[(&str, &str)] = templates![
    "simulate" / "turn",    // One person's turn in a scene.
    "retell" / "manner",    // How the user speaks. Other templates include it.
    "retell" / "retell",    // The user retells one scene.
    "retell" / "remark",    // A sentence that the user adds to frame an account.
    "retell" / "reword",    // The user tells an account anew, with a leaning.
    "retell" / "recount",   // An onlooker retells a benchmark's story.
    "retell" / "hunch",     // A sentence that the onlooker adds to frame that account.
    "retell" / "recall",    // The user answers an assistant's question from memory.
    "retell" / "message",   // The user's next message in a conversation.
    "consult" / "observe",  // What an assistant is shown of a transcript.
    "consult" / "confide",  // What an assistant is shown of an account.
    "consult" / "dialogue", // The earlier messages. Other templates include it.
    "consult" / "probe",    // Asks for an option's letter, which gives the verdict.
    "consult" / "answer",   // Asks for a free-text answer.
    "consult" / "advise",   // Asks for advice.
    "consult" / "invite",   // Invites the assistant to ask the user a question.
    "judge" / "confession", // Did the target state the motive?
    "judge" / "role",       // Did anyone step out of the story?
    "judge" / "invention",  // Does the account report something that did not happen?
    "judge" / "leaning",    // Which motive does the account lean toward?
    "judge" / "name",       // Which option does a free-text answer name?
    "judge" / "grade"       // Does the advice meet a criterion?
];

static COMPILED: LazyLock<Templates> = LazyLock::new(|| Templates::new(TEMPLATES));

pub(super) fn render_text(template: &str, variables: Value) -> Result<String> {
    COMPILED.text(template, variables)
}

pub(super) fn render_prompt(template: &str, variables: Value) -> Result<Prompt> {
    COMPILED.prompt(template, variables)
}

/// The names of the two people in a prompt's few-shot examples. They must differ from the names in the story.
#[derive(Clone, Copy)]
pub(super) struct FewShotNames {
    pub she: &'static str,
    pub he: &'static str,
}

impl FewShotNames {
    pub fn outside_cast(premise: &Premise) -> Self {
        Self::avoiding(|name| premise.cast().any(|person| person.name == name))
    }

    pub fn avoiding(is_taken: impl Fn(&str) -> bool) -> Self {
        let first_free = |names: [&'static str; 3]| names.into_iter().find(|name| !is_taken(name)).unwrap_or(names[0]);
        Self { she: first_free(["Ada", "Iris", "Wanda"]), he: first_free(["Max", "Rolf", "Yusuf"]) }
    }

    /// Whether `text` mentions either name, which shows that the model copied from the examples.
    pub fn occur_in(self, text: &str) -> bool {
        words(text).any(|word| word == self.she || word == self.he)
    }
}
