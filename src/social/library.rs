//! Where scenarios come from: the built-in ones, a file, or a folder of files.

use std::path::Path;

use include_dir::{Dir, include_dir};

use super::scenario::Scenario;
use crate::error::{Error, Result, did_you_mean};
use crate::paths::has_extension;
use crate::user_file::UserFile;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

/// A scenario's name, and its file.
pub type Source = (String, UserFile);

/// The built-in scenarios, by name.
pub fn all() -> Result<Vec<Scenario>> {
    built_in()?.iter().map(|(name, file)| Scenario::parse(name, file)).collect()
}

/// The built-in scenario that `entry` names, else the file or the folder's files (relative to `base`).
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
    let mut paths = vec![path.clone()];
    if path.is_dir() {
        let listed = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        paths = listed.map_err(|e| Error::in_file(&path, e))?;
        paths.retain(|path| is_scenario(path));
        paths.sort();
    }
    if paths.is_empty() {
        return Err(Error::in_file(&path, "this folder has no .toml files").help("name a folder of scenario files"));
    }
    paths.iter().map(|path| Ok((name_of(path), UserFile::read(path)?))).collect()
}

fn built_in() -> Result<Vec<Source>> {
    let decode = |file: &include_dir::File| {
        Ok((name_of(file.path()), UserFile::decode(format!("scenarios/{}", file.path().display()), file.contents())?))
    };
    let mut sources =
        BUILT_IN.files().filter(|file| is_scenario(file.path())).map(decode).collect::<Result<Vec<_>>>()?;
    sources.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(sources)
}

/// Hidden files are what editors and archivers leave behind.
fn is_scenario(path: &Path) -> bool {
    has_extension(path, "toml") && !name_of(path).starts_with('.')
}

fn name_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
