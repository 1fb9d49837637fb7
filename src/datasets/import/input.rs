//! Resolves the names that `eval` is given to files, and opens each by its kind. A file is read only when it is needed.

use std::path::{Path, PathBuf};

use super::built_in::BuiltIn;
use crate::datasets::{parquet, split};
use crate::error::Result;
use crate::files::{UserFile, absolute_location, has_extension, table};
use crate::run::Source;

pub enum Input {
    InMemory(UserFile),
    OnDisk {
        path: PathBuf,
        /// The absolute path by which a run knows this input. For a split of an exported folder, it is the folder's.
        location: Option<PathBuf>,
    },
}

impl Input {
    /// Returns the inputs that `name` stands for: a file, the splits of an exported folder, or a built-in set.
    pub fn resolve(name: &Path) -> Result<Vec<Self>> {
        let splits: Vec<_> = split::files(name).filter(|path| path.is_file()).collect();
        let built_in = |name, set: BuiltIn| Ok(vec![Self::InMemory(UserFile::new(name, set.export()?))]);
        match name.to_str() {
            _ if name.is_file() => {}
            Some(name @ "starter") => return built_in(name, BuiltIn::Starter),
            Some(name @ "benchmark") if splits.is_empty() => return built_in(name, BuiltIn::Benchmark),
            _ => {}
        }
        let paths = if splits.is_empty() { vec![name.into()] } else { splits };
        Ok(paths.into_iter().map(|path| Self::OnDisk { path, location: absolute_location(name) }).collect())
    }

    /// Reads the file. If `sheet` is given, only that sheet of a workbook is kept.
    pub(super) fn read(self, sheet: Option<&str>) -> Result<(UserFile, Option<Source>)> {
        let (location, file) = match self {
            Self::InMemory(file) => (Some(PathBuf::from(&file.name)), Ok(file)),
            Self::OnDisk { path, location } if has_extension(&path, "parquet") => (location, parquet::read(&path)),
            Self::OnDisk { path, location } => (location, table::open(&path)),
        };
        let file = file.map_err(|error| {
            error.or_help("name a file or folder from `hearsay export`, your own cases, `benchmark` or `starter`")
        })?;
        let file = match sheet {
            Some(sheet) => file.with_sheet(sheet)?,
            None => file,
        };
        Ok((file, location.map(|path| Source::new(&path, sheet))))
    }
}
