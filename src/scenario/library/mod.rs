//! Finds scenarios: the built-in ones, a file, or a folder of files.
//! It also creates new scenario files, and never overwrites an existing one.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use super::Scenario;
use crate::error::{Error, Result, did_you_mean};
use crate::files::{UserFile, has_extension};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

/// A commented scenario to start from.
pub const TEMPLATE: &str = include_str!("template.toml");

/// A scenario's name and its unparsed file.
pub type Source = (String, UserFile);

/// Parses the built-in scenarios, which are sorted by name.
pub fn all() -> Result<Vec<Scenario>> {
    built_in()?.iter().map(|(name, file)| Scenario::parse(name, file)).collect()
}

/// Finds the built-in scenario named `entry`. If there is none, `entry` is a file or a folder relative to `base`.
pub fn find(entry: &str, base: &Path) -> Result<Vec<Source>> {
    let mut known = built_in()?;
    if let Some(index) = known.iter().position(|(name, _)| name == entry) {
        return Ok(vec![known.swap_remove(index)]);
    }
    let path = base.join(entry);
    if entry.is_empty() || !path.exists() {
        return Err(Error::input(format!("unknown scenario `{entry}`")).help(format!(
            "{}Use a name from `hearsay scenarios list`, a TOML file, or a folder of them",
            did_you_mean(entry, known.iter().map(|(name, _)| name.as_str()))
        )));
    }
    if !path.is_dir() {
        return Ok(vec![read(&path)?]);
    }
    let sources = in_folder(&path)?;
    if sources.is_empty() {
        return Err(Error::in_file(&path, "this folder has no .toml files").help("name a folder of scenario files"));
    }
    Ok(sources)
}

/// Adds `name` to the `names` of a study's scenarios, and refuses it if it is among them already.
pub fn require_new_name(names: &mut HashSet<String>, name: &str) -> Result<()> {
    if names.insert(name.into()) {
        return Ok(());
    }
    Err(Error::input(format!("two scenarios are named `{name}`"))
        .help("a scenario is named after its file: rename one, or list it once"))
}

/// Reads the scenario files of a folder, sorted by name.
pub(super) fn in_folder(folder: &Path) -> Result<Vec<Source>> {
    let listing = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listing.map_err(|e| Error::in_file(folder, e))?;
    paths.retain(|path| is_scenario(path));
    paths.sort();
    paths.iter().map(|path| read(path)).collect()
}

/// Writes a new file, and removes it again if the write fails. Returns `false` if the path already exists.
pub fn create_new(path: &Path, text: &str) -> Result<bool> {
    let mut file = match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
        created => {
            created.map_err(|e| Error::in_file(path, e).help("choose a folder that exists and can be written"))?
        }
    };
    file.write_all(text.as_bytes()).map(|()| true).map_err(|error| {
        // A failure to clean up is ignored, so that the failed write is what gets reported.
        let _ = std::fs::remove_file(path);
        Error::writing(path, error)
    })
}

fn read(path: &Path) -> Result<Source> {
    Ok((name_of(path), UserFile::read(path)?))
}

/// The files of the built-in scenarios, sorted by name.
pub fn built_in() -> Result<Vec<Source>> {
    let decode = |file: &include_dir::File| {
        let shown_path = format!("scenarios/{}", file.path().display());
        Ok((name_of(file.path()), UserFile::decode(shown_path, file.contents().to_vec())?))
    };
    let mut sources =
        BUILT_IN.files().filter(|file| is_scenario(file.path())).map(decode).collect::<Result<Vec<_>>>()?;
    sources.sort_by(|(a, _), (b, _)| a.cmp(b));
    Ok(sources)
}

/// Hidden files are skipped, because editors and archivers leave them behind.
fn is_scenario(path: &Path) -> bool {
    has_extension(path, "toml") && !name_of(path).starts_with('.')
}

fn name_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
