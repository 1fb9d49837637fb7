//! Resolves the names that users give for models and system prompts into a plan's models and assistants.

use std::path::Path;

use crate::error::{Error, Result, did_you_mean};
use crate::files::UserFile;
use crate::models::ModelName;
use crate::social::{Assistant, SystemPrompt};

/// The distinct names of the models, in their order.
pub fn names(models: &[ModelName]) -> Vec<String> {
    unique(models.iter().map(|model| model.name.clone()))
}

/// Removes duplicates, and fails if one name stands for two different models.
pub(super) fn distinct_models(models: Vec<ModelName>) -> Result<Vec<ModelName>> {
    let models = unique(models);
    match models.iter().find(|a| models.iter().any(|b| a.name == b.name && a.source != b.source)) {
        Some(duplicate) => Err(Error::input(format!("`{}` names two different folders", duplicate.name))
            .help("paths in a study are relative to its file; give the one on the command line in full")),
        None => Ok(models),
    }
}

/// Finds a built-in prompt, or else reads a text file relative to `base`, and names the prompt after the file.
pub(super) fn system_prompt(name: &str, base: &Path) -> Result<SystemPrompt> {
    let built_in = SystemPrompt::built_in();
    let path = base.join(name);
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

/// Pairs each model with each prompt. If there are no prompts, each model gets `plain`, which sends no system message.
pub fn cross_with_prompts(models: &[ModelName], prompts: Vec<SystemPrompt>) -> Result<Vec<Assistant>> {
    let [plain, ..] = SystemPrompt::built_in();
    let prompts = if prompts.is_empty() { vec![plain] } else { unique(prompts) };
    if let Some(duplicate) = prompts.iter().find(|a| prompts.iter().any(|b| a.name == b.name && a.text != b.text)) {
        return Err(Error::input(format!("two prompts are named `{}`", duplicate.name)).help("rename one of the files"));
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
