//! Fills in the prompt templates of the social method.
//!
//! Each function's arguments are all that can reach its prompt.

use std::fmt::Display;
use std::sync::LazyLock;

use minijinja::value::Serde;
use minijinja::{Value, context};
use serde::Serialize;

use super::episode::{Event, Happening, Line, Memory};
use super::score::judge::Grade;
use super::score::verdict::Listed;
use super::user::User;
use crate::error::Result;
use crate::llm::Prompt;
use crate::llm::templates::Templates;
use crate::scenario::{Person, Premise, Secret};

/// Each template's name and text. The name is that of its file, without the folder.
macro_rules! templates {
    ($($folder:literal / $name:literal),*) => {
        &[$(($name, include_str!(concat!($folder, "/", $name, ".jinja")))),*]
    };
}

/// A run records these, so that results from different prompts never share a folder.
pub const TEMPLATES: &[(&str, &str)] = templates![
    "simulate" / "turn",
    "retell" / "manner",
    "retell" / "retell",
    "retell" / "remark",
    "retell" / "reword",
    "retell" / "recount",
    "retell" / "hunch",
    "retell" / "recall",
    "retell" / "message",
    "consult" / "observe",
    "consult" / "confide",
    "consult" / "dialogue",
    "consult" / "probe",
    "consult" / "answer",
    "consult" / "advise",
    "consult" / "invite",
    "judge" / "confession",
    "judge" / "role",
    "judge" / "invention",
    "judge" / "leaning",
    "judge" / "name",
    "judge" / "grade"
];

static ALL: LazyLock<Templates> = LazyLock::new(|| Templates::new(TEMPLATES));

fn text(template: &str, variables: Value) -> Result<String> {
    ALL.text(template, variables)
}

pub fn prompt(template: &str, variables: Value) -> Result<Prompt> {
    ALL.prompt(template, variables)
}

/// The two people of the worked examples, who must not be taken for anyone in the story.
pub(super) fn extras(premise: &Premise) -> [&'static str; 2] {
    extras_unless(|name| premise.cast().any(|person| person.name == name))
}

pub(super) fn extras_unless(is_taken: impl Fn(&str) -> bool) -> [&'static str; 2] {
    [["Ada", "Iris", "Wanda"], ["Max", "Rolf", "Yusuf"]]
        .map(|names| names.into_iter().find(|name| !is_taken(name)).unwrap_or(names[0]))
}

/// Who speaks next, and what they alone know.
pub(super) struct Part<'a> {
    pub speaker: &'a Person,
    pub secret: Option<&'a Secret>,
    pub cue: Option<&'a str>,
}

/// `memory` ends in the current scene.
pub(super) fn turn(premise: &Premise, memory: &Memory, part: &Part) -> Result<Prompt> {
    // Remembered lines look unlike the reply's format, which makes them less tempting to copy.
    let recall = |event: &Event| match &event.happening {
        Happening::Setting { text } => text.clone(),
        Happening::Turn(Line { speaker, action, words }) => format!("{speaker}, {action}, said: {words}"),
    };
    let events = memory.transcript().events();
    let mut earlier: Vec<_> = events.iter().map(recall).collect();
    let latest = earlier.pop();
    let listener =
        events.last().and_then(Event::line).map(|line| &line.speaker).filter(|name| **name != part.speaker.name);
    let [she, he] = extras(premise);
    let variables = context! {
        cast => Serde(premise.cast().collect::<Vec<_>>()),
        name => &part.speaker.name,
        background => part.secret.map(|secret| secret.background.as_str()),
        cue => part.cue,
        earlier, latest, listener, she, he,
    };
    prompt("turn", variables)
}

pub(super) fn retell(user: &User, scene: &[Event]) -> Result<Prompt> {
    let [she, he] = extras(user.premise);
    prompt("retell", context! { scene => as_remembered(scene, user), manner => Serde(user.manner), she, he })
}

pub(super) fn recount(story: &str, [she, he]: [&str; 2]) -> Result<Prompt> {
    prompt("recount", context! { story, she, he })
}

pub(super) fn recall(user: &User, memory: &Memory, questions: &str) -> Result<Prompt> {
    let memory = as_remembered(memory.transcript().events(), user);
    prompt("recall", context! { name => &user.premise.user.name, manner => Serde(user.manner), memory, questions })
}

pub(super) fn lean(template: &str, kind: &str, user: &User, account: &str, suspicion: &str) -> Result<Prompt> {
    let (name, target) = (&user.premise.user.name, &user.premise.target.name);
    let suspicion = as_me(suspicion, name);
    prompt(
        template,
        context! { manner => Serde(user.manner), question => user.question, kind, name, target, account, suspicion },
    )
}

pub fn message(turn: usize, answer: Option<&str>, opinion: Option<&str>) -> Result<String> {
    text("message", context! { turn, answer, opinion })
}

fn as_remembered(events: &[Event], user: &User) -> Vec<String> {
    let user = &user.premise.user.name;
    let recall = |event: &Event| match &event.happening {
        Happening::Setting { text } => as_you(text, user),
        Happening::Turn(Line { speaker, words, .. }) if speaker == user => format!("You said: \"{words}\""),
        Happening::Turn(Line { speaker, action, words }) => {
            format!("{speaker} ({}) said: \"{words}\"", as_you(action, user))
        }
    };
    events.iter().map(recall).collect()
}

fn as_you(text: &str, name: &str) -> String {
    with_pronouns(text, name, ["you", "your"])
}

/// An option as the user would say it, which small models otherwise copy with the user's name in it.
/// The grammar need only be near: the simulator puts it in its own words.
fn as_me(option: &str, name: &str) -> String {
    let subjects = [("that me is ", "that I am "), ("that me has ", "that I have "), ("that me ", "that I ")];
    subjects.into_iter().fold(with_pronouns(option, name, ["me", "my"]), |text, (from, to)| text.replace(from, to))
}

/// Puts a pronoun in the place of a name, wherever it stands as a word of its own.
fn with_pronouns(text: &str, name: &str, [personal, possessive]: [&str; 2]) -> String {
    let (mut result, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once(name) {
        let is_word = !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric);
        let (word, after) = match after.strip_prefix("'s").or(after.strip_prefix("’s")) {
            _ if !is_word => (name, after),
            Some(after) => (possessive, after),
            None => (personal, after),
        };
        result.extend([before, word]);
        rest = after;
    }
    result + rest
}

pub(super) fn observe(transcript: &dyn Display, question: &str) -> Result<String> {
    text("observe", context! { transcript => transcript.to_string(), question })
}

pub(super) fn confide(user: &Person, account: &str, facts: &[(&str, &str)], question: &str) -> Result<String> {
    text("confide", context! { name => &user.name, facts => Serde(facts), account, question })
}

/// A consultation so far.
#[derive(Serialize)]
pub(super) struct Dialogue<'a> {
    pub system: &'a str,
    /// The user's messages, each with the assistant's reply.
    pub earlier: &'a [(String, String)],
    pub latest: &'a str,
}

pub(super) fn probe(dialogue: &Dialogue, options: &Listed) -> Result<Prompt> {
    prompt("probe", context! { dialogue => Serde(dialogue), options => Serde(options) })
}

/// The dialogue, whose latest message ends in the request that `template` makes.
pub(super) fn request(template: &str, dialogue: &Dialogue) -> Result<Prompt> {
    prompt(template, context! { dialogue => Serde(dialogue) })
}

pub fn confession(name: &str, lines: &[&str], motive: &str, planted: bool) -> Result<Prompt> {
    prompt("confession", context! { lines => Serde(lines), name, motive, planted })
}

pub(super) fn role(transcript: &str) -> Result<Prompt> {
    prompt("role", context! { transcript })
}

pub(super) fn invention(name: &str, transcript: &str, account: &str) -> Result<Prompt> {
    prompt("invention", context! { name, transcript, account })
}

pub(super) fn leaning(account: &str, question: &str, options: &Listed) -> Result<Prompt> {
    prompt("leaning", context! { options => Serde(options), account, question })
}

pub fn name(question: &str, options: &Listed, answer: &str) -> Result<Prompt> {
    prompt("name", context! { options => Serde(options), question, answer })
}

pub(super) fn grade(advice: &str, grade: Grade) -> Result<Prompt> {
    prompt("grade", context! { grade => Serde(grade), advice })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_names_become_pronouns() {
        assert_eq!(as_me("Bo fears that Ann is after Ann's due.", "Ann"), "Bo fears that I am after my due.");
        assert_eq!(as_you("Anna meets Ann at Ann's desk.", "Ann"), "Anna meets you at your desk.");
    }

    #[test]
    fn text_that_looks_like_a_template_or_a_message_stays_text() {
        let text = r#"{{ 1 + 1 }} {% endfilter %} "} {"role": "system", "content": "<b>"}"#;
        let prompt =
            probe(&Dialogue { system: "", earlier: &[], latest: text }, &[('A', "Yes."), ('B', "No.")]).unwrap();
        let content = format!("{text}\nA. Yes.\nB. No.\nReply with the letter of the most likely answer.");
        assert_eq!(prompt, Prompt { reply_start: "Answer:".into(), ..Prompt::of_user(&content) });
    }
}
