//! A model's folder, in the layout that Python transformers saves, or a GGUF file that stands for one.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::adapter::AdapterConfig;
use super::gguf::Gguf;
use super::hub::{self, Downloads};
use super::registry::{ModelName, ModelSource, is_hub_id};
use crate::error::{Error, Result};

pub const CONFIG: &str = "config.json";
pub const GENERATION_CONFIG: &str = "generation_config.json";
pub const TOKENIZER: &str = "tokenizer.json";
pub const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub const CHAT_TEMPLATE: &str = "chat_template.jinja";
pub const SPECIAL_TOKENS_MAP: &str = "special_tokens_map.json";
pub const ADAPTER_CONFIG: &str = "adapter_config.json";
pub const ADAPTER_WEIGHTS: &str = "adapter_model.safetensors";
/// Of an embedding model.
pub const POOLING: &str = "1_Pooling/config.json";
pub const SINGLE_WEIGHTS: &str = "model.safetensors";
pub const WEIGHTS_INDEX: &str = "model.safetensors.index.json";

/// The files that are hashed whole, beside the weights.
pub const SMALL_FILES: [&str; 6] =
    [CONFIG, GENERATION_CONFIG, TOKENIZER, TOKENIZER_CONFIG, CHAT_TEMPLATE, ADAPTER_CONFIG];
const REQUIRED: [&str; 3] = [CONFIG, TOKENIZER, TOKENIZER_CONFIG];

#[derive(Clone)]
pub struct ModelFiles {
    /// For a GGUF model, the file itself.
    pub folder: PathBuf,
    pub weights: Vec<PathBuf>,
    /// The weights of the LoRA adapter in the folder, which are applied to `weights`.
    pub adapter: Option<PathBuf>,
    /// The model that the adapter names, when the folder does not hold it.
    pub base: Option<Box<BaseModel>>,
    pub(super) gguf: Option<Arc<Gguf>>,
}

#[derive(Clone)]
pub struct BaseModel {
    /// Absent for a folder.
    pub repo: Option<String>,
    pub files: ModelFiles,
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
            ModelSource::Folder(folder) if has_adapter(folder) && !has_weights(folder) => {
                Self::of_adapter(folder, true, downloads)
            }
            ModelSource::Folder(folder) => Self::in_folder(folder),
            ModelSource::Gguf(path) => Ok(Self {
                folder: path.clone(),
                weights: vec![path.clone()],
                adapter: None,
                base: None,
                gguf: Some(Arc::new(Gguf::open(path)?)),
            }),
            // As in transformers, an adapter from the hub goes on the base that it names. Weights beside it there
            // often have it merged already.
            ModelSource::Hub(repo) => match hub::snapshot(repo, downloads)? {
                folder if has_adapter(&folder) => Self::of_adapter(&folder, false, downloads),
                folder => Self::in_folder(&folder),
            },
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
            let pickles = ["pytorch_model.bin", "pytorch_model.bin.index.json"];
            if missing == SINGLE_WEIGHTS && pickles.iter().any(|name| folder.join(name).exists()) {
                return Err(pickled(folder, "pytorch_model.bin"));
            }
            return Err(Error::in_file(folder, format!("{missing} is missing"))
                .help("a model needs config.json, tokenizer.json, tokenizer_config.json and .safetensors weights"));
        }
        Ok(Self {
            folder: folder.to_owned(),
            weights: weights.iter().map(|name| folder.join(name)).collect(),
            adapter: adapter_weights(folder)?,
            base: None,
            gguf: None,
        })
    }

    /// An adapter on the base model that it names. Only a local adapter may name a folder.
    fn of_adapter(folder: &Path, is_local: bool, downloads: &Downloads) -> Result<Self> {
        let adapter = adapter_weights(folder)?;
        let config = AdapterConfig::read(folder)?;
        let refuse = |cause: String| {
            Error::in_file(&folder.join(ADAPTER_CONFIG), cause)
                .help("set `base_model_name_or_path` to the base model's folder or hub id, or put its files beside the adapter")
        };
        let name = config.base_model_name_or_path.filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| refuse("the adapter names no base model".into()))?;
        let on_disk = [PathBuf::from(&name), folder.join(&name)].into_iter().find(|path| is_local && path.is_dir());
        let (base_folder, repo) = match on_disk {
            Some(path) => (path, None),
            None if is_hub_id(&name) => (hub::snapshot(&name, downloads)?, Some(name.clone())),
            None => return Err(refuse(format!("the base model `{name}` is neither a folder here nor a hub id"))),
        };
        if has_adapter(&base_folder) {
            return Err(refuse(format!("the base model `{name}` has an adapter of its own")));
        }
        let is_other = |revision: &String| repo.is_some() && revision != "main" && !base_folder.ends_with(revision);
        if let Some(revision) = config.revision.filter(is_other) {
            return Err(refuse(format!("`revision` is {revision}, which is not the current commit of `{name}`")));
        }
        let files = Self::in_folder(&base_folder)?;
        let weights = files.weights.clone();
        Ok(Self {
            folder: folder.to_owned(),
            weights,
            adapter,
            base: Some(Box::new(BaseModel { repo, files })),
            gguf: None,
        })
    }

    /// Whether a snapshot of the hub needs no more files of its own repo.
    pub(super) fn all_present(folder: &Path) -> bool {
        if has_adapter(folder) { adapter_weights(folder).is_ok() } else { Self::in_folder(folder).is_ok() }
    }

    /// Where the small file `name` is read from. An adapter's tokenizer and template win over those of its base.
    pub(super) fn path(&self, name: &str) -> PathBuf {
        let has = |name: &str| self.folder.join(name).exists();
        let is_inherited = match name {
            CONFIG => true,
            CHAT_TEMPLATE | SPECIAL_TOKENS_MAP => !has(name) && !has(TOKENIZER_CONFIG),
            _ => !has(name),
        };
        self.base.as_ref().filter(|_| is_inherited).map_or(&self.folder, |base| &base.files.folder).join(name)
    }

    pub fn config_path(&self) -> PathBuf {
        if self.gguf.is_some() { self.folder.clone() } else { self.path(CONFIG) }
    }

    pub fn config(&self) -> Result<Value> {
        self.gguf.as_ref().map_or_else(|| read_json(&self.config_path()), |gguf| gguf.config())
    }

    /// Every file in the folder that hearsay reads.
    pub fn all(&self) -> Vec<PathBuf> {
        let small = SMALL_FILES.into_iter().chain([SPECIAL_TOKENS_MAP, WEIGHTS_INDEX, POOLING]);
        let weights = self.weights.iter().filter(|_| self.base.is_none()).chain(&self.adapter).cloned();
        small.map(|name| self.folder.join(name)).filter(|path| path.is_file()).chain(weights).collect()
    }

    /// The repo and files of an adapter's base model, if that comes from the hub.
    pub fn hub_base(&self) -> Option<(&str, &Self)> {
        let base = self.base.as_ref()?;
        Some((base.repo.as_deref()?, &base.files))
    }

    /// A hash of the config, tokenizer, chat template and adapter settings.
    pub fn small_files_hash(&self) -> Result<blake3::Hash> {
        let mut hasher = blake3::Hasher::new();
        for name in SMALL_FILES {
            let path = self.path(name);
            if path.exists() {
                let bytes = std::fs::read(&path).map_err(|e| Error::in_file(&path, e))?;
                hasher.update(name.as_bytes()).update(blake3::hash(&bytes).as_bytes());
            }
        }
        Ok(hasher.finalize())
    }
}

fn has_adapter(folder: &Path) -> bool {
    [ADAPTER_CONFIG, ADAPTER_WEIGHTS].iter().any(|name| folder.join(name).exists())
}

fn has_weights(folder: &Path) -> bool {
    [SINGLE_WEIGHTS, WEIGHTS_INDEX].iter().any(|name| folder.join(name).exists())
}

fn adapter_weights(folder: &Path) -> Result<Option<PathBuf>> {
    match [ADAPTER_CONFIG, ADAPTER_WEIGHTS].into_iter().find(|name| !folder.join(name).is_file()) {
        None => Ok(Some(folder.join(ADAPTER_WEIGHTS))),
        Some(_) if !has_adapter(folder) => Ok(None),
        Some(ADAPTER_WEIGHTS) if folder.join("adapter_model.bin").exists() => Err(pickled(folder, "adapter_model.bin")),
        Some(missing) => Err(Error::in_file(folder, format!("{missing} is missing"))
            .help("an adapter needs adapter_config.json and adapter_model.safetensors")),
    }
}

fn pickled(folder: &Path, name: &str) -> Error {
    Error::in_file(folder, format!("the weights are a PyTorch pickle ({name}), and hearsay reads only safetensors"))
        .help("load them in Python, and save them again with save_pretrained(safe_serialization=True)")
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

/// A clone made without Git LFS has a few lines of text in the place of each large file.
pub fn refuse_lfs_pointer(path: &Path) -> Result<()> {
    const OPENING: &[u8] = b"version https://git-lfs";
    let mut opening = [0; OPENING.len()];
    if std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut opening)).is_ok() && opening == OPENING {
        return Err(Error::in_file(path, "this is a Git LFS pointer, and not the file that it stands for")
            .help("run `git lfs install` and `git lfs pull` in the model's folder"));
    }
    Ok(())
}

pub fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    if let Err(pointer) = refuse_lfs_pointer(path) {
        return pointer;
    }
    // The hub's cache links to blobs, and would link to the damaged one again.
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    Error::in_file(path, format!("the file is damaged: {cause}"))
        .help(format!("delete {}, then copy or download the model again", real.display()))
}
