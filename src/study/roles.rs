//! From the names that users give to models and system prompts, to a plan's assistants and judges.

use std::path::Path;

use crate::error::{Error, Result, did_you_mean};
use crate::files::UserFile;
use crate::models::{ModelName, expand_group};
use crate::social::{Assistant, SystemPrompt};

/// Models and groups from the command line.
pub(super) fn typed_models(names: &[String]) -> Result<Vec<ModelName>> {
    let members = names.iter().map(|name| expand_group(name)).collect::<Result<Vec<_>>>()?.concat();
    members.iter().map(|name| ModelName::resolve(name, Path::new(""))).collect()
}

pub fn names(models: &[ModelName]) -> Vec<String> {
    unique(models.iter().map(|model| model.name.clone()))
}

pub(super) fn each_once(models: Vec<ModelName>) -> Result<Vec<ModelName>> {
    let models = unique(models);
    match models.iter().find(|a| models.iter().any(|b| a.name == b.name && a.source != b.source)) {
        Some(twice) => Err(Error::input(format!("`{}` names two different folders", twice.name))
            .help("paths in a study are relative to its file; give the one on the command line in full")),
        None => Ok(models),
    }
}

/// A built-in prompt, else a text file (relative to `base`), which gives the prompt its name.
pub(super) fn system_prompt(name: &str, base: &Path) -> Result<SystemPrompt> {
    let (built_in, path) = (SystemPrompt::built_in(), base.join(name));
    if let Some(prompt) = built_in.iter().find(|prompt| prompt.name == name) {
        return Ok(prompt.clone());
    }
    let known = built_in.each_ref().map(|prompt| prompt.name.as_str());
    if !path.is_file() {
        return Err(Error::input(format!("unknown prompt `{name}`")).help(format!(
            "{}Name a text file, or one of {}",
            did_you_mean(name, known),
            known.join(", ")
        )));
    }
    let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let text = UserFile::read(&path)?.text.trim().to_owned();
    if text.is_empty() {
        Err(Error::in_file(&path, "this prompt is empty").help("`plain` is the name for sending no system message"))
    } else if known.contains(&name.as_str()) {
        Err(Error::in_file(&path, format!("a built-in prompt is named `{name}`")).help("rename the file"))
    } else {
        Ok(SystemPrompt { name, text, may_abstain: false })
    }
}

/// Each model under each prompt, or under none if there are none.
pub fn arms(models: &[ModelName], prompts: Vec<SystemPrompt>) -> Result<Vec<Assistant>> {
    let [plain, ..] = SystemPrompt::built_in();
    let prompts = if prompts.is_empty() { vec![plain] } else { unique(prompts) };
    if let Some(twice) = prompts.iter().find(|a| prompts.iter().any(|b| a.name == b.name && a.text != b.text)) {
        return Err(Error::input(format!("two prompts are named `{}`", twice.name)).help("rename one of the files"));
    }
    Ok(names(models).iter().flat_map(|model| prompts.iter().map(|prompt| Assistant::new(model, prompt))).collect())
}

pub fn unique<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut unique = Vec::new();
    for item in items {
        if !unique.contains(&item) {
            unique.push(item);
        }
    }
    unique
}
