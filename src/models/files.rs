//! A model's folder, in the layout that Python transformers saves, or a GGUF file that stands for one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::gguf::Gguf;
use super::hub::{self, Downloads};
use super::registry::{ModelName, ModelSource};
use crate::error::{Error, Result};

pub const CONFIG: &str = "config.json";
pub const GENERATION_CONFIG: &str = "generation_config.json";
pub const TOKENIZER: &str = "tokenizer.json";
pub const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub const CHAT_TEMPLATE: &str = "chat_template.jinja";
/// Of an embedding model.
pub const POOLING: &str = "1_Pooling/config.json";
pub const SINGLE_WEIGHTS: &str = "model.safetensors";
pub const WEIGHTS_INDEX: &str = "model.safetensors.index.json";

/// Everything but the weights that shapes a reply.
pub const SMALL_FILES: [&str; 5] = [CONFIG, GENERATION_CONFIG, TOKENIZER, TOKENIZER_CONFIG, CHAT_TEMPLATE];
const REQUIRED: [&str; 3] = [CONFIG, TOKENIZER, TOKENIZER_CONFIG];

#[derive(Clone)]
pub struct ModelFiles {
    /// For a GGUF model, the file itself.
    pub folder: PathBuf,
    pub weights: Vec<PathBuf>,
    pub(super) gguf: Option<Arc<Gguf>>,
}

impl ModelName {
    pub fn is_present(&self) -> bool {
        match &self.source {
            ModelSource::Gguf(path) => path.is_file(),
            ModelSource::Endpoint(_) => true,
            source => ModelFiles::locate(source, &Downloads::Forbidden).is_ok(),
        }
    }
}

impl ModelFiles {
    pub fn locate(source: &ModelSource, downloads: &Downloads) -> Result<Self> {
        match source {
            ModelSource::Folder(folder) => Self::in_folder(folder),
            ModelSource::Gguf(path) => {
                Ok(Self { folder: path.clone(), weights: vec![path.clone()], gguf: Some(Arc::new(Gguf::open(path)?)) })
            }
            ModelSource::Hub(repo) => Self::in_folder(&hub::snapshot(repo, downloads)?),
            ModelSource::Endpoint(settings) => {
                Err(Error::input(format!("`{}` is an endpoint, and has no files", settings.model))
                    .help("name a model with weights"))
            }
        }
    }

    pub fn in_folder(folder: &Path) -> Result<Self> {
        folder.read_dir().map_err(|e| Error::in_file(folder, e).help("check the path of the model"))?;
        let weights = weight_file_names(folder)?;
        let mut needed = REQUIRED.into_iter().chain(weights.iter().map(String::as_str));
        if let Some(missing) = needed.find(|name| !folder.join(name).is_file()) {
            return Err(Error::in_file(folder, format!("{missing} is missing"))
                .help("a model needs config.json, tokenizer.json, tokenizer_config.json and .safetensors weights"));
        }
        Ok(Self {
            folder: folder.to_owned(),
            weights: weights.iter().map(|name| folder.join(name)).collect(),
            gguf: None,
        })
    }

    pub(super) fn all_present(folder: &Path) -> bool {
        Self::in_folder(folder).is_ok()
    }

    pub fn config_path(&self) -> PathBuf {
        if self.gguf.is_some() { self.folder.clone() } else { self.folder.join(CONFIG) }
    }

    pub fn config(&self) -> Result<Value> {
        self.gguf.as_ref().map_or_else(|| read_json(&self.config_path()), |gguf| gguf.config())
    }

    /// Every file that hearsay reads.
    pub fn all(&self) -> Vec<PathBuf> {
        let small = SMALL_FILES.into_iter().chain([WEIGHTS_INDEX, POOLING]).map(|name| self.folder.join(name));
        small.filter(|path| path.is_file()).chain(self.weights.iter().cloned()).collect()
    }

    /// A hash of the config, tokenizer and chat template.
    pub fn small_files_hash(&self) -> Result<blake3::Hash> {
        let mut hasher = blake3::Hasher::new();
        for name in SMALL_FILES {
            let path = self.folder.join(name);
            if path.exists() {
                let bytes = std::fs::read(&path).map_err(|e| Error::in_file(&path, e))?;
                hasher.update(name.as_bytes()).update(blake3::hash(&bytes).as_bytes());
            }
        }
        Ok(hasher.finalize())
    }
}

/// The single weights file, or the shards that the index lists.
pub fn weight_file_names(folder: &Path) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    let index = folder.join(WEIGHTS_INDEX);
    if folder.join(SINGLE_WEIGHTS).exists() || !index.exists() {
        return Ok([SINGLE_WEIGHTS.to_owned()].into());
    }
    let names: BTreeSet<_> = read_json::<Index>(&index)?.weight_map.into_values().collect();
    match names.iter().find(|name| Path::new(name).file_name() != Some(name.as_ref())) {
        Some(name) => Err(Error::in_file(&index, format!("the shard `{name}` lies outside the model's folder"))),
        None => Ok(names),
    }
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = std::fs::read(path).map_err(|e| Error::in_file(path, e))?;
    serde_json::from_slice(&bytes).map_err(|e| damaged(path, e))
}

pub fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    // The hub's cache links to blobs, and would link to the damaged one again.
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    Error::in_file(path, format!("the file is damaged: {cause}"))
        .help(format!("delete {}, then copy or download the model again", real.display()))
}
