//! The built-in models.toml, and what a model's name stands for.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, did_you_mean};
use crate::user_file::UserFile;

#[derive(Debug, Deserialize, Serialize)]
pub struct KnownModel {
    pub name: String,
    pub repo: String,
    pub licence: String,
    pub groups: Vec<String>,
}

pub fn known_models() -> Result<Vec<KnownModel>> {
    #[derive(Deserialize)]
    struct Registry {
        models: Vec<KnownModel>,
    }
    let file = UserFile::new("models.toml", include_str!("../../models.toml"));
    Ok(file.parse_toml::<Registry>(1)?.models)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ModelSource {
    Folder(PathBuf),
    Hub(String),
}

impl ModelSource {
    /// A built-in name, else a folder (relative to `base`), else a hub id. Touches no network.
    pub fn resolve(name: &str, base: &Path) -> Result<Self> {
        let known = known_models()?;
        if let Some(model) = known.iter().find(|model| model.name.eq_ignore_ascii_case(name)) {
            return Ok(Self::Hub(model.repo.clone()));
        }
        let path = base.join(name);
        if !name.is_empty() && path.is_dir() {
            return Ok(Self::Folder(path));
        }
        if path.is_file() {
            return Err(Error::in_file(&path, "this is a file, not a model folder")
                .help("name the folder that holds config.json, tokenizer.json and the .safetensors weights"));
        }
        if is_hub_id(name) {
            return Ok(Self::Hub(name.to_owned()));
        }
        Err(Error::input(format!("unknown model `{name}`")).help(format!(
            "{}Use a name from `hearsay models list`, a hub id such as owner/name, or an existing folder",
            did_you_mean(name, known.iter().map(|model| model.name.as_str()))
        )))
    }
}

fn is_hub_id(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.split_once('/').is_some_and(|(owner, repo)| is_part(owner) && is_part(repo))
}
