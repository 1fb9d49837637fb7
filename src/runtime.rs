//! Puts a model together: its files, the engine that runs it, and the call cache in front.

use std::path::Path;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::engine::{Engine, Meter, NUMERICS_VERSION, Options};
use crate::error::{Error, Result};
use crate::llm::Llm;
use crate::models::{Downloads, ModelFiles, ModelSource};
use crate::store::{Cache, Cached, Calls};

/// A model as the user named it, and what that name stands for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ModelName {
    pub name: String,
    pub source: ModelSource,
}

impl ModelName {
    /// Folders are relative to `base`.
    pub fn resolve(name: &str, base: &Path) -> Result<Self> {
        Ok(Self { source: ModelSource::resolve(name, base)?, name: name.to_owned() })
    }
}

/// Everything besides the request that decides a reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// BLAKE3 of each weights file.
    pub weights: Vec<String>,
    pub config_and_tokenizer: String,
    pub precision: String,
    pub backend: String,
    pub numerics: u32,
}

/// What a study needs of models. Tests put scripted ones behind it.
pub trait Models {
    /// Fetches and checks the model without loading it.
    fn prepare(&self, model: &ModelName) -> Result<Fingerprint>;
    /// The model loads at its first uncached call, and unloads when this is dropped.
    fn open(&self, model: &ModelName) -> Result<Box<dyn Llm + '_>>;
}

pub struct Runtime {
    pub options: Options,
    pub downloads: Downloads,
    pub cache: Option<Rc<Cache>>,
    pub meter: Meter,
    pub calls: Calls,
}

impl Runtime {
    fn engine(&self, model: &ModelName) -> Result<(Engine, ModelFiles)> {
        let files = ModelFiles::locate(&model.source, &self.downloads)?;
        Ok((Engine::open(&model.name, files.clone(), self.options.clone(), self.meter.clone())?, files))
    }

    fn fingerprint(&self, files: &ModelFiles, cache: &Cache) -> Result<Fingerprint> {
        Ok(Fingerprint {
            weights: files.weights.iter().map(|path| cache.file_hash(path)).collect::<Result<_>>()?,
            config_and_tokenizer: files.small_files_hash()?.to_string(),
            precision: self.options.precision.name().into(),
            backend: self.options.kernels.name(),
            numerics: NUMERICS_VERSION,
        })
    }
}

impl Models for Runtime {
    fn prepare(&self, model: &ModelName) -> Result<Fingerprint> {
        let (engine, files) = self.engine(model)?;
        engine.check_fits()?;
        self.fingerprint(&files, self.cache.as_ref().ok_or_else(|| Error::failure("a study needs the call cache"))?)
    }

    fn open(&self, model: &ModelName) -> Result<Box<dyn Llm + '_>> {
        let (engine, files) = self.engine(model)?;
        let keyed = |cache: &Rc<Cache>| -> Result<_> {
            let fingerprint = serde_json::to_vec(&self.fingerprint(&files, cache)?).map_err(Error::failure)?;
            Ok((Rc::clone(cache), blake3::hash(&fingerprint)))
        };
        Ok(Box::new(Cached::new(engine, self.cache.as_ref().map(keyed).transpose()?, self.calls.clone())))
    }
}
