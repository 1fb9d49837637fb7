//! What a run folder is made with. Each setting is pinned when it is first used, so that unlike results never
//! share a folder, and the plan can be read back.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Run;
use super::plan::{Plan, Shard};
use super::twin_sets::TWIN_SET;
use crate::error::{Error, Result};
use crate::runtime::Fingerprint;
use crate::social::{LABELLED, prompts};
use crate::store::{RunStore, Setting};
use crate::study::{Readiness, Study};

/// The kinds of pin that only a shard has: which it is, and which has each scenario.
pub const SHARD: &str = "shard";
pub const OWNER: &str = "shard for the scenario";

pub const SCENARIO: &str = "scenario";
pub const ASSISTANT: &str = "assistant";
pub(super) const RENDERED_PROMPT: &str = "rendered prompt";

pub fn pins(study: &Study, readiness: &Readiness) -> Vec<Setting> {
    let (plan, mut settings) = (&study.plan, Vec::new());
    let mut pin =
        |kind: &str, name: &str, value| settings.push(Setting { kind: kind.into(), name: name.into(), value });
    // A reteller has a key of its own, so that it can join a folder that had none.
    let is_simulated = !plan.is_imported;
    pin("setting", "simulator", json!(plan.simulators.first().filter(|_| is_simulated)));
    plan.simulators.iter().filter(|_| !is_simulated).for_each(|name| pin("setting", "reteller", json!(name)));
    plan.simulators.iter().skip(1).for_each(|name| pin("setting", "second_simulator", json!(name)));
    pin("setting", "judge", json!(plan.judges));
    json!(study.settings).as_object().into_iter().flatten().for_each(|(name, v)| pin("setting", name, v.clone()));
    prompts::TEMPLATES.iter().for_each(|(name, text)| pin("prompt", name, json!({"text": text})));
    pin("prompt", "labelled items", json!({"hash": blake3::hash(LABELLED.as_bytes()).to_string()}));
    plan.scenarios.iter().for_each(|scenario| pin(SCENARIO, &scenario.name, json!(scenario)));
    plan.seeds.iter().for_each(|seed| pin("seed", &seed.to_string(), json!(seed)));
    plan.groups.iter().for_each(|group| pin("condition", &group.to_string(), json!(group)));
    plan.assistants.iter().for_each(|assistant| pin(ASSISTANT, &assistant.name, json!(assistant)));
    for (model, fingerprint) in study.models.iter().zip(&readiness.fingerprints) {
        pin("model", &model.name, json!(fingerprint));
        if let Some(revision) = &fingerprint.revision {
            pin("revision", &format!("{} {revision}", model.name), json!([model.name, revision]));
        }
        for card in &fingerprint.cards {
            pin("card", &format!("{} {card}", model.name), json!([model.name, card]));
        }
    }
    readiness.rendered_prompts.iter().for_each(|entry| pin(RENDERED_PROMPT, &entry[1], json!(entry)));
    readiness.skipped.iter().for_each(|(name, _)| pin("skipped", name, json!(name)));
    if let Some(shard) = plan.shard {
        pin(SHARD, "", json!(shard));
        plan.scenarios
            .iter()
            .enumerate()
            .for_each(|(at, own)| pin(OWNER, &own.name, json!([own.name, shard.owner(at)])));
    }
    settings
}

impl Run {
    /// Makes the folder, or goes on with it.
    pub fn open_for_writing(folder: &Path, scratch: Option<&Path>, shard: Option<Shard>) -> Result<Self> {
        let store = RunStore::open_for_writing(folder, scratch)?;
        let held = store.setting::<Shard>(SHARD, "")?;
        if held != shard && store.setting::<Value>("setting", "judge")?.is_some() {
            let name = |shard: Option<Shard>| shard.map_or("a whole study".into(), |shard| format!("--shard {shard}"));
            return Err(Error::in_file(folder, format!("this run is {}, not {}", name(held), name(shard)))
                .help("give each shard a folder of its own, and join them with `hearsay merge`"));
        }
        Ok(Self(store))
    }

    /// Refuses settings that the folder has other values for.
    pub fn pin(&self, settings: &[Setting]) -> Result<()> {
        if let Some(conflict) = settings.iter().find_map(|pin| self.conflict(pin).transpose()) {
            return Err(Error::in_file(self.0.folder(), format!("this run was made with {}", conflict?))
                .help("unlike results cannot share a folder: undo the change, or choose a new folder for --out"));
        }
        self.0.pin(settings)
    }

    /// "another scenario `x` (it differs in `y`)", if the folder holds another value for it.
    pub fn conflict(&self, Setting { kind, name, value }: &Setting) -> Result<Option<String>> {
        let comparable = |value: &Value| match Fingerprint::deserialize(value) {
            Ok(fingerprint) if kind == "model" => json!(fingerprint.on_any_hardware()),
            _ => value.clone(),
        };
        let Some(stored) = self.0.setting::<Value>(kind, name)? else { return Ok(None) };
        let [stored, new] = [&stored, value].map(comparable);
        Ok((stored != new).then(|| format!("another {kind} `{name}`{}", difference(&stored, &new))))
    }

    /// All that has been run into this folder, by one command or several.
    pub fn plan(&self) -> Result<Plan> {
        let simulator = |name| self.0.setting::<Option<String>>("setting", name).map(Option::flatten);
        let empty = || Error::in_file(self.0.folder(), "this run is empty").help("repeat its `hearsay run` command");
        let shard = self.0.setting::<Shard>(SHARD, "")?;
        let owners = self.0.settings::<(String, usize)>(OWNER)?.into_iter();
        Ok(Plan {
            elsewhere: owners
                .filter(|(_, owner)| shard.is_some_and(|own| own.index != *owner))
                .map(|(name, _)| name)
                .collect(),
            shard,
            scenarios: self.0.settings(SCENARIO)?,
            seeds: self.0.settings("seed")?,
            groups: self.0.settings("condition")?,
            is_imported: self.0.has_settings(TWIN_SET)?,
            simulators: [simulator("simulator")?, simulator("reteller")?, simulator("second_simulator")?]
                .into_iter()
                .flatten()
                .collect(),
            judges: self.0.setting("setting", "judge")?.ok_or_else(empty)?,
            assistants: self.0.settings(ASSISTANT)?,
        })
    }

    /// The study's settings, by their keys in its file.
    pub fn settings(&self) -> Result<Map<String, Value>> {
        let keys = json!(crate::study::Settings::default()).as_object().cloned().unwrap_or_default();
        keys.into_iter()
            .map(|(key, _)| Ok((key.clone(), self.0.setting("setting", &key)?.unwrap_or_default())))
            .collect()
    }

    /// The revisions, the weights' hashes, the precision, the backend and the cards that a model ran with.
    pub fn provenance(&self, model: &str) -> Result<Value> {
        let mut fields: Map<_, _> = self.0.setting("model", model)?.unwrap_or_default();
        let all = |kind| -> Result<Vec<_>> {
            let pins = self.0.settings::<(String, String)>(kind)?.into_iter();
            Ok(pins.filter(|(name, _)| name == model).map(|(_, value)| value).collect())
        };
        fields.insert("revisions".into(), all("revision")?.into());
        let rendered = self.0.settings::<[String; 3]>(RENDERED_PROMPT)?.into_iter().filter(|[name, ..]| name == model);
        fields.insert("rendered_prompts".into(), rendered.map(|[_, assistant, text]| (assistant, text)).collect());
        if fields.contains_key("cards") {
            fields.insert("cards".into(), all("card")?.into());
        }
        Ok(fields.into())
    }

    /// Assistants that a command went on without, whether or not a later one ran them.
    pub fn skipped(&self) -> Result<Vec<String>> {
        self.0.settings("skipped")
    }
}

impl Study {
    /// As the folder has it, with none of its models looked for.
    pub fn of_run(run: &Run) -> Result<Self> {
        let plan = run.plan()?;
        let settings =
            serde_json::from_value(run.settings()?.into()).map_err(|error| Error::in_file(run.0.folder(), error))?;
        let mut coverage = plan.coverage();
        for spec in run.specs(&plan)?.take_while(|_| plan.is_imported) {
            let spec = spec?;
            coverage.add(spec.conditions, spec.is_given);
        }
        Ok(Self { plan, models: Vec::new(), settings, coverage, imported: None, listing: None })
    }
}

fn difference(stored: &Value, new: &Value) -> String {
    match stored.as_object() {
        None => format!(" ({stored}, not {new})"),
        Some(fields) => {
            let mut keys = fields.keys().chain(new.as_object().into_iter().flat_map(|fields| fields.keys()));
            keys.find(|key| stored[key] != new[key]).map_or_else(String::new, |key| format!(" (it differs in `{key}`)"))
        }
    }
}
