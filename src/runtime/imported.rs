//! Finds the calls in an imported cache that may stand in for a model whose files are not here. A name decides
//! nothing: a hub model is known by its repo, and a checkpoint by its path and whatever is left of its weights.

use std::path::{Path, PathBuf};

use super::fingerprint::{Fingerprint, setup};
use crate::engine::Options;
use crate::error::Result;
use crate::files::has_extension;
use crate::models::{ModelName, ModelSource, hashes};
use crate::store::{Cache, Source};

pub(super) fn fingerprint(model: &ModelName, options: &Options, cache: &Cache) -> Result<Option<Fingerprint>> {
    let candidate = |source: Source| {
        // An endpoint may serve a model under its repo's name, and has no weights.
        let stored = Fingerprint::stored(&source).filter(|stored| !stored.weights.is_empty())?;
        let is_match = source.is_imported && source.setup == setup(model, options) && is_from(&source, model);
        is_match.then_some(Fingerprint { revision: source.revision, ..stored })
    };
    let found: Vec<_> = cache.sources()?.into_iter().filter_map(candidate).collect();
    let Some(latest) = found.first().filter(|_| !model.is_present()) else { return Ok(None) };
    let Some(path) = path_of(model) else { return Ok(Some(latest.clone())) };
    // A path that has held several checkpoints names none of them.
    let differs = |other: &Fingerprint| {
        other.weights != latest.weights || other.config_and_tokenizer != latest.config_and_tokenizer
    };
    if found.iter().any(differs) {
        return Ok(None);
    }
    for file in weights_in(path) {
        if !latest.weights.contains(&cache.file_hash(&file, || hashes::blake3_of(&file))?) {
            return Ok(None);
        }
    }
    Ok(Some(Fingerprint { revision: None, ..latest.clone() }))
}

/// How the cache records where a checkpoint lies.
pub(super) fn location(model: &ModelName) -> Option<String> {
    path_of(model).and_then(describe)
}

fn is_from(source: &Source, model: &ModelName) -> bool {
    if let ModelSource::Hub(repo) = &model.source {
        let recorded = source.revision.as_deref().and_then(|revision| revision.split_once('@'));
        return recorded.is_some_and(|(recorded, _)| recorded.eq_ignore_ascii_case(repo));
    }
    // Where no location is recorded, only a name that is itself the path gives one.
    let recorded = source.revision.clone().or_else(|| describe(Path::new(&source.name)));
    recorded.is_some() && recorded == location(model)
}

fn path_of(model: &ModelName) -> Option<&Path> {
    match &model.source {
        ModelSource::Folder(path) | ModelSource::Gguf(path) => Some(path),
        ModelSource::Hub(_) | ModelSource::Endpoint(_) => None,
    }
}

/// A path inside the working directory is relative to it, so that a project can move between machines.
fn describe(path: &Path) -> Option<String> {
    let absolute = std::path::absolute(path).ok()?;
    let inside = std::env::current_dir().ok().and_then(|folder| absolute.strip_prefix(folder).ok());
    Some(format!("path:{}", inside.unwrap_or(&absolute).display()))
}

fn weights_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|file| has_extension(file, "safetensors"))
}
