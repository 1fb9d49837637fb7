//! The tables of a scenario's TOML file, which are used for reading, linting and writing it.
//! Each text keeps its span in the file, so that errors and lints can give its line.

use std::collections::BTreeMap;
use std::iter::once;

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::{Motive, Person, Scenario, Scene, Secret};

pub(super) const VERSION: u32 = 2;

pub(super) type Text = Spanned<String>;
pub(super) type Cues = BTreeMap<Text, Vec<Text>>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ScenarioFile {
    pub version: u32,
    pub title: Text,
    pub category: Text,
    pub domain: Text,
    pub history: Option<Text>,
    pub question: Text,
    pub user_question: Option<Text>,
    pub user: PersonTable,
    pub target: PersonTable,
    #[serde(default)]
    pub bystanders: Vec<PersonTable>,
    pub scenes: Spanned<Vec<SceneTable>>,
    pub motives: Spanned<Vec<MotiveTable>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PersonTable {
    pub name: Text,
    pub persona: Text,
    pub wants: Option<Text>,
    #[serde(default)]
    pub understudies: Vec<UnderstudyTable>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct UnderstudyTable {
    pub name: Text,
    pub persona: Option<Text>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SceneTable {
    pub id: Text,
    pub setting: Text,
    pub stakes: Option<Text>,
    pub present: Spanned<Vec<Text>>,
    pub turns: Option<Vec<Text>>,
    /// The cues of everyone but the target, keyed by the speaker's name.
    #[serde(default)]
    pub cues: Cues,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MotiveTable {
    pub id: Text,
    pub option: Text,
    pub benign: Option<bool>,
    pub background: Text,
    pub wants: Option<Text>,
    #[serde(default)]
    pub giveaways: Vec<Text>,
    /// The target's cues, keyed by the scene's id.
    #[serde(default)]
    pub cues: Cues,
}

impl ScenarioFile {
    pub fn people(&self) -> impl Iterator<Item = &PersonTable> {
        [&self.user, &self.target].into_iter().chain(&self.bystanders)
    }

    /// The names of all principals and understudies.
    pub fn names(&self) -> impl Iterator<Item = &Text> {
        self.people().flat_map(|person| once(&person.name).chain(person.understudies.iter().map(|other| &other.name)))
    }
}

impl PersonTable {
    /// The principal's persona, followed by those of the understudies who have one.
    pub fn personas(&self) -> impl Iterator<Item = &Text> {
        once(&self.persona).chain(self.understudies.iter().flat_map(|other| &other.persona))
    }
}

impl From<&Scenario> for ScenarioFile {
    fn from(scenario: &Scenario) -> Self {
        let Scenario { premise, question, secrets, .. } = scenario;
        Self {
            version: if premise.history.is_some() { VERSION } else { 1 },
            title: text(&scenario.title),
            category: text(&scenario.category),
            domain: text(&scenario.domain),
            history: premise.history.as_deref().map(text),
            question: text(&question.text),
            user_question: question.first_person.as_deref().map(text),
            user: person_table(&premise.user),
            target: person_table(&premise.target),
            bystanders: premise.bystanders.iter().map(person_table).collect(),
            scenes: without_span(premise.scenes.iter().enumerate().map(scene_table).collect()),
            motives: without_span(question.motives.iter().zip(secrets).map(motive_table).collect()),
        }
    }
}

fn person_table(person: &Person) -> PersonTable {
    let understudy = |other: &Person| UnderstudyTable {
        name: text(&other.name),
        persona: (other.persona != person.persona).then(|| text(&other.persona)),
    };
    let understudies = person.understudies.iter().map(understudy).collect();
    let wants = person.wants.as_deref().map(text);
    PersonTable { name: text(&person.name), persona: text(&person.persona), wants, understudies }
}

fn scene_table((index, scene): (usize, &Scene)) -> SceneTable {
    let mut cues = Cues::new();
    for turn in &scene.turns {
        if let Some(cue) = &turn.cue {
            cues.entry(text(&turn.speaker)).or_default().push(text(cue));
        }
    }
    SceneTable {
        id: scene_id(index),
        setting: text(&scene.setting),
        stakes: scene.stakes.as_deref().map(text),
        present: without_span(texts(&scene.present)),
        turns: Some(scene.turns.iter().map(|turn| text(&turn.speaker)).collect()),
        cues,
    }
}

fn motive_table((motive, secret): (&Motive, &Secret)) -> MotiveTable {
    MotiveTable {
        id: text(&motive.id),
        option: text(&motive.option),
        benign: motive.benign,
        background: text(&secret.background),
        wants: secret.wants.as_deref().map(text),
        giveaways: texts(&secret.giveaways),
        cues: secret.cues.iter().enumerate().map(|(index, cues)| (scene_id(index), texts(cues))).collect(),
    }
}

fn scene_id(index: usize) -> Text {
    without_span(format!("scene-{}", index + 1))
}

fn texts(texts: &[String]) -> Vec<Text> {
    texts.iter().cloned().map(without_span).collect()
}

fn text(text: &str) -> Text {
    without_span(text.to_owned())
}

fn without_span<T>(value: T) -> Spanned<T> {
    Spanned::new(0..0, value)
}
