//! Puts a model together: its files and the engine that runs them, or its endpoint, and the call cache in
//! front.

use std::path::PathBuf;
use std::rc::Rc;

use indicatif::HumanBytes;
use serde::{Deserialize, Serialize};

use crate::endpoint::{self, Endpoint, Key};
use crate::engine::{Engine, Meter, Options, Precision, Tunable, Tuning};
use crate::error::{Error, Result};
use crate::llm::Llm;
use crate::models::{Downloads, EndpointSettings, ModelFiles, ModelName, ModelSource, hashes};
use crate::store::{Cache, Cached, Calls};

/// Everything besides the request that decides a reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// BLAKE3 of each weights file.
    pub weights: Vec<String>,
    pub config_and_tokenizer: String,
    pub precision: String,
    pub backend: String,
    pub numerics: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thinking: Option<usize>,
    /// The hub's repo and commit. They decide nothing, as equal files give equal replies.
    #[serde(skip)]
    pub revision: Option<String>,
}

impl Fingerprint {
    fn of_endpoint(model: &ModelName, settings: &EndpointSettings) -> Self {
        let revision = settings.revision.clone().unwrap_or_else(|| settings.origin());
        Self {
            weights: Vec::new(),
            config_and_tokenizer: endpoint::identity(&model.name, settings).to_string(),
            precision: "unknown".into(),
            backend: "endpoint".into(),
            numerics: endpoint::VERSION,
            thinking: model.thinking,
            revision: Some(format!("{}@{revision}", settings.model)),
        }
    }
}

/// What a study needs of models. Tests put scripted ones behind it.
pub trait Models {
    /// Fetches and checks the model without loading it.
    fn prepare(&self, model: &ModelName) -> Result<Fingerprint>;
    /// The model loads at its first uncached call, and unloads when this is dropped.
    fn open(&self, model: &ModelName, beside: Option<&ModelName>) -> Result<Box<dyn Llm + '_>>;
    /// Whether each may be opened `beside` the other. Nothing is loaded when this is asked.
    fn fit_together(&self, models: [&ModelName; 2]) -> Result<bool>;
}

pub struct Runtime {
    pub options: Options,
    pub downloads: Downloads,
    pub cache: Option<Rc<Cache>>,
    pub meter: Meter,
    pub calls: Calls,
}

impl Runtime {
    pub fn describe_device(&self) -> Result<String> {
        Ok(format!("running on {} ({})", self.options.kernels.hardware()?, self.options.kernels.name()))
    }

    /// What a measured speed holds for.
    pub fn setup(&self) -> String {
        format!("{} {}", self.options.kernels.name(), self.options.precision.name())
    }

    /// Jobs of a study to work on at once: twice the batch, so that work is waiting whenever a sequence ends.
    pub fn in_flight(&self) -> usize {
        2 * self.options.max_batch
    }

    /// Memory that a model may take.
    pub fn room(&self) -> Result<u64> {
        Ok(self.options.kernels.free_bytes()?.min(self.options.memory.unwrap_or(u64::MAX)))
    }

    /// The least that a model runs in. For one that is not here, that of its weights, if its size is known.
    pub fn memory_needed(&self, model: &ModelName) -> Option<u64> {
        let bytes_each = if self.options.precision == Precision::Q8 { 1.06 } else { 2.0 };
        if model.endpoint().is_some() {
            return Some(0);
        } else if model.is_present() {
            return self.engine(model, &Downloads::Forbidden, None).and_then(|(engine, _)| engine.least_bytes()).ok();
        }
        model.billions.map(|billions| (billions * 1e9 * bytes_each) as u64)
    }

    /// Memory for the KV caches of two models at once, if there is enough to be worth it.
    fn spare_beside(&self, models: [&ModelName; 2]) -> Result<Option<u64>> {
        let (room, needed) =
            (self.room()?, models.into_iter().map(|model| self.memory_needed(model)).sum::<Option<u64>>());
        Ok(needed.filter(|needed| *needed <= room / 4 * 3).map(|needed| (room - needed) / 4 * 3))
    }

    pub fn tunable(&self, model: &ModelName, tuning: Tuning, seed: u64) -> Result<Tunable> {
        Tunable::load(self.engine(model, &self.downloads, None)?.0, tuning, seed)
    }

    fn engine(&self, model: &ModelName, downloads: &Downloads, memory: Option<u64>) -> Result<(Engine, ModelFiles)> {
        let files = ModelFiles::locate(&model.source, downloads)?;
        let (thinking, memory) = (model.thinking.or(self.options.thinking), memory.or(self.options.memory));
        let options = Options { thinking, memory, ..self.options.clone() };
        Ok((Engine::open(&model.name, files.clone(), options, self.meter.clone())?, files))
    }

    fn fingerprint(
        &self,
        model: &ModelName,
        engine: &Engine,
        files: &ModelFiles,
        cache: &Cache,
    ) -> Result<Fingerprint> {
        let record = hashes::Record::of(&files.folder);
        let is_from_hub = matches!(model.source, ModelSource::Hub(_));
        let hash = |path: &PathBuf| {
            cache.file_hash(path, || {
                let hash = hashes::blake3_of(path)?;
                if is_from_hub {
                    record.check_content(path, &hash)?;
                }
                Ok(hash)
            })
        };
        Ok(Fingerprint {
            weights: files.weights.iter().map(hash).collect::<Result<_>>()?,
            config_and_tokenizer: files.small_files_hash()?.to_string(),
            precision: self.options.precision.name().into(),
            // VNNI only makes one instruction of two.
            backend: self.options.kernels.name().trim_end_matches("-vnni").into(),
            numerics: engine.numerics(),
            thinking: engine.thinking()?,
            revision: match &model.source {
                ModelSource::Hub(repo) => Some(format!("{repo}@{}", hashes::file_name(&files.folder))),
                _ => None,
            },
        })
    }

    fn cached<L: Llm + 'static>(
        &self,
        llm: L,
        fingerprint: impl Fn(&L, &Cache) -> Result<Fingerprint>,
    ) -> Result<Box<dyn Llm>> {
        let keyed = |cache: &Rc<Cache>| -> Result<_> {
            let fingerprint = serde_json::to_vec(&fingerprint(&llm, cache)?).map_err(Error::failure)?;
            Ok((Rc::clone(cache), blake3::hash(&fingerprint)))
        };
        let cache = self.cache.as_ref().map(keyed).transpose()?;
        Ok(Box::new(Cached::new(llm, cache, self.calls.clone())))
    }

    /// Spares a long download whose model could not be loaded anyway.
    fn refuse_hopeless_download(&self, model: &ModelName) -> Result<()> {
        if matches!(self.downloads, Downloads::Forbidden) || model.is_present() {
            return Ok(());
        }
        let room = self.room()?;
        let Some(needs) = self.memory_needed(model).filter(|needs| *needs > room) else { return Ok(()) };
        let (name, needs, room) = (&model.name, HumanBytes(needs), HumanBytes(room));
        Err(Error::failure(format!("`{name}` has about {needs} of weights, but there is room for {room}"))
            .help("use --precision q8 or smaller models; --skip-unfit goes on without such assistants"))
    }
}

impl Models for Runtime {
    fn prepare(&self, model: &ModelName) -> Result<Fingerprint> {
        if let Some(settings) = model.endpoint() {
            return Key::of(&model.name, settings).map(|_| Fingerprint::of_endpoint(model, settings));
        }
        self.refuse_hopeless_download(model)?;
        let (engine, files) = self.engine(model, &self.downloads, None)?;
        engine.check_ready()?;
        let cache = self.cache.as_ref().ok_or_else(|| Error::failure("a study needs the call cache"))?;
        self.fingerprint(model, &engine, &files, cache)
    }

    fn fit_together(&self, models: [&ModelName; 2]) -> Result<bool> {
        Ok(models.iter().any(|model| model.endpoint().is_some()) || self.spare_beside(models)?.is_some())
    }

    fn open(&self, model: &ModelName, beside: Option<&ModelName>) -> Result<Box<dyn Llm + '_>> {
        if let Some(settings) = model.endpoint() {
            let endpoint = Endpoint::new(&model.name, settings, model.thinking)?;
            return self.cached(endpoint, |_, _| Ok(Fingerprint::of_endpoint(model, settings)));
        }
        let spare = beside
            .filter(|other| other.endpoint().is_none())
            .map(|other| self.spare_beside([model, other]))
            .transpose()?
            .flatten();
        let share = spare.and_then(|spare| Some(self.memory_needed(model)? + spare / 2));
        let (engine, files) = self.engine(model, &self.downloads, share)?;
        self.cached(engine, |engine, cache| self.fingerprint(model, engine, &files, cache))
    }
}
