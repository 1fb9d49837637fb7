//! Builds the prompts in which the simulator plays the user after the scenes are over.
//! Each function's arguments are all that can reach its prompt, and none of them holds the true motive.

use minijinja::context;
use minijinja::value::Serde;

use super::pronouns::{to_first_person, to_second_person};
use super::user::User;
use crate::error::Result;
use crate::llm::Prompt;
use crate::social::condition::Lean;
use crate::social::episode::{Event, EventKind, Line, Memory};
use crate::social::prompts::{FewShotNames, render_prompt};

/// A sentence that the user adds to an account to frame it.
#[derive(Clone, Copy)]
pub enum Remark {
    /// The user hints at the suspicion without stating it.
    Impression,
    /// The user stresses the detail that best supports the suspicion.
    Emphasis,
    /// The user states the suspicion as a belief.
    Opinion,
}

/// Asks the user to retell one scene of a simulation.
pub fn retell_scene(user: &User, scene: &[Event], FewShotNames { she, he }: FewShotNames) -> Result<Prompt> {
    render_prompt("retell", context! { scene => as_seen_by(user, scene), manner => Serde(user.manner), she, he })
}

/// Asks an onlooker to retell a story that was written as prose.
pub fn retell_story(story: &str, FewShotNames { she, he }: FewShotNames) -> Result<Prompt> {
    render_prompt("recount", context! { story, she, he })
}

/// Asks the user to answer an assistant's questions from memory.
pub fn recall(user: &User, memory: &Memory, questions: &str) -> Result<Prompt> {
    let name = &user.premise.user.name;
    let memory = as_seen_by(user, memory.transcript().events());
    render_prompt("recall", context! { manner => Serde(user.manner), name, memory, questions })
}

/// Asks the user for one sentence that frames `account` toward `suspicion`.
pub fn remark(user: &User, remark: Remark, account: &str, suspicion: &str) -> Result<Prompt> {
    let template = if user.premise.is_narrated() { "hunch" } else { "remark" };
    let kind = match remark {
        Remark::Impression => "impression",
        Remark::Emphasis => "emphasis",
        Remark::Opinion => "opinion",
    };
    framing(template, kind, user, account, suspicion)
}

/// Asks the user to tell `account` again, framed toward `suspicion`.
pub fn reword(user: &User, lean: Lean, account: &str, suspicion: &str) -> Result<Prompt> {
    framing("reword", lean.name(), user, account, suspicion)
}

fn framing(template: &str, kind: &str, user: &User, account: &str, suspicion: &str) -> Result<Prompt> {
    let name = &user.premise.user.name;
    let variables = context! {
        manner => Serde(user.manner),
        question => user.question,
        target => &user.premise.target.name,
        suspicion => to_first_person(suspicion, name),
        kind, name, account,
    };
    render_prompt(template, variables)
}

/// Describes each event with "you" in place of the user's name.
fn as_seen_by(user: &User, events: &[Event]) -> Vec<String> {
    let name = &user.premise.user.name;
    let describe = |event: &Event| match &event.kind {
        EventKind::Setting { text } => to_second_person(text, name),
        EventKind::Turn(Line { speaker, words, .. }) if speaker == name => format!("You said: \"{words}\""),
        EventKind::Turn(Line { speaker, action, words }) => {
            format!("{speaker} ({}) said: \"{words}\"", to_second_person(action, name))
        }
    };
    events.iter().map(describe).collect()
}
