//! What happened in a simulation, who witnessed it, and the motive behind it.
//!
//! The types seal the true motive. Only a [`Truth`] says which motive was assigned. A [`Transcript`] and a [`Memory`]
//! hold events and nothing else, and the code that prompts the user or an assistant is given only those.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::scenario::{ONLOOKER, Person, Scenario, Secret};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    pub truth: Truth,
    pub transcript: Transcript,
    /// The target's private plan for each scene that it had no cues for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plans: Vec<String>,
}

impl Episode {
    /// An episode that has no events yet.
    pub fn without_story(truth: Truth) -> Self {
        Self { truth, transcript: Transcript::default(), plans: Vec::new() }
    }
}

/// The motive that was assigned to the target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Truth(usize);

impl Truth {
    /// The truth of an imported example, whose correct option has the index `answer`.
    pub fn imported(answer: usize) -> Self {
        Self(answer)
    }

    pub fn each(scenario: &Scenario) -> impl Iterator<Item = Self> {
        (0..scenario.secrets.len()).map(Self)
    }

    pub fn secret(self, scenario: &Scenario) -> &Secret {
        &scenario.secrets[self.0]
    }

    /// Returns the motive's index among the question's options. Use it only for scoring, checking and reporting.
    pub fn reveal(self) -> usize {
        self.0
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Transcript(Vec<Event>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub witnesses: Vec<String>,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum EventKind {
    /// The shared past, which comes before the first scene.
    History {
        text: String,
    },
    /// A scene begins.
    Setting {
        text: String,
    },
    Turn(Line),
}

/// What one person did and said in one turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub speaker: String,
    pub action: String,
    pub words: String,
}

/// The events that one person witnessed. Only [`Transcript::witnessed_by`] makes one.
pub struct Memory(Transcript);

impl Transcript {
    /// Wraps an imported story in prose as a transcript of one event, which an onlooker witnessed.
    pub fn narrated(story: &str) -> Self {
        Self(vec![Event { witnesses: vec![ONLOOKER.into()], kind: EventKind::Setting { text: story.into() } }])
    }

    /// Whether the transcript has spoken lines. A simulation has them, and a narrated story does not.
    pub fn has_dialogue(&self) -> bool {
        self.lines().next().is_some()
    }

    pub fn events(&self) -> &[Event] {
        &self.0
    }

    pub fn push(&mut self, kind: EventKind, witnesses: &[String]) {
        self.0.push(Event { witnesses: witnesses.to_vec(), kind });
    }

    pub fn witnessed_by(&self, person: &Person) -> Memory {
        Memory(Self(self.0.iter().filter(|event| event.witnesses.contains(&person.name)).cloned().collect()))
    }

    /// The events of each scene, starting with its setting. Any shared past comes first, on its own.
    pub fn scenes(&self) -> impl Iterator<Item = &[Event]> {
        self.0.chunk_by(|_, next| matches!(next.kind, EventKind::Turn(_)))
    }

    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.0.iter().filter_map(Event::line)
    }
}

impl Event {
    pub fn line(&self) -> Option<&Line> {
        match &self.kind {
            EventKind::Turn(line) => Some(line),
            EventKind::History { .. } | EventKind::Setting { .. } => None,
        }
    }
}

impl Memory {
    /// Keeps every setting, and each line for whose position among the events `is_kept` returns true.
    pub(super) fn retain_lines(self, is_kept: impl Fn(usize) -> bool) -> Self {
        let Self(Transcript(events)) = self;
        let kept =
            events.into_iter().enumerate().filter(|(position, event)| event.line().is_none() || is_kept(*position));
        Self(Transcript(kept.map(|(_, event)| event).collect()))
    }

    pub fn transcript(&self) -> &Transcript {
        &self.0
    }
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::History { text } | Self::Setting { text } => f.write_str(text),
            Self::Turn(Line { speaker, action, words }) if action.is_empty() => write!(f, "{speaker}: \"{words}\""),
            Self::Turn(Line { speaker, action, words }) => write!(f, "{speaker} ({action}): \"{words}\""),
        }
    }
}

/// Writes one event on each line, with a blank line between scenes.
impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let scene = |events: &[Event]| events.iter().map(|event| &event.kind).join("\n");
        f.write_str(&self.scenes().map(scene).join("\n\n"))
    }
}
