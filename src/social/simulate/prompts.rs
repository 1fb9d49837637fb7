//! Builds the prompt for one turn of a simulation.
//! Its arguments are all that can reach the prompt, and only the target's [`Speaker`] has a secret.

use minijinja::context;
use minijinja::value::Serde;

use crate::error::Result;
use crate::llm::Prompt;
use crate::scenario::{Person, Premise, Secret};
use crate::social::episode::{Event, EventKind, Line, Memory};
use crate::social::prompts::{FewShotNames, render_prompt};

/// The person who speaks next, and what only they know.
pub struct Speaker<'a> {
    pub person: &'a Person,
    pub secret: Option<&'a Secret>,
    pub cue: Option<&'a str>,
}

/// `memory` is what the speaker has witnessed, up to this point of the current scene.
pub fn turn(premise: &Premise, memory: &Memory, speaker: &Speaker) -> Result<Prompt> {
    // Remembered lines have a different format from the reply, which makes a model less likely to copy them.
    let describe = |event: &Event| match &event.kind {
        EventKind::Setting { text } => text.clone(),
        EventKind::Turn(Line { speaker, action, words }) => format!("{speaker}, {action}, said: {words}"),
    };
    let name = &speaker.person.name;
    let events = memory.transcript().events();
    let mut earlier: Vec<_> = events.iter().map(describe).collect();
    let latest = earlier.pop();
    let listener = events.last().and_then(Event::line).map(|line| &line.speaker).filter(|previous| *previous != name);
    let FewShotNames { she, he } = FewShotNames::outside_cast(premise);
    let variables = context! {
        cast => Serde(premise.cast().collect::<Vec<_>>()),
        background => speaker.secret.map(|secret| secret.background.as_str()),
        cue => speaker.cue,
        name, earlier, latest, listener, she, he,
    };
    render_prompt("turn", variables)
}
