//! Puts a model together: its files and the engine that runs them, or its endpoint, and the call cache in
//! front.

mod fingerprint;
mod imported;
mod setup;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use indicatif::HumanBytes;

pub use self::fingerprint::Fingerprint;
pub use self::setup::{Devices, Setup, cache_folder, is_offline};
use crate::endpoint::{Endpoint, Key};
use crate::engine::{Engine, Meter, Options, Precision, Tunable, Tuning};
use crate::error::{Error, Result};
use crate::llm::{Llm, Unavailable};
use crate::models::{Downloads, ModelFiles, ModelName, Template};
use crate::store::{Cache, Cached, CallCounts, Calls, Shelf};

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
    /// The model loads at its first uncached call, and unloads when this is dropped.
    fn open(&self, model: &ModelName, beside: Option<&ModelName>) -> Result<Box<dyn Llm + '_>>;
    /// Whether each may be opened `beside` the other. Nothing is loaded when this is asked.
    fn fit_together(&self, models: [&ModelName; 2]) -> Result<bool>;
    /// Whether they share no device, and so may work at the same time.
    fn are_apart(&self, _: [&ModelName; 2]) -> bool {
        false
    }
    /// What the model's chat template makes of a first message under `system`, if the template is here.
    fn preview_prompt(&self, _model: &ModelName, _system: &str) -> Option<String> {
        None
    }
}

pub struct Runtime {
    pub options: Options,
    /// In their place, for the models that have devices of their own.
    apart: HashMap<String, Options>,
    pub downloads: Downloads,
    pub cache: Option<Rc<Cache>>,
    pub meter: Meter,
    pub calls: Calls,
    /// The caller has no use for scores without log-probabilities, so the cache neither keeps nor gives them.
    pub needs_logprobs: bool,
    /// The id of the run that is being written.
    run: RefCell<Option<String>>,
}

impl Runtime {
    pub fn options_of(&self, model: &ModelName) -> &Options {
        self.apart.get(&model.name).unwrap_or(&self.options)
    }

    pub fn describe_device(&self) -> Result<String> {
        let describe = |options: &Options| -> Result<_> {
            let hardware = options.devices().map(|kernels| kernels.hardware()).collect::<Result<Vec<_>>>()?;
            Ok(format!("{} ({})", hardware.join(" and "), options.kernels.name()))
        };
        let apart = self.apart.iter().map(|(model, own)| Ok(format!("; {model} on {}", describe(own)?)));
        Ok(format!("running on {}{}", describe(&self.options)?, apart.collect::<Result<String>>()?))
    }

    /// What a measured speed holds for.
    pub fn setup(&self, model: &ModelName) -> String {
        format!("{} {}", self.options_of(model).kernels.name(), self.options.precision.name())
    }

    /// Memory that a model may take, on each of its devices.
    pub fn room_for(&self, model: &ModelName) -> Result<u64> {
        let budget = self.options.memory.unwrap_or(u64::MAX);
        self.options_of(model).devices().try_fold(budget, |least, kernels| Ok(least.min(kernels.free_bytes()?)))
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
        let room = self.room_for(models[0])?.min(self.room_for(models[1])?);
        let needed = models.into_iter().map(|model| self.memory_needed(model)).sum::<Option<u64>>();
        Ok(needed.filter(|needed| *needed <= room / 4 * 3).map(|needed| (room - needed) / 4 * 3))
    }

    pub fn tunable(&self, model: &ModelName, tuning: Tuning, seed: u64) -> Result<Tunable> {
        Tunable::load(self.engine(model, &self.downloads, None)?.0, tuning, seed)
    }

    fn engine(&self, model: &ModelName, downloads: &Downloads, memory: Option<u64>) -> Result<(Engine, ModelFiles)> {
        let files = ModelFiles::locate(&model.source, downloads)?;
        let (thinking, memory) = (model.thinking.or(self.options.thinking), memory.or(self.options.memory));
        let options = Options { thinking, memory, ..self.options_of(model).clone() };
        Ok((Engine::open(&model.name, files.clone(), options, self.meter.clone())?, files))
    }

    fn imported(&self, model: &ModelName) -> Result<Option<Fingerprint>> {
        self.cache.as_ref().map_or(Ok(None), |cache| imported::fingerprint(model, &self.options, cache))
    }

    fn thinking_of(&self, model: &ModelName) -> Option<usize> {
        model.thinking.or(self.options.thinking)
    }

    /// `llm` with the call cache in front. An endpoint with no `revision` may serve another model at any time, so
    /// its calls are kept for one run alone, and outside a run they are not kept.
    pub fn cached<L: Llm + 'static>(
        &self,
        model: &ModelName,
        llm: L,
        fingerprint: impl FnOnce(&L, &Cache) -> Result<Fingerprint>,
    ) -> Result<Box<dyn Llm>> {
        let is_shared = model.endpoint().is_none_or(|settings| settings.revision.is_some());
        let run = self.run.borrow().clone().filter(|_| !is_shared);
        let cache = self.cache.as_ref().filter(|_| is_shared || run.is_some());
        let shelf = cache.map(|cache| fingerprint(&llm, cache)?.shelf(model, &self.options, cache, run));
        let shelf = shelf.transpose()?.map(|shelf| Shelf { needs_logprobs: self.needs_logprobs, ..shelf });
        Ok(Box::new(Cached::new(llm, shelf, self.calls.clone())))
    }

    /// Spares a long download whose model could not be loaded anyway.
    fn refuse_hopeless_download(&self, model: &ModelName) -> Result<()> {
        if matches!(self.downloads, Downloads::Forbidden) || model.is_present() {
            return Ok(());
        }
        let room = self.room_for(model)?;
        let Some(needs) = self.memory_needed(model).filter(|needs| *needs > room) else { return Ok(()) };
        let (name, needs, room) = (&model.name, HumanBytes(needs), HumanBytes(room));
        Err(Error::failure(format!("`{name}` has about {needs} of weights, but there is room for {room}"))
            .help("use --precision q8 or smaller models; --skip-unfit goes on without such assistants"))
    }
}

impl Models for Runtime {
    fn prepare(&self, model: &ModelName) -> Result<Fingerprint> {
        if let Some(settings) = model.endpoint() {
            return Key::of(&model.name, settings)
                .map(|_| Fingerprint::of_endpoint(model, settings, self.thinking_of(model)));
        } else if let Some(fingerprint) = self.imported(model)? {
            return Ok(fingerprint);
        }
        self.refuse_hopeless_download(model)?;
        let (engine, files) = self.engine(model, &self.downloads, None)?;
        engine.check_ready()?;
        let cache = self.cache.as_ref().ok_or_else(|| Error::failure("a study needs the call cache"))?;
        Fingerprint::of_files(model, &files, &engine, self.options_of(model), cache)
    }

    fn preview_prompt(&self, model: &ModelName, system: &str) -> Option<String> {
        let template = Template::load(&ModelFiles::locate(&model.source, &Downloads::Forbidden).ok()?).ok()?;
        template.preview(system, self.thinking_of(model).is_some()).ok()
    }

    /// This is twice the batches, so that work is waiting whenever a sequence ends.
    fn max_jobs(&self) -> usize {
        let sequences = |options: &Options| options.max_batch * options.devices().count();
        2 * self.apart.values().map(sequences).fold(sequences(&self.options), usize::max)
    }

    fn call_counts(&self) -> CallCounts {
        self.calls.read()
    }

    fn set_run(&self, id: String) {
        self.run.replace(Some(id));
    }

    fn fit_together(&self, models: [&ModelName; 2]) -> Result<bool> {
        let takes_no_room = |model: &&ModelName| model.endpoint().is_some() || !model.is_present();
        Ok(models.iter().any(takes_no_room) || self.are_apart(models) || self.spare_beside(models)?.is_some())
    }

    fn are_apart(&self, [a, b]: [&ModelName; 2]) -> bool {
        self.options_of(a).devices().all(|a| self.options_of(b).devices().all(|b| a.location() != b.location()))
    }

    fn open(&self, model: &ModelName, beside: Option<&ModelName>) -> Result<Box<dyn Llm + '_>> {
        if let Some(settings) = model.endpoint() {
            let endpoint = Endpoint::new(&model.name, settings, self.thinking_of(model))?;
            return self.cached(model, endpoint, |_, _| {
                Ok(Fingerprint::of_endpoint(model, settings, self.thinking_of(model)))
            });
        } else if let Some(fingerprint) = self.imported(model)? {
            // Not the whole model's failure: a call that failed there, as for its length, was never stored.
            let absent = Error::call(format!(
                "the imported cache lacks this call, and the model is not here; `hearsay models pull {}` fetches it",
                model.name
            ));
            return self.cached(model, Unavailable(absent), |_, _| Ok(fingerprint));
        }
        let shares =
            |other: &&ModelName| other.endpoint().is_none() && other.is_present() && !self.are_apart([model, other]);
        let spare = beside.filter(shares).map(|other| self.spare_beside([model, other])).transpose()?.flatten();
        let share = spare.and_then(|spare| Some(self.memory_needed(model)? + spare / 2));
        let (engine, files) = self.engine(model, &self.downloads, share)?;
        self.cached(model, engine, |engine, cache| {
            Fingerprint::of_files(model, &files, engine, self.options_of(model), cache)
        })
    }
}
