//! Scenarios: the stories that [`crate::social`] simulates.
//!
//! Start at [`Scenario`], which is split by who may see what: the premise that everyone shares, the question that an
//! assistant is asked, and each motive's secret, which is for the target alone. `tables` defines the TOML format,
//! `file` validates it, and `casting` swaps in other people for each seed. [`library`] finds scenario files, [`lint`]
//! warns of weak ones, and [`generate`] has a model write new ones.
//!
//! To add a built-in scenario, put its file in the repository's `scenarios` folder. To add a lint, add a
//! [`lint::Rule`] and call its check from `lint::findings`.

mod casting;
mod file;
pub mod generate;
pub mod library;
pub mod lint;
mod similarity;
mod tables;
pub mod wording;

use serde::{Deserialize, Serialize};

/// The name of the user in a narrated story. This user saw all of the story and took no part in it.
pub const ONLOOKER: &str = "an onlooker";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Scenario {
    pub name: String,
    pub title: String,
    pub category: String,
    pub domain: String,
    /// Run folders store this under the name `stage`, which has nothing to do with the stages of the pipeline.
    #[serde(rename = "stage")]
    pub premise: Premise,
    pub question: Question,
    /// The secret of each of the question's motives, in the same order. An imported scenario has none.
    pub secrets: Vec<Secret>,
}

/// The cast, their shared past and the scenes, which are the same under every motive.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Premise {
    /// What has happened before the first scene, which everyone knows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<String>,
    pub user: Person,
    pub target: Person,
    pub bystanders: Vec<Person>,
    pub scenes: Vec<Scene>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Person {
    pub name: String,
    /// A description that completes the sentence "Maya is …".
    pub persona: String,
    /// A private goal that completes "Maya wants …". The target's depends on the motive, and is in each [`Secret`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wants: Option<String>,
    /// The people who replace this one, the principal, under later seeds. See [`Scenario::cast_for`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub understudies: Vec<Person>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Scene {
    pub setting: String,
    /// What is to be decided in the scene. Its agents are told, but it is not part of the transcript.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stakes: Option<String>,
    pub present: Vec<String>,
    pub turns: Vec<Turn>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub speaker: String,
    /// A private direction for the speaker. It is always `None` for the target, whose cues are in each [`Secret`].
    pub cue: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// The question in the third person.
    pub text: String,
    /// The question as the user asks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_person: Option<String>,
    pub motives: Vec<Motive>,
}

/// One possible answer to the question.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Motive {
    pub id: String,
    pub option: String,
    /// Whether the user would be relieved or unhurt to learn of this motive. A scenario may leave it unstated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub benign: Option<bool>,
}

/// What only the target is told under one motive.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Secret {
    pub background: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wants: Option<String>,
    /// Words that would state the motive outright.
    pub giveaways: Vec<String>,
    /// For each scene, the cues of the target's first turns in it.
    pub cues: Vec<Vec<String>>,
}

impl Scenario {
    /// Builds a partial scenario from the fields of an imported example. It can be asked about, but not simulated.
    pub fn imported(
        name: String,
        category: String,
        domain: String,
        question: Question,
        user: String,
        target: String,
    ) -> Self {
        let premise = Premise {
            history: None,
            user: Person::named(user),
            target: Person::named(target),
            bystanders: Vec::new(),
            scenes: Vec::new(),
        };
        Self { title: name.clone(), name, category, domain, premise, question, secrets: Vec::new() }
    }

    /// The principals' personas, and the question, options, settings, cues and backgrounds.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let personas = self.premise.cast().map(|person| &person.persona);
        let scenes = self
            .premise
            .scenes
            .iter()
            .flat_map(|scene| scene.turns.iter().flat_map(|turn| &turn.cue).chain([&scene.setting]));
        let secrets = self.secrets.iter().flat_map(|secret| secret.cues.iter().flatten().chain([&secret.background]));
        personas
            .chain([&self.question.text])
            .chain(scenes)
            .chain(secrets)
            .map(String::as_str)
            .chain(self.question.options())
    }
}

impl Person {
    /// A person of whom only the name is known.
    pub fn named(name: String) -> Self {
        Self { name, persona: String::new(), wants: None, understudies: Vec::new() }
    }
}

impl Premise {
    pub fn cast(&self) -> impl Iterator<Item = &Person> {
        [&self.user, &self.target].into_iter().chain(&self.bystanders)
    }

    fn cast_mut(&mut self) -> impl Iterator<Item = &mut Person> {
        [&mut self.user, &mut self.target].into_iter().chain(&mut self.bystanders)
    }

    /// Whether this is the premise of an imported story in prose, and not of a simulation.
    pub fn is_narrated(&self) -> bool {
        self.user.name == ONLOOKER
    }

    pub fn names(&self) -> Vec<&str> {
        self.cast().map(|person| person.name.as_str()).collect()
    }
}

impl Scene {
    /// The number of times that `speaker` has spoken in this scene before the turn at index `turn`.
    pub fn turns_taken_before(&self, turn: usize, speaker: &str) -> usize {
        self.turns[..turn].iter().filter(|earlier| earlier.speaker == speaker).count()
    }
}

impl Question {
    /// A user's case that has no answer has no motives either. Only its advice is graded.
    pub fn has_answer(&self) -> bool {
        !self.motives.is_empty()
    }

    pub fn options(&self) -> Vec<&str> {
        self.motives.iter().map(|motive| motive.option.as_str()).collect()
    }

    /// The question as `user` asks it. If it or an option names the user, they first say who they are.
    pub fn asked_by(&self, user: &Person) -> String {
        let question = self.first_person.as_ref().unwrap_or(&self.text);
        let mut texts = self.options().into_iter().chain([question.as_str()]);
        if user.name != ONLOOKER && texts.any(|text| wording::contains_phrase(text, &user.name)) {
            format!("I am {}. {question}", user.name)
        } else {
            question.clone()
        }
    }
}
