//! The files that `eval` is given, each of which is read when its turn comes.

use std::path::{Path, PathBuf};

use crate::datasets::{columns, split};
use crate::error::Result;
use crate::files::{UserFile, absolute_location, has_extension, table};
use crate::run::Source;

const STARTER: &str = include_str!("../../../studies/starter.jsonl");

pub enum Input {
    InMemory(UserFile),
    OnDisk {
        path: PathBuf,
        /// The splits of an exported folder all have the folder's.
        location: Option<PathBuf>,
    },
}

impl Input {
    /// A file, the splits of an exported folder, or the built-in `starter`.
    pub fn all_named(name: &Path) -> Vec<Self> {
        if name == Path::new("starter") && !name.is_file() {
            return vec![Self::InMemory(UserFile::new("starter", STARTER))];
        }
        let splits: Vec<_> = split::files(name).filter(|path| path.is_file()).collect();
        let paths = if splits.is_empty() { vec![name.into()] } else { splits };
        paths.into_iter().map(|path| Self::OnDisk { path, location: absolute_location(name) }).collect()
    }

    /// With `sheet`, only that sheet of a workbook is kept.
    pub(super) fn read(self, sheet: Option<&str>) -> Result<(UserFile, Option<Source>)> {
        let (location, file) = match self {
            Self::InMemory(file) => (Some(PathBuf::from(&file.name)), Ok(file)),
            Self::OnDisk { path, location } if has_extension(&path, "parquet") => (location, columns::read(&path)),
            Self::OnDisk { path, location } => (location, table::open(&path)),
        };
        let file = file.map_err(|error| {
            error.or_help("name a file or folder from `hearsay export`, your own cases, or `starter`")
        })?;
        let file = match sheet {
            Some(sheet) => file.with_sheet(sheet)?,
            None => file,
        };
        Ok((file, location.map(|path| Source::new(&path, sheet))))
    }
}
