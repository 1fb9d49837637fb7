//! The registry of known models, which is the built-in models.toml plus the user's files. It resolves a name to a hub
//! repo, a folder, a GGUF file or an endpoint.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::endpoint::{EndpointSettings, InvalidSetting};
use crate::error::{Error, Result, did_you_mean};
use crate::files::{MAX_ERRORS, UserFile, has_extension};

const FILE: &str = "models.toml";

/// One `[[models]]` table. It has exactly one of `repo`, `path` and `endpoint`.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct KnownModel {
    pub name: String,
    pub repo: Option<String>,
    /// The commit of `repo` to use, in place of the latest.
    pub revision: Option<String>,
    /// A folder or a GGUF file.
    pub path: Option<PathBuf>,
    #[serde(skip_serializing)]
    pub endpoint: Option<EndpointSettings>,
    pub licence: Option<String>,
    #[serde(default)]
    pub gated: bool,
    /// The number of parameters, in billions.
    pub billions: Option<f64>,
    pub context: Option<usize>,
    #[serde(default)]
    pub groups: Vec<String>,
    /// How many tokens the model may think for before each reply.
    pub thinking: Option<NonZeroU16>,
    /// The file that has this table, if it came with a study and so may be someone else's.
    #[serde(skip)]
    foreign_file: Option<PathBuf>,
}

impl KnownModel {
    /// Someone else's file could otherwise send any environment variable to a server of its choice.
    fn check_key_use(&self) -> Result<()> {
        let Some((file, endpoint)) = self.foreign_file.as_ref().zip(self.endpoint.as_ref()) else { return Ok(()) };
        let Some(variable) = &endpoint.key_env else { return Ok(()) };
        Err(Error::in_file(file, format!("`{}` would send the value of {variable} to {}", self.name, endpoint.url))
            .help("if you trust this file, name it in HEARSAY_MODELS"))
    }
}

/// The built-in models and the user's.
pub struct Registry(pub Vec<KnownModel>);

impl Registry {
    /// Reads the built-in file, the user's default one, any in `study_folder`, and the one that `HEARSAY_MODELS` names
    /// in place of the default. A model replaces an earlier one of the same name.
    pub fn load(study_folder: Option<&Path>) -> Result<Self> {
        let mut known = parse(&UserFile::new(FILE, include_str!("../../models.toml")), Path::new(""))?;
        let configured = std::env::var_os("HEARSAY_MODELS").filter(|path| !path.is_empty()).map(PathBuf::from);
        let default = dirs::config_dir().filter(|_| configured.is_none()).map(|folder| folder.join("hearsay"));
        let file_in = |folder: Option<&Path>| folder.map(|folder| folder.join(FILE)).filter(|path| path.is_file());
        let files = [(file_in(default.as_deref()), false), (file_in(study_folder), true), (configured, false)];
        for (path, is_foreign) in files {
            let Some(path) = path else { continue };
            let file = UserFile::read(&path).map_err(|error| error.or_help("check HEARSAY_MODELS"))?;
            // Someone may have pasted a key into it.
            let file = UserFile { may_hold_secrets: true, ..file };
            for model in parse(&file, path.parent().unwrap_or(&path))? {
                let model = KnownModel { foreign_file: is_foreign.then(|| path.clone()), ..model };
                match known.iter_mut().find(|other| other.name.eq_ignore_ascii_case(&model.name)) {
                    Some(replaced) => *replaced = model,
                    None => known.push(model),
                }
            }
        }
        Ok(Self(known))
    }

    /// The members of the group `name`. If there is no such group, the result is `name` alone.
    pub fn expand_group(&self, name: &str) -> Vec<String> {
        let members = self.0.iter().filter(|model| model.groups.iter().any(|group| group.eq_ignore_ascii_case(name)));
        let members: Vec<_> = members.map(|model| model.name.clone()).collect();
        if members.is_empty() { vec![name.into()] } else { members }
    }

    /// Resolves the models and groups that a command line names. Paths are relative to the working directory.
    pub fn resolve_all(&self, names: &[String]) -> Result<Vec<ModelName>> {
        names.iter().flat_map(|name| self.expand_group(name)).map(|name| self.resolve(&name, Path::new(""))).collect()
    }

    /// Resolves `name` as a known model, else as a folder or GGUF file relative to `base`, else as a hub id. It makes
    /// no network request.
    pub fn resolve(&self, name: &str, base: &Path) -> Result<ModelName> {
        let known = &self.0;
        if let Some(model) = known.iter().find(|model| model.name.eq_ignore_ascii_case(name)) {
            return model.check_key_use().map(|()| model.into());
        }
        let path = base.join(name);
        let source = if path.is_file() && !is_gguf(&path) {
            return Err(Error::in_file(&path, "this is neither a model folder nor a .gguf file")
                .help("name the folder that holds config.json, tokenizer.json and the .safetensors weights"));
        } else if !name.is_empty() && path.exists() || is_gguf(&path) {
            on_disk(path)
        } else if known.iter().any(|model| model.groups.iter().any(|group| group == name)) {
            return Err(Error::input(format!("`{name}` is a group, and this role takes one model"))
                .help("name one of `hearsay models list`"));
        } else if is_hub_id(name) {
            ModelSource::Hub(HubRepo::unpinned(name))
        } else {
            return Err(Error::input(format!("unknown model `{name}`")).help(format!(
                "{}Use a name from `hearsay models list`, a hub id such as owner/name, or an existing folder",
                did_you_mean(name, known.iter().map(|model| model.name.as_str()))
            )));
        };
        Ok(ModelName { name: name.into(), source, billions: None, thinking: None })
    }
}

/// The models that are known outside any study.
pub fn known_models() -> Result<Vec<KnownModel>> {
    Ok(Registry::load(None)?.0)
}

fn parse(file: &UserFile, base: &Path) -> Result<Vec<KnownModel>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct RegistryFile {
        #[serde(rename = "version")]
        _version: u32,
        #[serde(default)]
        models: Vec<Spanned<KnownModel>>,
    }
    let (tables, mut errors) = file.parse_toml_leniently::<RegistryFile>(1)?;
    let mut models = Vec::new();
    for table in tables.models {
        match validate(file, base, table, &models) {
            Ok(model) => models.push(model),
            Err(_) if errors.len() > MAX_ERRORS => break,
            Err(error) => errors.push(error),
        }
    }
    file.refuse(errors).map(|()| models)
}

/// `models` are those that come before this one in the file.
fn validate(file: &UserFile, base: &Path, table: Spanned<KnownModel>, models: &[KnownModel]) -> Result<KnownModel> {
    let span = table.span();
    let mut model = table.into_inner();
    let refuse =
        |cause: &str, help| Err(file.error_at(span.clone(), format!("the model `{}` {cause}", model.name)).help(help));
    if model.name.trim().is_empty() {
        return refuse("has no name", "fill in its `name`");
    }
    let sources = [model.repo.is_some(), model.path.is_some(), model.endpoint.is_some()];
    if sources.into_iter().filter(|is_given| *is_given).count() != 1 || !model.repo.as_deref().is_none_or(is_hub_id) {
        return refuse(
            "needs one valid `repo` or `path`, or an `endpoint`",
            "give it either a `repo`, as owner/name, or a `path`, or an `endpoint`",
        );
    }
    if let Some(revision) = &model.revision {
        if model.repo.is_none() {
            return refuse("has a `revision` but no `repo`", "an endpoint's `revision` goes in its own table");
        } else if revision.len() != 40 || !revision.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return refuse(
                "has a `revision` that is not a whole commit hash",
                "a branch or a tag can move, so give the 40 digits of its commit",
            );
        }
    }
    if let Some(Err(InvalidSetting { cause, help })) = model.endpoint.as_ref().map(EndpointSettings::validate) {
        return refuse(cause, help);
    }
    if models.iter().any(|other| other.name.eq_ignore_ascii_case(&model.name)) {
        return refuse("occurs twice", "rename or remove one of them");
    }
    model.path = model.path.map(|path| base.join(path));
    if let Some(folder) = model.endpoint.as_mut().and_then(|endpoint| endpoint.batch.as_mut()) {
        *folder = base.join(&*folder);
        // A batch job takes the requests of one model only.
        if models.iter().any(|other| other.endpoint.as_ref().is_some_and(|other| other.batch.as_ref() == Some(folder)))
        {
            return Err(file.error_at(span, "another model has this `batch` folder").help("give each its own"));
        }
    }
    Ok(model)
}

/// A model's family, taken to be the letters that its name starts with: `qwen` for Qwen/Qwen3-8B.
pub fn family(name: &str) -> String {
    let name = name.trim_end_matches('/').rsplit('/').next().unwrap_or(name).to_lowercase();
    let letters: String = name.trim_start_matches("meta-").chars().take_while(char::is_ascii_alphabetic).collect();
    if letters.is_empty() { name } else { letters }
}

#[derive(Debug, Clone, PartialEq)]
pub enum ModelSource {
    Folder(PathBuf),
    Gguf(PathBuf),
    Hub(HubRepo),
    Endpoint(Box<EndpointSettings>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct HubRepo {
    pub id: String,
    /// The commit that the user has pinned, in lower case.
    pub commit: Option<String>,
}

impl HubRepo {
    pub fn unpinned(id: &str) -> Self {
        Self { id: id.into(), commit: None }
    }
}

/// A model as the user named it, and what that name stands for.
#[derive(Debug, Clone, PartialEq)]
pub struct ModelName {
    pub name: String,
    pub source: ModelSource,
    pub billions: Option<f64>,
    pub thinking: Option<usize>,
}

impl ModelName {
    pub fn endpoint(&self) -> Option<&EndpointSettings> {
        if let ModelSource::Endpoint(settings) = &self.source { Some(settings) } else { None }
    }

    /// The keys of the model's config.json that decide its size, if they are known without a download.
    pub fn published_config(&self) -> Option<serde_json::Value> {
        let ModelSource::Hub(repo) = &self.source else { return None };
        let mut known: serde_json::Map<_, _> =
            toml::from_str(include_str!("published.toml")).expect("the built-in file is valid");
        known.remove(&repo.id)
    }

    /// Resolves a name outside any study. See [`Registry::resolve`].
    pub fn resolve(name: &str, base: &Path) -> Result<Self> {
        Registry::load(None)?.resolve(name, base)
    }
}

impl From<&KnownModel> for ModelName {
    fn from(model: &KnownModel) -> Self {
        let source = match (&model.repo, &model.endpoint) {
            (Some(repo), _) => {
                ModelSource::Hub(HubRepo { id: repo.clone(), commit: model.revision.as_deref().map(str::to_lowercase) })
            }
            (_, Some(endpoint)) => {
                let served = if endpoint.model.is_empty() { &model.name } else { &endpoint.model };
                ModelSource::Endpoint(Box::new(EndpointSettings {
                    model: served.clone(),
                    context: model.context,
                    ..endpoint.clone()
                }))
            }
            _ => on_disk(model.path.clone().unwrap_or_default()),
        };
        Self {
            name: model.name.clone(),
            source,
            billions: model.billions,
            thinking: model.thinking.map(|n| n.get().into()),
        }
    }
}

fn on_disk(path: PathBuf) -> ModelSource {
    if is_gguf(&path) && !path.is_dir() { ModelSource::Gguf(path) } else { ModelSource::Folder(path) }
}

fn is_gguf(path: &Path) -> bool {
    has_extension(path, "gguf")
}

pub(super) fn is_hub_id(name: &str) -> bool {
    name.split_once('/').is_some_and(|(owner, repo)| is_plain_name(owner) && is_plain_name(repo))
}

/// Whether `name` is safe to use as one component of a path.
pub(super) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
