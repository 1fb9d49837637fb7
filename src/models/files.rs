//! A model's folder, in the layout that Python transformers saves, or a GGUF file that stands for one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::gguf::Gguf;
use super::layout::{
    CHAT_TEMPLATE, CONFIG, POOLING, SINGLE_WEIGHTS, SMALL_FILES, SPECIAL_TOKENS_MAP, TOKENIZER, TOKENIZER_CONFIG,
    WEIGHTS_INDEX, adapter_weights, has_adapter, pickled, weight_file_names,
};
use super::read::read_json;
use crate::error::{Error, Result};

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

impl ModelFiles {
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

    pub(super) fn of_gguf(path: &Path) -> Result<Self> {
        let gguf = Some(Arc::new(Gguf::open(path)?));
        Ok(Self { folder: path.into(), weights: vec![path.into()], adapter: None, base: None, gguf })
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
