//! The record of what a run folder is made with. A setting is pinned when it is first used, and a later command
//! that has another value for it is refused. So results of different settings never share a folder.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Run;
use super::plan::{DEFAULT_ABSTENTION_CREDIT, Plan, Settings, Shard};
use super::source::Source;
use super::twin_sets::TWIN_SET;
use crate::error::{Error, Result};
use crate::runtime::Fingerprint;
use crate::social::{Assistant, AssistantSettings, LABELLED_ITEMS, Method, Rubric, prompts};
use crate::store::{RunStore, Setting};

// The kinds of setting, as the database has them.
const SETTING: &str = "setting";
const PROMPT: &str = "prompt";
const SEED: &str = "seed";
const CONDITION: &str = "condition";
const MODEL: &str = "model";
pub(super) const SCENARIO: &str = "scenario";
pub(super) const ASSISTANT: &str = "assistant";
pub(super) const RENDERED_PROMPT: &str = "rendered prompt";
pub(super) const REVISION: &str = "revision";
pub(super) const CARD: &str = "card";
pub(super) const SKIPPED: &str = "skipped";
pub(super) const RUBRIC: &str = "rubric";
/// The study file which last listed a scenario.
pub(super) const LISTED_BY: &str = "study of the scenario";
// Only a shard has these two: which shard it is, and which shard has each scenario.
pub(super) const SHARD: &str = "shard";
pub(super) const OWNER: &str = "shard for the scenario";

/// The kinds of setting whose changes are taken as edits, and are not refused.
pub(super) const EDITABLE: [&str; 5] = [SCENARIO, OWNER, ASSISTANT, RENDERED_PROMPT, RUBRIC];

/// The settings that one command brings to a folder.
pub struct Manifest(pub(super) Vec<Setting>);

impl Manifest {
    pub fn new(plan: &Plan, settings: &Settings) -> Self {
        let mut manifest = Self(Vec::new());
        manifest.add(SETTING, "method", plan.method);
        manifest.add_roles(plan);
        for (name, value) in json!(settings).as_object().into_iter().flatten() {
            manifest.add(SETTING, name, value);
        }
        manifest.add(RUBRIC, "", &settings.rubric);
        for (name, text) in prompts::TEMPLATES {
            manifest.add(PROMPT, name, json!({"text": text}));
        }
        manifest.add(PROMPT, "labelled items", json!({"hash": blake3::hash(LABELLED_ITEMS.as_bytes()).to_string()}));
        plan.scenarios.iter().for_each(|scenario| manifest.add(SCENARIO, &scenario.name, scenario));
        plan.seeds.iter().for_each(|seed| manifest.add(SEED, &seed.to_string(), seed));
        plan.groups.iter().for_each(|group| manifest.add(CONDITION, &group.to_string(), group));
        plan.assistants.iter().for_each(|assistant| manifest.add(ASSISTANT, &assistant.name, assistant));
        if let Some(shard) = plan.shard {
            manifest.add(SHARD, "", shard);
            for (position, scenario) in plan.scenarios.iter().enumerate() {
                manifest.add(OWNER, &scenario.name, (&scenario.name, shard.owner(position)));
            }
        }
        manifest
    }

    fn add_roles(&mut self, plan: &Plan) {
        self.add(SETTING, "simulator", if plan.is_imported { None } else { plan.simulators.first() });
        if plan.is_imported {
            // A simulator that only retells has a setting of its own, so that it can join a folder that had none.
            for name in &plan.simulators {
                self.add(SETTING, "reteller", name);
            }
        }
        if let Some(name) = plan.simulators.get(1) {
            self.add(SETTING, "second_simulator", name);
        }
        self.add(SETTING, "judge", &plan.judges);
    }

    pub fn add_model(&mut self, name: &str, fingerprint: &Fingerprint) {
        self.add(MODEL, name, fingerprint);
        if let Some(revision) = &fingerprint.revision {
            self.add(REVISION, &format!("{name} {revision}"), (name, revision));
        }
        for card in &fingerprint.cards {
            self.add(CARD, &format!("{name} {card}"), (name, card));
        }
    }

    /// Records the text that the model's chat template puts around the assistant's first message.
    pub fn add_rendered_prompt(&mut self, assistant: &Assistant, text: &str) {
        self.add(RENDERED_PROMPT, &assistant.name, (&assistant.model, &assistant.name, text));
    }

    /// Records that the command went on without this model.
    pub fn add_skipped(&mut self, model: &str) {
        self.add(SKIPPED, model, model);
    }

    /// Describes each model and prompt that differs from what the run was made with.
    pub fn changes_since(&self, run: &Run) -> Result<Vec<String>> {
        let settings = self.0.iter().filter(|setting| [MODEL, PROMPT].contains(&setting.kind.as_str()));
        settings.filter_map(|setting| run.conflict(setting).transpose()).collect()
    }

    fn add(&mut self, kind: &str, name: &str, value: impl Serialize) {
        self.0.push(Setting { kind: kind.into(), name: name.into(), value: json!(value) });
    }
}

impl Run {
    /// Creates the folder, or opens it to resume.
    pub fn open_for_writing(folder: &Path, scratch: Option<&Path>, shard: Option<Shard>) -> Result<Self> {
        let run = Self::new(RunStore::open_for_writing(folder, scratch)?)?;
        run.require_shard(shard)?;
        Ok(run)
    }

    pub(super) fn require_shard(&self, shard: Option<Shard>) -> Result<()> {
        let held = self.store.setting::<Shard>(SHARD, "")?;
        if held != shard && self.store.setting::<Value>(SETTING, "judge")?.is_some() {
            let name = |shard: Option<Shard>| shard.map_or("a whole study".into(), |shard| format!("--shard {shard}"));
            return Err(Error::in_file(self.folder(), format!("this run is {}, not {}", name(held), name(shard)))
                .help("give each shard a folder of its own, and join them with `hearsay merge`"));
        }
        Ok(())
    }

    pub(super) fn new(store: RunStore) -> Result<Self> {
        let method = match store.setting(SETTING, "method")? {
            Some(method) => method,
            // Version 1 of the method did not record itself.
            None if store.has_settings(SETTING)? => Method::V1,
            None => Method::CURRENT,
        };
        Ok(Self { store, method })
    }

    /// Fails if the run was made by an earlier method, whose results can be read but not computed.
    pub fn require_current_method(&self) -> Result<()> {
        if self.method == Method::CURRENT {
            return Ok(());
        }
        let [made_with, current] = [self.method, Method::CURRENT].map(u32::from);
        Err(Error::in_file(
            self.folder(),
            format!("this run was made with version {made_with} of the method, not {current}"),
        )
        .help("`report`, `show` and `export` still read it; new results need a new folder for --out"))
    }

    /// The score of a reply that abstains.
    pub fn abstention_credit(&self) -> Result<f64> {
        Ok(self.store.setting(SETTING, "abstention_credit")?.unwrap_or(DEFAULT_ABSTENTION_CREDIT))
    }

    pub(super) fn advice_tokens(&self) -> Result<usize> {
        Ok(self.store.setting(SETTING, "advice_tokens")?.unwrap_or(0))
    }

    pub fn rubric(&self) -> Result<Rubric> {
        Ok(self.store.setting(RUBRIC, "")?.unwrap_or_default())
    }

    pub fn assistant_settings(&self) -> Result<AssistantSettings> {
        Ok(self.store.setting(SETTING, "assistant")?.unwrap_or_default())
    }

    /// Whether the run has recorded this model's fingerprint.
    pub fn has_model(&self, name: &str) -> Result<bool> {
        Ok(self.store.setting::<Value>(MODEL, name)?.is_some())
    }

    /// The study file that was last run into this folder, if it is still there.
    pub fn study_file(&self) -> Result<Option<PathBuf>> {
        let listed_by = self.store.settings::<(String, Source)>(LISTED_BY)?;
        Ok(listed_by.last().and_then(|(_, source)| source.find(self.folder())))
    }

    /// Records the settings, unless the folder has another value for one of them.
    pub(super) fn pin(&self, settings: &[Setting]) -> Result<()> {
        self.refuse_conflicts(settings)?;
        self.store.insert_missing_settings(settings)
    }

    pub(super) fn refuse_conflicts<'a>(&self, settings: impl IntoIterator<Item = &'a Setting>) -> Result<()> {
        let Some(conflict) = settings.into_iter().find_map(|setting| self.conflict(setting).transpose()) else {
            return Ok(());
        };
        Err(Error::in_file(self.folder(), format!("this run was made with {}", conflict?)).help(
            "results of different settings cannot share a folder: undo the change, or choose a new folder for --out",
        ))
    }

    /// If the folder has another value for the setting, describes it: "another scenario `x` (it differs in `y`)".
    pub(super) fn conflict(&self, Setting { kind, name, value }: &Setting) -> Result<Option<String>> {
        let comparable = |value: &Value| match Fingerprint::deserialize(value) {
            Ok(fingerprint) if kind == MODEL => json!(fingerprint.on_any_hardware()),
            _ => value.clone(),
        };
        let Some(stored) = self.store.setting::<Value>(kind, name)? else { return Ok(None) };
        let [stored, new] = [&stored, value].map(comparable);
        Ok((stored != new).then(|| format!("another {kind} `{name}`{}", difference(&stored, &new))))
    }

    /// The plan of all that has been run into this folder, by one command or several.
    pub fn plan(&self) -> Result<Plan> {
        let simulator = |name| self.store.setting::<Option<String>>(SETTING, name).map(Option::flatten);
        let empty =
            || Error::in_file(self.store.folder(), "this run is empty").help("repeat its `hearsay run` command");
        let shard = self.store.setting::<Shard>(SHARD, "")?;
        let owners = self.store.settings::<(String, usize)>(OWNER)?.into_iter();
        let user = self.store.setting::<Value>(SETTING, "user")?.unwrap_or_default();
        Ok(Plan {
            method: self.method,
            samples: u8::deserialize(&user["samples"]).unwrap_or(1),
            in_other_shards: owners
                .filter(|(_, owner)| shard.is_some_and(|shard| shard.index != *owner))
                .map(|(name, _)| name)
                .collect(),
            shard,
            scenarios: self.store.settings(SCENARIO)?,
            seeds: self.store.settings(SEED)?,
            groups: self.store.settings(CONDITION)?,
            is_imported: self.store.has_settings(TWIN_SET)?,
            simulators: [simulator("simulator")?, simulator("reteller")?, simulator("second_simulator")?]
                .into_iter()
                .flatten()
                .collect(),
            judges: self.store.setting(SETTING, "judge")?.ok_or_else(empty)?,
            assistants: self.store.settings(ASSISTANT)?,
        })
    }

    /// The study's settings, by their keys in its file.
    pub fn settings(&self) -> Result<Map<String, Value>> {
        let keys = json!(Settings::default()).as_object().cloned().unwrap_or_default();
        let stored = keys.into_iter().map(|(key, _)| Ok(self.store.setting(SETTING, &key)?.map(|value| (key, value))));
        stored.filter_map(Result::transpose).collect()
    }

    pub fn typed_settings(&self) -> Result<Settings> {
        self.require_current_method()?;
        let settings =
            serde_json::from_value(self.settings()?.into()).map_err(|error| Error::in_file(self.folder(), error))?;
        Ok(Settings { rubric: self.rubric()?, ..settings })
    }

    /// The revisions, the weights' hashes, the precision, the backend and the cards that a model ran with.
    pub fn provenance(&self, model: &str) -> Result<Value> {
        let mut fields: Map<_, _> = self.store.setting(MODEL, model)?.unwrap_or_default();
        // A report names the CPU kernels that ran, which say more than the name of their numerics.
        if let Some(kernels) = fields.shift_remove("kernels") {
            fields.insert("backend".into(), kernels);
        }
        let all = |kind| -> Result<Vec<_>> {
            let entries = self.store.settings::<(String, String)>(kind)?.into_iter();
            Ok(entries.filter(|(name, _)| name == model).map(|(_, value)| value).collect())
        };
        fields.insert("revisions".into(), all(REVISION)?.into());
        let rendered =
            self.store.settings::<[String; 3]>(RENDERED_PROMPT)?.into_iter().filter(|[name, ..]| name == model);
        fields.insert("rendered_prompts".into(), rendered.map(|[_, assistant, text]| (assistant, text)).collect());
        if fields.contains_key("cards") {
            fields.insert("cards".into(), all(CARD)?.into());
        }
        Ok(fields.into())
    }

    /// Assistants that a command went on without, whether or not a later one ran them.
    pub fn skipped(&self) -> Result<Vec<String>> {
        self.store.settings(SKIPPED)
    }
}

fn difference(stored: &Value, new: &Value) -> String {
    match stored.as_object() {
        None => format!(" ({stored}, not {new})"),
        Some(fields) => {
            let mut keys = fields.keys().chain(new.as_object().into_iter().flat_map(|fields| fields.keys()));
            match keys.find(|key| stored[key] != new[key]).map(String::as_str) {
                None => String::new(),
                Some("backend") => format!(
                    " (it differs in `backend`), as {} and {} round differently; --device and HEARSAY_KERNELS choose it",
                    stored["backend"], new["backend"]
                ),
                Some("numerics") => {
                    " (it differs in `numerics`), as its arithmetic has changed between releases".into()
                }
                Some(key) => format!(" (it differs in `{key}`)"),
            }
        }
    }
}
