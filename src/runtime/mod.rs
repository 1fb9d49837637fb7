//! Puts a model together: its files and the engine that runs them, or its endpoint, with the call cache in front.
//!
//! Start with `Models::open` for [`Runtime`]. `setup` builds a `Runtime` from a user's options, `fingerprint` says
//! which calls a model may share, and `imported` lets an imported cache stand in for a model that is not here.
//! `memory` says what fits.

mod fingerprint;
mod imported;
mod location;
mod memory;
mod setup;

use std::cell::RefCell;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub use self::fingerprint::Fingerprint;
pub use self::memory::shared_budget;
pub use self::setup::{Devices, Setup, cache_folder, is_offline};
use crate::endpoint::{ApiKey, BatchFolder, BatchModel, Endpoint};
use crate::engine::{Engine, Metrics, Options, TrainableModel, Tuning};
use crate::error::{Error, Result};
use crate::llm::{Llm, Unavailable};
use crate::models::{Downloads, ModelFiles, ModelName, Template};
use crate::store::{Cache, Cached, CallCounter, CallCounts, ModelCache};

/// What a study needs of models. Tests put scripted ones behind it.
pub trait Models {
    /// Fetches and checks the model without loading it.
    fn prepare(&self, model: &ModelName) -> Result<Fingerprint>;
    /// The number of jobs that keeps the local models busy.
    fn max_jobs(&self) -> usize;
    /// The calls to all models so far.
    fn call_counts(&self) -> CallCounts {
        CallCounts::default()
    }
    /// Names the run that the models opened from now on work for.
    fn set_run(&self, _id: String) {}
    /// Opens a model, which loads at its first uncached call and unloads when it is dropped. It leaves memory for
    /// the model `beside` it.
    fn open(&self, model: &ModelName, beside: Option<&ModelName>) -> Result<Box<dyn Llm + '_>>;
    /// Whether each of two models may be opened `beside` the other. No model is loaded when this is asked.
    fn fit_together(&self, models: [&ModelName; 2]) -> Result<bool>;
    /// How many sequences of so many tokens a model's caches would hold if it were opened now, with this `beside`. It is
    /// `None` if the model has no cache here.
    fn sequences_held(&self, _model: &ModelName, _beside: Option<&ModelName>, _tokens: usize) -> Result<Option<usize>> {
        Ok(None)
    }
    /// Whether two models share no device, and so may work at the same time.
    fn share_no_device(&self, _: [&ModelName; 2]) -> bool {
        false
    }
    /// Renders a first message with the system prompt `system`. Returns `None` if the chat template is not here.
    fn preview_prompt(&self, _model: &ModelName, _system: &str) -> Option<String> {
        None
    }
}

pub struct Runtime {
    pub options: Options,
    /// The options that replace `options` for each model that has devices of its own, keyed by its name.
    options_by_model: HashMap<String, Options>,
    pub downloads: Downloads,
    pub cache: Option<Rc<Cache>>,
    pub metrics: Metrics,
    pub calls: CallCounter,
    /// If this is set, the cache neither stores nor serves scores that have no log-probabilities.
    pub needs_logprobs: bool,
    /// The id of the run that is being written.
    run_id: RefCell<Option<String>>,
    /// The batch folders that have been opened. Each stays open, as a model may be opened for several roles.
    batches: RefCell<BTreeMap<PathBuf, Rc<BatchFolder>>>,
}

impl Runtime {
    pub fn options_of(&self, model: &ModelName) -> &Options {
        self.options_by_model.get(&model.name).unwrap_or(&self.options)
    }

    pub fn describe_device(&self) -> Result<String> {
        let describe = |options: &Options| -> Result<_> {
            let hardware = options.devices().map(|kernels| kernels.hardware()).collect::<Result<Vec<_>>>()?;
            Ok(format!("{} ({})", hardware.join(" and "), options.kernels.name()))
        };
        let others =
            self.options_by_model.iter().map(|(model, options)| Ok(format!("; {model} on {}", describe(options)?)));
        Ok(format!("running on {}{}", describe(&self.options)?, others.collect::<Result<String>>()?))
    }

    /// The kernels and the precision, which a measured speed holds for.
    pub fn speed_key(&self, model: &ModelName) -> String {
        format!("{} {}", self.options_of(model).kernels.name(), self.options.precision.name())
    }

    pub fn trainable(&self, model: &ModelName, tuning: Tuning, seed: u64) -> Result<TrainableModel> {
        TrainableModel::load(self.engine(model, &self.downloads, None)?.0, tuning, seed)
    }

    fn engine(&self, model: &ModelName, downloads: &Downloads, memory: Option<u64>) -> Result<(Engine, ModelFiles)> {
        let files = ModelFiles::locate(&model.source, downloads)?;
        let thinking = self.thinking_of(model);
        let memory = memory.or(self.options.memory);
        let options = Options { thinking, memory, ..self.options_of(model).clone() };
        Ok((Engine::open(&model.name, files.clone(), options, self.metrics.clone())?, files))
    }

    fn imported_fingerprint(&self, model: &ModelName) -> Result<Option<Fingerprint>> {
        self.cache.as_ref().map_or(Ok(None), |cache| imported::fingerprint(model, &self.options, cache))
    }

    fn batch_folder(&self, path: &Path) -> Result<Rc<BatchFolder>> {
        Ok(Rc::clone(match self.batches.borrow_mut().entry(path.into()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Rc::new(BatchFolder::open(path)?)),
        }))
    }

    /// The number of calls that wait in each batch folder that has any.
    pub fn waiting(&self) -> Vec<(PathBuf, usize)> {
        let batches = self.batches.borrow();
        batches.iter().map(|(path, folder)| (path.clone(), folder.waiting())).filter(|(_, calls)| *calls > 0).collect()
    }

    /// Fails, with what to do next, if any call waits for a batch result.
    pub fn check_none_waiting(&self) -> Result<()> {
        let folders = self.waiting().into_iter().map(|(path, calls)| format!("{calls} in {}", path.display()));
        match Vec::from_iter(folders).join(", ") {
            folders if folders.is_empty() => Ok(()),
            folders => Err(Error::failure(format!("calls are waiting for their batch results: {folders}"))
                .help("run each requests-N.jsonl as a batch job, put its output in `results` beside it, and repeat this command")),
        }
    }

    /// Fails as [`Models::prepare`] would, as far as that can be told without downloading or reading any weights.
    pub fn check_without_download(&self, model: &ModelName) -> Result<()> {
        if let Some(settings) = model.endpoint() {
            settings.batch.as_deref().filter(|path| path.exists()).map(|path| self.batch_folder(path)).transpose()?;
            return ApiKey::of(&model.name, settings).map(drop);
        } else if self.imported_fingerprint(model)?.is_some() {
            return Ok(());
        } else if !model.is_present() && model.may_be_downloaded() && !matches!(self.downloads, Downloads::Forbidden) {
            return self.check_fit_before_download(model);
        }
        self.engine(model, &Downloads::Forbidden, None)?.0.check_ready()
    }

    fn thinking_of(&self, model: &ModelName) -> Option<usize> {
        model.thinking.or(self.options.thinking)
    }

    /// Puts the call cache in front of `llm`. An endpoint with no `revision` may serve another model at any time, so
    /// its calls are kept for one run alone, and outside a run they are not kept.
    pub fn cached<L: Llm + 'static>(
        &self,
        model: &ModelName,
        llm: L,
        fingerprint: impl FnOnce(&L, &Cache) -> Result<Fingerprint>,
    ) -> Result<Box<dyn Llm>> {
        let is_shared = model.endpoint().is_none_or(|settings| settings.revision.is_some());
        let run = if is_shared { None } else { self.run_id.borrow().clone() };
        let mut model_cache = None;
        if let Some(cache) = &self.cache
            && (is_shared || run.is_some())
        {
            let opened = fingerprint(&llm, cache)?.open_cache(model, &self.options, cache, run)?;
            model_cache = Some(ModelCache { needs_logprobs: self.needs_logprobs, ..opened });
        }
        Ok(Box::new(Cached::new(llm, model_cache, self.calls.clone())))
    }
}

impl Models for Runtime {
    fn prepare(&self, model: &ModelName) -> Result<Fingerprint> {
        if let Some(settings) = model.endpoint() {
            // A damaged file of results is refused before any work.
            settings.batch.as_deref().map(|path| self.batch_folder(path)).transpose()?;
            return ApiKey::of(&model.name, settings)
                .map(|_| Fingerprint::of_endpoint(model, settings, self.thinking_of(model)));
        } else if let Some(fingerprint) = self.imported_fingerprint(model)? {
            return Ok(fingerprint);
        }
        self.check_fit_before_download(model)?;
        let (engine, files) = self.engine(model, &self.downloads, None)?;
        engine.check_ready()?;
        let cache = self.cache.as_ref().ok_or_else(|| Error::failure("a study needs the call cache"))?;
        Fingerprint::of_files(model, &files, &engine, self.options_of(model), cache)
    }

    fn preview_prompt(&self, model: &ModelName, system: &str) -> Option<String> {
        let template = Template::load(&ModelFiles::locate(&model.source, &Downloads::Forbidden).ok()?).ok()?;
        template.preview(system, self.thinking_of(model).is_some()).ok()
    }

    /// This is twice the sequences that the devices batch, so that work is waiting whenever a sequence ends.
    fn max_jobs(&self) -> usize {
        let sequences = |options: &Options| options.max_batch * options.devices().count();
        2 * self.options_by_model.values().map(sequences).fold(sequences(&self.options), usize::max)
    }

    fn call_counts(&self) -> CallCounts {
        self.calls.read()
    }

    fn set_run(&self, id: String) {
        self.run_id.replace(Some(id));
    }

    fn fit_together(&self, models: [&ModelName; 2]) -> Result<bool> {
        let takes_no_room = |model: &&ModelName| model.endpoint().is_some() || !model.is_present();
        Ok(models.iter().any(takes_no_room) || self.share_no_device(models) || self.budget_beside(models)?.is_some())
    }

    fn sequences_held(&self, model: &ModelName, beside: Option<&ModelName>, tokens: usize) -> Result<Option<usize>> {
        let Some(footprint) = model.is_present().then(|| self.footprint(model)).flatten() else { return Ok(None) };
        let options = Options { memory: self.budget(model, beside)?, ..self.options_of(model).clone() };
        // A model that does not fit says so at its first call.
        let cache = footprint.plan(&options).cache_size(&model.name, &options).ok();
        Ok(cache.map(|cache| cache.sequences_of(tokens) * options.devices().count()))
    }

    fn share_no_device(&self, [a, b]: [&ModelName; 2]) -> bool {
        self.options_of(a).devices().all(|a| self.options_of(b).devices().all(|b| a.location() != b.location()))
    }

    fn open(&self, model: &ModelName, beside: Option<&ModelName>) -> Result<Box<dyn Llm + '_>> {
        if let Some(settings) = model.endpoint() {
            let thinking = self.thinking_of(model);
            let fingerprint = Fingerprint::of_endpoint(model, settings, thinking);
            let Some(path) = &settings.batch else {
                return self.cached(model, Endpoint::new(&model.name, settings, thinking)?, |_, _| Ok(fingerprint));
            };
            let batch = BatchModel { folder: self.batch_folder(path)?, settings: settings.clone(), thinking };
            return self.cached(model, batch, |_, _| Ok(fingerprint));
        } else if let Some(fingerprint) = self.imported_fingerprint(model)? {
            // A call that the cache lacks fails alone, and the model's other calls go on. Such gaps are expected: a
            // call that failed on the exporting machine, for example for being too long, was never stored.
            let absent = Error::call(format!(
                "the imported cache lacks this call, and the model is not here; `hearsay models pull {}` fetches it",
                model.name
            ));
            return self.cached(model, Unavailable(absent), |_, _| Ok(fingerprint));
        }
        let (engine, files) = self.engine(model, &self.downloads, self.budget(model, beside)?)?;
        self.cached(model, engine, |engine, cache| {
            Fingerprint::of_files(model, &files, engine, self.options_of(model), cache)
        })
    }
}
