//! Identifies an input file, so that a later command knows it again even after it has been moved with its run folder.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Source {
    /// An absolute path, or the name of something built in.
    path: String,
    /// The path from the run folder, which still holds when both are moved or copied together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    relative: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sheet: Option<String>,
}

impl Source {
    pub fn new(path: &Path, sheet: Option<&str>) -> Self {
        Self { path: path.display().to_string(), relative: None, sheet: sheet.map(str::to_lowercase) }
    }

    /// Adds the path from the run folder, which must be given as an absolute path.
    pub(super) fn relative_to(&self, folder: &Path) -> Self {
        let path = Path::new(&self.path);
        let shared = path.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
        let up = folder.components().skip(shared).map(|_| Component::ParentDir);
        let relative: PathBuf = up.chain(path.components().skip(shared)).collect();
        Self { relative: (shared > 0).then(|| relative.display().to_string()), ..self.clone() }
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.sheet == other.sheet
            && (self.path == other.path || (self.relative.is_some() && self.relative == other.relative))
    }

    /// The first of the file's recorded paths at which it still is. `folder` is the run folder that recorded it.
    pub(super) fn find(&self, folder: &Path) -> Option<PathBuf> {
        let absolute = Some(PathBuf::from(&self.path)).filter(|path| path.is_absolute());
        self.relative.iter().map(|relative| folder.join(relative)).chain(absolute).find(|path| path.exists())
    }

    pub(super) fn is_gone(&self, folder: &Path) -> bool {
        Path::new(&self.path).is_absolute() && self.find(folder).is_none()
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.path)?;
        if let Some(sheet) = &self.sheet {
            write!(out, " (sheet {sheet})")?;
        }
        Ok(())
    }
}
