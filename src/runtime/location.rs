//! How the call cache records where a local checkpoint lies, so that an imported cache can be matched to it.

use std::path::Path;

use crate::models::{ModelName, ModelSource};

/// Returns `None` for a model from the hub or behind an endpoint.
pub(super) fn checkpoint_location(model: &ModelName) -> Option<String> {
    checkpoint_path(model).and_then(location_of)
}

pub(super) fn checkpoint_path(model: &ModelName) -> Option<&Path> {
    match &model.source {
        ModelSource::Folder(path) | ModelSource::Gguf(path) => Some(path),
        ModelSource::Hub(_) | ModelSource::Endpoint(_) => None,
    }
}

/// A path inside the working directory is relative to it, so that a project can move between machines.
pub(super) fn location_of(path: &Path) -> Option<String> {
    let absolute = std::path::absolute(path).ok()?;
    let inside = std::env::current_dir().ok().and_then(|folder| absolute.strip_prefix(folder).ok());
    Some(format!("path:{}", inside.unwrap_or(&absolute).display()))
}
