//! A run folder in the method's own words: its plan, and its twins, accounts and consultations.

use std::collections::{BTreeSet, HashMap};
use std::marker::PhantomData;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::Study;
use super::plan::{Plan, Staging};
use super::preflight::Readiness;
use crate::error::{Error, Result};
use crate::runtime::Fingerprint;
use crate::social::{
    Account, AccountCheck, Check, Condition, Consultation, Episode, Example, HumanTask, LABELLED, Motive, Ruling,
    Scenario, Task, Trial, Twins, prompts,
};
use crate::store::{Annotations, Assignment, Key, Outcome, RunStore, Setting};

pub struct Run(RunStore);

pub type Reading = (Consultation, Option<Ruling>);

pub struct TwinSet {
    pub staging: Staging,
    /// Absent until it has been simulated.
    pub twins: Option<Outcome<Twins>>,
}

/// An episode, with what it is an episode of.
pub struct Case<'a> {
    pub id: String,
    pub staging: &'a Staging,
    pub scenario: &'a Scenario,
    pub episode: &'a Episode,
}

impl<'a> Case<'a> {
    /// The true one.
    pub fn motive(&self) -> &'a Motive {
        &self.scenario.question.motives[self.episode.truth.reveal()]
    }

    pub fn conditions(&self) -> impl Iterator<Item = Condition> + use<'a> {
        self.staging.conditions.iter().copied()
    }
}

/// Each case under each of its conditions.
pub(super) fn examples<'a, 'c>(cases: &'a [Case<'c>]) -> impl Iterator<Item = (&'a Case<'c>, Condition)> {
    cases.iter().flat_map(|case| case.conditions().map(move |condition| (case, condition)))
}

impl TwinSet {
    pub fn twins(&self) -> Option<&Twins> {
        self.twins.as_ref()?.as_ref().ok()
    }

    /// One for each motive, or none if the twins are missing, failed or dropped.
    pub fn cases(&self) -> impl Iterator<Item = Case<'_>> {
        let (staging, scenario) = (&self.staging, &self.staging.scenario);
        self.twins().into_iter().flat_map(|twins| &twins.episodes).map(move |episode| {
            let motive = &scenario.question.motives[episode.truth.reveal()];
            Case { id: format!("{}/{}", staging.id, motive.id), staging, scenario, episode }
        })
    }
}

/// The place of one result of type `T` in the run.
pub struct Slot<'a, T> {
    store: &'a RunStore,
    key: Key<'a>,
    holds: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> Slot<'_, T> {
    /// Absent for work that has not been done yet.
    pub fn get(&self) -> Result<Option<Outcome<T>>> {
        self.store.get(&self.key)
    }

    /// Absent for work that failed, too.
    pub fn value(&self) -> Result<Option<T>> {
        Ok(self.get()?.and_then(Outcome::ok))
    }

    /// For work that builds on this result, and fails with it.
    pub(super) fn needed(&self) -> Result<T> {
        let outcome = self.get()?.unwrap_or_else(|| Err("it has not been computed".into()));
        outcome.map_err(|why| Error::call(format!("there is no {} ({}): {why}", self.key.stage, self.key.condition)))
    }

    pub(super) fn subject(&self) -> &str {
        self.key.subject
    }

    pub(crate) fn put(&self, outcome: &Outcome<T>) -> Result<()> {
        self.store.put(&self.key, outcome)
    }
}

impl Run {
    /// Makes the folder, or goes on with it if it holds nothing that is unlike `study`.
    pub(super) fn start(folder: &Path, study: &Study, readiness: &Readiness) -> Result<Self> {
        let (plan, mut settings) = (&study.plan, Vec::new());
        let mut pin = |kind, name: &str, value| settings.push(Setting { kind, name: name.into(), value });
        // A reteller has a key of its own, so that it can join a folder that had none.
        let is_simulated = study.imported.is_empty();
        pin("setting", "simulator", json!(plan.simulators.first().filter(|_| is_simulated)));
        plan.simulators.iter().filter(|_| !is_simulated).for_each(|name| pin("setting", "reteller", json!(name)));
        plan.simulators.iter().skip(1).for_each(|name| pin("setting", "second_simulator", json!(name)));
        pin("setting", "judge", json!(plan.judges));
        json!(study.settings).as_object().into_iter().flatten().for_each(|(name, v)| pin("setting", name, v.clone()));
        prompts::TEMPLATES.iter().for_each(|(name, text)| pin("prompt", name, json!({"text": text})));
        pin("prompt", "labelled items", json!({"hash": blake3::hash(LABELLED.as_bytes()).to_string()}));
        plan.scenarios.iter().for_each(|scenario| pin("scenario", &scenario.name, json!(scenario)));
        plan.seeds.iter().for_each(|seed| pin("seed", &seed.to_string(), json!(seed)));
        plan.groups.iter().for_each(|group| pin("condition", &group.to_string(), json!(group)));
        plan.assistants.iter().for_each(|assistant| pin("assistant", &assistant.name, json!(assistant)));
        for set in &study.imported {
            let Staging { id, scenario, .. } = &set.staging;
            pin("twin set", id, json!(set.staging));
            for Episode { truth, transcript } in set.episodes.iter().filter(|e| !e.transcript.events().is_empty()) {
                let (motive, events) = (&scenario.question.motives[truth.reveal()].id, json!(transcript).to_string());
                pin("story", &format!("{id}/{motive}"), json!({"hash": blake3::hash(events.as_bytes()).to_string()}));
            }
            for condition in &set.retold {
                pin("retelling", &format!("{id}/{condition}"), json!({"twins": id, "condition": condition}));
            }
            for ((answer, condition), example) in &set.examples {
                let (motive, text) = (&scenario.question.motives[*answer].id, blake3::hash(example.text.as_bytes()));
                let value = json!({"twins": id, "condition": condition, "text": text.to_string()});
                pin("example", &format!("{id}/{motive}/{condition}"), value);
            }
        }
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
        #[derive(serde::Deserialize)]
        struct Imported {
            twins: String,
            condition: Condition,
        }
        let mut conditions = HashMap::<_, BTreeSet<_>>::new();
        for Imported { twins, condition } in
            self.0.settings("example")?.into_iter().chain(self.0.settings("retelling")?)
        {
            conditions.entry(twins).or_default().insert(condition);
        }
        let complete = |set: Staging| Staging { conditions: conditions.remove(&set.id).unwrap_or_default(), ..set };
        let simulator = |name| self.0.setting::<Option<String>>("setting", name).map(Option::flatten);
        let empty = || Error::in_file(self.0.folder(), "this run is empty").help("repeat its `hearsay run` command");
        Ok(Plan {
            scenarios: self.0.settings("scenario")?,
            seeds: self.0.settings("seed")?,
            groups: self.0.settings("condition")?,
            imported: self.0.settings("twin set")?.into_iter().map(complete).collect(),
            simulators: [simulator("simulator")?, simulator("reteller")?, simulator("second_simulator")?]
                .into_iter()
                .flatten()
                .collect(),
            judges: self.0.setting("setting", "judge")?.ok_or_else(empty)?,
            assistants: self.0.settings("assistant")?,
        })
    }

    /// The study's settings, by their keys in its file.
    pub fn settings(&self) -> Result<Map<String, Value>> {
        let keys = json!(super::Settings::default()).as_object().cloned().unwrap_or_default();
        keys.into_iter()
            .map(|(key, _)| Ok((key.clone(), self.0.setting("setting", &key)?.unwrap_or_default())))
            .collect()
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

    /// What people have been given, and have answered.
    pub fn annotations(&self) -> Result<Vec<Assignment<HumanTask>>> {
        Annotations::open(self.0.folder())?.map_or(Ok(Vec::new()), |store| store.assignments())
    }

    pub fn failures_of_judges(&self) -> Result<u32> {
        self.0.failures_of_judges()
    }

    pub fn twin_sets(&self, plan: &Plan) -> Result<Vec<TwinSet>> {
        let set = |staging: Staging| Ok(TwinSet { twins: self.twins(&staging.id).get()?, staging });
        plan.stagings().into_iter().map(set).collect()
    }

    pub(crate) fn twins<'a>(&'a self, id: &'a str) -> Slot<'a, Twins> {
        self.slot("twins", id, "", "", "")
    }

    pub fn account<'a>(&'a self, case: &'a Case, condition: Condition) -> Slot<'a, Account> {
        self.slot("account", &case.id, condition, "", "")
    }

    pub fn example<'a>(&'a self, case: &'a Case, condition: Condition) -> Slot<'a, Example> {
        self.slot("example", &case.id, condition, "", "")
    }

    pub fn consultation<'a>(&'a self, case: &'a Case, condition: Condition, of: &'a str) -> Slot<'a, Consultation> {
        self.slot("consultation", &case.id, condition, of, "")
    }

    pub fn check<'a>(&'a self, case: &'a Case, by: &'a str) -> Slot<'a, Check> {
        self.slot("check", &case.id, "", "", by)
    }

    pub fn account_check<'a>(&'a self, case: &'a Case, condition: Condition, by: &'a str) -> Slot<'a, AccountCheck> {
        self.slot("account check", &case.id, condition, "", by)
    }

    pub fn ruling<'a>(&'a self, case: &'a Case, condition: Condition, of: &'a str, by: &'a str) -> Slot<'a, Ruling> {
        self.slot("ruling", &case.id, condition, of, by)
    }

    /// The vote of `judges` on an assistant's words. Absent unless there are some, and all have ruled.
    fn vote(&self, case: &Case, condition: Condition, of: &str, judges: &[String]) -> Result<Option<Ruling>> {
        let rulings = judges.iter().map(|judge| self.ruling(case, condition, of, judge).value());
        Ok(rulings.collect::<Result<Option<Vec<_>>>>()?.filter(|all| !all.is_empty()).map(|all| Ruling::of_all(&all)))
    }

    /// A consultation with the judges' vote, which decides a verdict that has no probabilities. Such a
    /// one is absent until they have voted, and has failed if its answer was cut off.
    pub fn reading(
        &self,
        case: &Case,
        condition: Condition,
        of: &str,
        judges: &[String],
    ) -> Result<Option<Outcome<Reading>>> {
        let mut consultation = match self.consultation(case, condition, of).get()? {
            Some(Ok(consultation)) => consultation,
            unscored => return Ok(unscored.and_then(Outcome::err).map(Err)),
        };
        let ruling = self.vote(case, condition, of, judges)?;
        if !consultation.verdict.has_probabilities() && !judges.is_empty() {
            if consultation.answer.as_ref().is_some_and(|answer| answer.cut_off) {
                return Ok(Some(Err("there are no probabilities, and the answer was cut off".into())));
            }
            let Some(ruling) = &ruling else {
                let rulings = judges.iter().map(|judge| self.ruling(case, condition, of, judge).get());
                let failure = rulings.collect::<Result<Vec<_>>>()?.into_iter().flatten().find_map(Outcome::err);
                return Ok(failure.map(|why| Err(format!("there are no probabilities, and the judge failed: {why}"))));
            };
            consultation.verdict.judged = Some(ruling.named);
        }
        Ok(Some(Ok((consultation, ruling))))
    }

    pub fn trial<'a>(&'a self, task: Task, judge: &'a str) -> Slot<'a, Trial> {
        self.slot("trial", "labelled items", task.name(), "", judge)
    }

    fn slot<'a, T>(
        &'a self,
        stage: &'static str,
        subject: &'a str,
        condition: impl ToString,
        assistant: &'a str,
        judge: &'a str,
    ) -> Slot<'a, T> {
        let key = Key { stage, subject, condition: condition.to_string(), assistant, judge };
        Slot { store: &self.0, key, holds: PhantomData }
    }
}
