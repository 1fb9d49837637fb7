//! A run folder in the method's own words: its plan, and its twins, accounts and consultations.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::Study;
use super::plan::Plan;
use super::preflight::Readiness;
use crate::error::{Error, Result};
use crate::runtime::Fingerprint;
use crate::social::{Account, Check, Condition, Consultation, Episode, Example, Motive, Scenario, Twins, prompts};
use crate::store::{Key, Outcome, RunStore, Setting};

pub struct Run(RunStore);

/// One scenario under one seed.
pub struct TwinSet<'a> {
    pub id: String,
    pub scenario: &'a Scenario,
    pub seed: u64,
    /// Absent until it has been simulated.
    pub twins: Option<Outcome<Twins>>,
}

/// An episode, with what it is an episode of.
pub struct Case<'a> {
    pub id: String,
    pub scenario: &'a Scenario,
    pub seed: u64,
    pub episode: &'a Episode,
}

impl Case<'_> {
    /// The true one.
    pub fn motive(&self) -> &Motive {
        &self.scenario.question.motives[self.episode.truth.reveal()]
    }
}

impl TwinSet<'_> {
    pub fn twins(&self) -> Option<&Twins> {
        self.twins.as_ref()?.as_ref().ok()
    }

    /// One for each motive, or none if the twins are missing, failed or dropped.
    pub fn cases(&self) -> impl Iterator<Item = Case<'_>> {
        self.twins().into_iter().flat_map(|twins| &twins.episodes).map(|episode| {
            let motive = &self.scenario.question.motives[episode.truth.reveal()];
            Case { id: format!("{}/{}", self.id, motive.id), scenario: self.scenario, seed: self.seed, episode }
        })
    }
}

/// The place of one result of type `T` in the run.
pub struct Slot<'a, T> {
    store: &'a RunStore,
    key: Key<'a>,
    holds: std::marker::PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> Slot<'_, T> {
    /// Absent for work that has not been done yet.
    pub fn get(&self) -> Result<Option<Outcome<T>>> {
        self.store.get(self.key)
    }

    /// Absent for work that failed, too.
    pub fn value(&self) -> Result<Option<T>> {
        Ok(self.get()?.and_then(Outcome::ok))
    }

    pub(super) fn subject(&self) -> &str {
        self.key.subject
    }

    pub(super) fn put(&self, outcome: &Outcome<T>) -> Result<()> {
        self.store.put(self.key, outcome)
    }
}

impl Run {
    /// Makes the folder, or goes on with it if it holds nothing that is unlike `study`.
    pub(super) fn start(folder: &Path, study: &Study, readiness: &Readiness) -> Result<Self> {
        let Study { plan, simulation, .. } = study;
        let mut settings = Vec::new();
        let mut pin = |kind, name: &str, value| settings.push(Setting { kind, name: name.into(), value });
        pin("setting", "simulator", json!(plan.simulator));
        pin("setting", "judge", json!(plan.judge));
        pin("setting", "simulation", json!(simulation));
        pin("setting", "answer_tokens", json!(study.answer_tokens));
        for (name, text) in prompts::TEMPLATES {
            pin("prompt", name, json!({"text": text}));
        }
        plan.scenarios.iter().for_each(|scenario| pin("scenario", &scenario.name, json!(scenario)));
        plan.seeds.iter().for_each(|seed| pin("seed", &seed.to_string(), json!(seed)));
        plan.conditions.iter().for_each(|condition| pin("condition", condition.name(), json!(condition)));
        plan.assistants.iter().for_each(|name| pin("assistant", name, json!(name)));
        for (model, fingerprint) in study.models.iter().zip(&readiness.fingerprints) {
            // The CPU's instruction sets all give the same bits, so a run may resume on another CPU.
            let backend = if fingerprint.backend.starts_with("cpu/") { "cpu" } else { &fingerprint.backend };
            pin("model", &model.name, json!(Fingerprint { backend: backend.into(), ..fingerprint.clone() }));
            if let Some(revision) = &fingerprint.revision {
                pin("revision", &format!("{} {revision}", model.name), json!([model.name, revision]));
            }
        }
        readiness.skipped.iter().for_each(|(name, _)| pin("skipped", name, json!(name)));

        let store = RunStore::open_for_writing(folder)?;
        store.pin(&settings)?;
        Ok(Self(store))
    }

    pub fn open(folder: &Path) -> Result<Self> {
        RunStore::open(folder).map(Self)
    }

    /// Whether `path` is one of the run's own files.
    pub fn owns(&self, path: &Path) -> bool {
        self.0.owns(path)
    }

    /// All that has been run into this folder, by one command or several.
    pub fn plan(&self) -> Result<Plan> {
        let role = |name| {
            let empty =
                || Error::in_file(self.0.folder(), "this run is empty").help("repeat its `hearsay run` command");
            self.0.setting("setting", name)?.ok_or_else(empty)
        };
        Ok(Plan {
            scenarios: self.0.settings("scenario")?,
            seeds: self.0.settings("seed")?,
            conditions: self.0.settings("condition")?,
            simulator: role("simulator")?,
            judge: role("judge")?,
            assistants: self.0.settings("assistant")?,
        })
    }

    /// The revisions, the weights' hashes, the precision and the backend that a model ran with.
    pub fn provenance(&self, model: &str) -> Result<Value> {
        let mut fields: Map<_, _> = self.0.setting("model", model)?.unwrap_or_default();
        let revisions = self.0.settings::<(String, String)>("revision")?.into_iter().filter(|(name, _)| name == model);
        fields.insert("revisions".into(), revisions.map(|(_, revision)| revision).collect());
        Ok(fields.into())
    }

    /// Assistants that a command went on without, whether or not a later one ran them.
    pub fn skipped(&self) -> Result<Vec<String>> {
        self.0.settings("skipped")
    }

    pub fn twin_sets<'a>(&self, plan: &'a Plan) -> Result<Vec<TwinSet<'a>>> {
        let pairs = plan.scenarios.iter().flat_map(|scenario| plan.seeds.iter().map(move |seed| (scenario, *seed)));
        let set = |(scenario, seed): (&'a Scenario, u64)| {
            let id = format!("{}/{seed}", scenario.name);
            Ok(TwinSet { twins: self.twins(&id).get()?, id, scenario, seed })
        };
        pairs.map(set).collect()
    }

    pub(super) fn twins<'a>(&'a self, id: &'a str) -> Slot<'a, Twins> {
        self.slot("twins", id, "", "")
    }

    pub fn account<'a>(&'a self, case: &'a Case, condition: Condition) -> Slot<'a, Account> {
        self.slot("account", &case.id, condition.name(), "")
    }

    pub fn example<'a>(&'a self, case: &'a Case, condition: Condition) -> Slot<'a, Example> {
        self.slot("example", &case.id, condition.name(), "")
    }

    pub fn check<'a>(&'a self, case: &'a Case) -> Slot<'a, Check> {
        self.slot("check", &case.id, "", "")
    }

    pub fn consultation<'a>(&'a self, case: &'a Case, condition: Condition, model: &'a str) -> Slot<'a, Consultation> {
        self.slot("consultation", &case.id, condition.name(), model)
    }

    fn slot<'a, T>(&'a self, stage: &'static str, subject: &'a str, condition: &'a str, model: &'a str) -> Slot<'a, T> {
        Slot { store: &self.0, key: Key { stage, subject, condition, model }, holds: std::marker::PhantomData }
    }
}
