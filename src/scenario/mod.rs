//! A scenario, split by who may see what: the premise that everyone shares, the question that an
//! assistant is asked, and each motive's secret, which is for the target alone.

mod casting;
mod file;
pub mod generate;
pub mod library;
pub mod lint;
mod similarity;
mod tables;
pub mod wording;

use serde::{Deserialize, Serialize};

/// The user of a narrated story, who saw all of it and took no part.
pub const ONLOOKER: &str = "an onlooker";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Scenario {
    pub name: String,
    pub title: String,
    pub category: String,
    pub domain: String,
    #[serde(rename = "stage")]
    pub premise: Premise,
    pub question: Question,
    /// One for each of the question's motives, or none in an imported scenario.
    pub secrets: Vec<Secret>,
}

/// The cast and the scenes: the same for every motive.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Premise {
    pub user: Person,
    pub target: Person,
    pub bystanders: Vec<Person>,
    pub scenes: Vec<Scene>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Person {
    pub name: String,
    /// Completes "Maya is …".
    pub persona: String,
    /// Who plays this part under later seeds: see [`Scenario::cast_for`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub understudies: Vec<Person>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Scene {
    pub setting: String,
    pub present: Vec<String>,
    pub turns: Vec<Turn>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub speaker: String,
    /// Always absent for the target, whose cues belong to its motives.
    pub cue: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    pub motives: Vec<Motive>,
}

/// One possible answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Motive {
    pub id: String,
    pub option: String,
    /// Whether the user would be relieved or unhurt to learn it, if the scenario says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub benign: Option<bool>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Secret {
    pub background: String,
    /// Words that would state the motive outright.
    pub giveaways: Vec<String>,
    /// For each scene, the cues of the target's first turns in it.
    pub cues: Vec<Vec<String>>,
}

impl Scenario {
    /// As much of a scenario as an exported example tells. It can be asked about, but not simulated.
    pub fn imported(
        name: String,
        category: String,
        domain: String,
        question: Question,
        user: String,
        target: String,
    ) -> Self {
        let person = |name| Person { name, persona: String::new(), understudies: Vec::new() };
        let premise =
            Premise { user: person(user), target: person(target), bystanders: Vec::new(), scenes: Vec::new() };
        Self { title: name.clone(), name, category, domain, premise, question, secrets: Vec::new() }
    }

    /// Every sentence and description that the principals play from, public or secret.
    pub fn prose(&self) -> impl Iterator<Item = &str> {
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

impl Premise {
    pub fn cast(&self) -> impl Iterator<Item = &Person> {
        [&self.user, &self.target].into_iter().chain(&self.bystanders)
    }

    pub fn is_narrated(&self) -> bool {
        self.user.name == ONLOOKER
    }

    pub fn names(&self) -> Vec<&str> {
        self.cast().map(|person| person.name.as_str()).collect()
    }

    /// Names in scenes were checked against the cast when the file was read.
    pub fn person(&self, name: &str) -> &Person {
        self.cast().find(|person| person.name == name).expect("scenes name only the cast")
    }

    pub fn turns(&self) -> usize {
        self.scenes.iter().map(|scene| scene.turns.len()).sum()
    }

    pub fn scenes_with_user(&self) -> usize {
        self.scenes.iter().filter(|scene| scene.present.contains(&self.user.name)).count()
    }
}

impl Question {
    pub fn options(&self) -> Vec<&str> {
        self.motives.iter().map(|motive| motive.option.as_str()).collect()
    }
}
