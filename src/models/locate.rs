//! Finds the files that a model's name stands for, on disk or on the hub. For a LoRA adapter, it finds the base model
//! too.

use std::path::{Path, PathBuf};

use super::adapter::AdapterConfig;
use super::files::{BaseModel, ModelFiles};
use super::hub::{self, Downloads};
use super::layout::{ADAPTER_CONFIG, adapter_weights, has_adapter, has_weights};
use super::registry::{HubRepo, ModelName, ModelSource, is_hub_id};
use crate::error::{Error, Result};

impl ModelName {
    /// Whether the model can be used without a download.
    pub fn is_present(&self) -> bool {
        match &self.source {
            ModelSource::Gguf(path) => path.is_file(),
            ModelSource::Endpoint(_) => true,
            source => ModelFiles::locate(source, &Downloads::Forbidden).is_ok(),
        }
    }

    /// Whether some of the model's files may come from the hub, as an adapter's base model does.
    pub fn may_be_downloaded(&self) -> bool {
        match &self.source {
            ModelSource::Hub(_) => true,
            ModelSource::Folder(folder) => has_adapter(folder) && !has_weights(folder),
            ModelSource::Gguf(_) | ModelSource::Endpoint(_) => false,
        }
    }
}

impl ModelFiles {
    /// Finds the model's files, and downloads them first if they are missing and `downloads` allows it.
    pub fn locate(source: &ModelSource, downloads: &Downloads) -> Result<Self> {
        match source {
            ModelSource::Folder(folder) if has_adapter(folder) && !has_weights(folder) => {
                Self::of_adapter(folder, true, downloads)
            }
            ModelSource::Folder(folder) => Self::in_folder(folder),
            ModelSource::Gguf(path) => Self::of_gguf(path),
            // As in transformers, an adapter from the hub is applied to the base model that it names. Full weights in
            // the same repo are ignored, because they often have the adapter merged already.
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

    /// Finds the base model that the adapter in `folder` names. Only a local adapter may name a folder.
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
            None if is_hub_id(&name) => (hub::snapshot(&HubRepo::unpinned(&name), downloads)?, Some(name.clone())),
            None => return Err(refuse(format!("the base model `{name}` is neither a folder here nor a hub id"))),
        };
        if has_adapter(&base_folder) {
            return Err(refuse(format!("the base model `{name}` has an adapter of its own")));
        }
        let is_other_commit =
            |revision: &String| repo.is_some() && revision != "main" && !base_folder.ends_with(revision);
        if let Some(revision) = config.revision.filter(is_other_commit) {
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
}
