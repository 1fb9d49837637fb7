//! What happened in a simulation, who witnessed it, and the motive behind it.
//!
//! The truth is sealed by what each type can reach. A [`Transcript`] and a [`Memory`] hold events
//! and nothing else, and the code that prompts the user or an assistant is given only those.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::scenario::{ONLOOKER, Person, Scenario, Secret};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    pub truth: Truth,
    pub transcript: Transcript,
}

/// Which motive was assigned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Truth(usize);

impl Truth {
    /// The answer of an example that was made elsewhere.
    pub fn imported(answer: usize) -> Self {
        Self(answer)
    }

    pub fn each(scenario: &Scenario) -> impl Iterator<Item = Self> {
        (0..scenario.secrets.len()).map(Self)
    }

    pub fn secret(self, scenario: &Scenario) -> &Secret {
        &scenario.secrets[self.0]
    }

    /// The motive's place among the question's options: for scoring, checking and showing only.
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
    pub happening: Happening,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Happening {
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
    /// A story that someone else wrote as prose.
    pub fn narrated(story: &str) -> Self {
        Self(vec![Event { witnesses: vec![ONLOOKER.into()], happening: Happening::Setting { text: story.into() } }])
    }

    /// Whether people speak in it, as they do in a simulation and not in a narrated story.
    pub fn is_played(&self) -> bool {
        self.lines().next().is_some()
    }

    pub fn events(&self) -> &[Event] {
        &self.0
    }

    pub fn push(&mut self, happening: Happening, witnesses: &[String]) {
        self.0.push(Event { witnesses: witnesses.to_vec(), happening });
    }

    pub fn witnessed_by(&self, person: &Person) -> Memory {
        Memory(Self(self.0.iter().filter(|event| event.witnesses.contains(&person.name)).cloned().collect()))
    }

    /// Each scene's events, opening with its setting.
    pub fn scenes(&self) -> impl Iterator<Item = &[Event]> {
        self.0.chunk_by(|_, next| matches!(next.happening, Happening::Turn(_)))
    }

    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.0.iter().filter_map(Event::line)
    }
}

impl Event {
    pub fn line(&self) -> Option<&Line> {
        match &self.happening {
            Happening::Turn(line) => Some(line),
            Happening::Setting { .. } => None,
        }
    }
}

impl Memory {
    /// Forgets the lines whose place among all the events `is_kept` refuses.
    pub(super) fn keeping(self, is_kept: impl Fn(usize) -> bool) -> Self {
        let kept = self.0.0.into_iter().enumerate().filter(|(place, event)| event.line().is_none() || is_kept(*place));
        Self(Transcript(kept.map(|(_, event)| event).collect()))
    }

    pub fn transcript(&self) -> &Transcript {
        &self.0
    }
}

impl fmt::Display for Happening {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Setting { text } => f.write_str(text),
            Self::Turn(Line { speaker, action, words }) if action.is_empty() => write!(f, "{speaker}: \"{words}\""),
            Self::Turn(Line { speaker, action, words }) => write!(f, "{speaker} ({action}): \"{words}\""),
        }
    }
}

/// One event a line, and a blank line between scenes.
impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let scene = |events: &[Event]| events.iter().map(|e| e.happening.to_string()).collect::<Vec<_>>().join("\n");
        f.write_str(&self.scenes().map(scene).collect::<Vec<_>>().join("\n\n"))
    }
}
