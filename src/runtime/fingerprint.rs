//! A model's fingerprint: everything besides the request that decides a reply. Its hash keys the model's calls in
//! the cache, and a run folder records it, so that results of different models are never mixed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::location::checkpoint_location;
use crate::endpoint;
use crate::engine::{Engine, Kernels, Options};
use crate::error::{Error, Result};
use crate::models::{EndpointSettings, ModelFiles, ModelName, ModelSource, hashes};
use crate::store::{Cache, ModelEntry, Shelf};

/// The JSON of this struct is hashed, so a change in the fields' names or order changes every cache key.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// The BLAKE3 hash of each weights file, followed by that of any LoRA adapter.
    pub weights: Vec<String>,
    pub config_and_tokenizer: String,
    /// See [`Engine::interpretation`]. It is empty for most models.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub interpretation: BTreeMap<String, String>,
    pub precision: String,
    pub backend: String,
    /// The version of the engine's arithmetic, or of the requests to an endpoint.
    pub numerics: u32,
    /// The kinds of GPU that compute. cuBLAS picks its methods by the card, so each kind has calls of its own.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub cards: BTreeSet<String>,
    /// The thinking budget, in tokens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thinking: Option<usize>,
    /// The hub's repo and commit. They decide nothing, as equal files give equal replies.
    #[serde(skip)]
    pub revision: Option<String>,
}

impl Fingerprint {
    pub(super) fn of_endpoint(model: &ModelName, settings: &EndpointSettings, thinking: Option<usize>) -> Self {
        let revision = settings.revision.clone().unwrap_or_else(|| settings.origin());
        Self {
            weights: Vec::new(),
            config_and_tokenizer: endpoint::identity(&model.name, settings).to_string(),
            interpretation: BTreeMap::new(),
            precision: "unknown".into(),
            backend: "endpoint".into(),
            numerics: endpoint::VERSION,
            cards: BTreeSet::new(),
            thinking,
            revision: Some(format!("{}@{revision}", settings.model)),
        }
    }

    pub(super) fn of_files(
        model: &ModelName,
        files: &ModelFiles,
        engine: &Engine,
        options: &Options,
        cache: &Cache,
    ) -> Result<Self> {
        let is_from_hub = matches!(model.source, ModelSource::Hub(_));
        let hash = |path: &PathBuf| {
            cache.file_hash(path, || {
                let hash = hashes::blake3_of(path)?;
                let base = files.hub_base().map(|(_, base)| base).filter(|base| base.weights.contains(path));
                if let Some(snapshot) = base.or(is_from_hub.then_some(files)) {
                    hashes::Record::of(&snapshot.folder).check_content(path, &hash)?;
                }
                Ok(hash)
            })
        };
        Ok(Self {
            weights: files.weights.iter().chain(&files.adapter).map(hash).collect::<Result<_>>()?,
            config_and_tokenizer: files.small_files_hash()?.to_string(),
            interpretation: engine.interpretation()?,
            precision: options.precision.name().into(),
            // VNNI only makes one instruction of two.
            backend: options.kernels.name().trim_end_matches("-vnni").into(),
            numerics: engine.numerics(),
            cards: options
                .devices()
                .filter(|kernels| kernels.is_gpu())
                .map(Kernels::hardware)
                .collect::<Result<_>>()?,
            thinking: engine.thinking()?,
            revision: match &model.source {
                ModelSource::Hub(repo) => Some(format!("{repo}@{}", hashes::file_name(&files.folder))),
                _ => None,
            },
        })
    }

    pub(super) fn of_entry(entry: &ModelEntry) -> Option<Self> {
        serde_json::from_str(&entry.fingerprint).ok()
    }

    /// Our CPU kernels give the same bits on every instruction set, so a run may move between different nodes.
    fn on_any_cpu(&self) -> Self {
        let backend = if self.backend.starts_with("cpu/") { "cpu" } else { &self.backend };
        Self { backend: backend.into(), revision: None, ..self.clone() }
    }

    /// What the results of one run folder must share. Cards differ from one another as batches do on one card, so a
    /// run may be resumed or sharded on another kind, and its folder lists them all.
    pub fn on_any_hardware(&self) -> Self {
        Self { cards: BTreeSet::new(), ..self.on_any_cpu() }
    }

    /// Records that the model is in use, and returns its view of the cache.
    pub(super) fn open_cache(
        &self,
        model: &ModelName,
        options: &Options,
        cache: &Rc<Cache>,
        run: Option<String>,
    ) -> Result<Shelf> {
        let entry = ModelEntry {
            name: model.name.clone(),
            setup: setup(model, options),
            fingerprint: serde_json::to_string(self).map_err(Error::failure)?,
            revision: self.revision.clone().or_else(|| checkpoint_location(model)),
            is_imported: false,
        };
        cache.record_use(&entry)?;
        let mut alike = Vec::new();
        for other in cache.models()?.iter().filter(|other| other.fingerprint != entry.fingerprint) {
            let is_alike = Self::of_entry(other).is_some_and(|other| other.on_any_cpu() == self.on_any_cpu());
            if is_alike && !alike.contains(&other.hash()) {
                cache.record_use(other)?;
                alike.push(other.hash());
            }
        }
        Ok(Shelf {
            cache: Rc::clone(cache),
            model: entry.hash(),
            alike,
            run,
            is_deterministic: model.endpoint().is_none(),
            needs_logprobs: false,
        })
    }
}

/// The options that a user can ask for and that change a fingerprint: the precision and the thinking budget.
pub(super) fn setup(model: &ModelName, options: &Options) -> String {
    format!("{} {}", options.precision.name(), model.thinking.or(options.thinking).unwrap_or(0))
}
