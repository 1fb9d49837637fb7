//! A run folder's database. This file opens it and runs its transactions. `settings` stores what the run was made
//! with, `results` each finished job, and `archive` what an edit has superseded.

mod archive;
mod results;
mod settings;

use std::path::{Path, PathBuf};

pub use self::archive::{Archive, Scope};
pub use self::results::{Key, Outcome, ResultState};
pub use self::settings::Setting;
use super::sqlite::database::{Database, Format, WAL_PRAGMAS};
use super::sqlite::filesystem::Filesystem;
use super::sqlite::lock::{Lock, is_locked, lock};
use super::sqlite::mirror::{Mirror, open_for_reading};
use crate::error::{Error, Result};

const FILE: &str = "run.sqlite";
const LOCK: &str = "run.lock";

/// Storing an edited case runs more statements than the default cache of prepared statements holds.
const CACHED_STATEMENTS: usize = 32;

const FORMAT: Format = Format {
    name: "run",
    id: i32::from_be_bytes(*b"hsyR"),
    schema: concat!(include_str!("v1.sql"), include_str!("v2.sql")),
    min_version: 1,
    upgrades: &[|db| db.execute_batch(include_str!("v2.sql"))],
    pragmas: WAL_PRAGMAS,
    help_if_damaged: "run the study into a new folder; the call cache holds every call that was computed",
};

pub struct RunStore {
    database: Database,
    folder: PathBuf,
    mirror: Option<Mirror>,
    /// Only the one process that writes holds the lock.
    lock: Option<Lock>,
}

impl RunStore {
    /// Creates or opens the database. With `scratch`, or on a filesystem that is not local, it writes to a private
    /// copy, and the folder is up to date only after `save`.
    pub fn open_for_writing(folder: &Path, scratch: Option<&Path>) -> Result<Self> {
        refuse_file(folder)?;
        let made = std::fs::create_dir_all(folder).map_err(|e| Error::writing(folder, e));
        let acquired = made
            .and_then(|()| lock(&folder.join(LOCK)))
            .map_err(|error| error.help("choose another folder for --out"))?;
        let lock = acquired.ok_or_else(|| being_written(folder))?;
        let temporary = (Filesystem::of(folder) != Filesystem::Local).then(std::env::temp_dir);
        let (database, mirror) = match scratch.or(temporary.as_deref()) {
            Some(scratch) => {
                let (copy, mirror) = Mirror::open(&folder.join(FILE), scratch, &FORMAT)?;
                (copy, Some(mirror))
            }
            None => (Database::create(&folder.join(FILE), &FORMAT)?, None),
        };
        database.with(|db| {
            db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
            Ok(())
        })?;
        Ok(Self { database, folder: folder.into(), mirror, lock: Some(lock) })
    }

    /// Fails as [`Self::open_for_writing`] would for the folder itself, and leaves nothing in it.
    pub fn check_writable(folder: &Path) -> Result<()> {
        refuse_file(folder)?;
        if is_locked(&folder.join(LOCK)) {
            return Err(being_written(folder));
        }
        let nearest = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
        let trial = tempfile::tempfile_in(nearest).map(drop);
        trial.map_err(|error| Error::writing(folder, error).help("choose another folder for --out"))
    }

    /// Copies the private database, if there is one, to the run folder.
    pub fn save(&self) -> Result<()> {
        if let Some(mirror) = &self.mirror {
            mirror.save(&self.database)?;
        }
        Ok(())
    }

    pub fn is_in(folder: &Path) -> bool {
        folder.join(FILE).is_file()
    }

    pub fn is_being_written(&self) -> bool {
        is_locked(&self.folder.join(LOCK))
    }

    /// Opens a run for reading. Every version stores settings and results in the same way, so the file is not
    /// upgraded, and may be read-only.
    pub fn open(folder: &Path) -> Result<Self> {
        if !Self::is_in(folder) {
            return Err(Error::in_file(folder, format!("this is not a run folder: it has no {FILE}"))
                .help("name the folder that was given to `hearsay run --out`"));
        }
        let store = Self {
            database: open_for_reading(&folder.join(FILE), &FORMAT)?,
            folder: folder.into(),
            mirror: None,
            lock: None,
        };
        store.database.version()?;
        // All reads share one snapshot, so a run that is still being written is seen consistently.
        store.database.with(|db| db.execute_batch("BEGIN"))?;
        Ok(store)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Stores and saves all that `work` writes or, if it fails, none of it.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.database.with(|db| db.execute_batch("BEGIN"))?;
        match work() {
            Ok(value) => {
                self.database.with(|db| db.execute_batch("COMMIT"))?;
                self.save()?;
                Ok(value)
            }
            Err(error) => {
                // After some errors, SQLite has rolled back already.
                let _ = self.database.with(|db| db.execute_batch("ROLLBACK"));
                Err(error)
            }
        }
    }
}

fn refuse_file(folder: &Path) -> Result<()> {
    if folder.exists() && !folder.is_dir() {
        return Err(Error::in_file(folder, "this is a file").help("--out names a folder for the run"));
    }
    Ok(())
}

fn being_written(folder: &Path) -> Error {
    Error::in_file(folder, "another hearsay is writing this run")
        .help("wait for it to end, or choose another folder for --out")
}

impl Drop for RunStore {
    fn drop(&mut self) {
        if self.lock.is_some() {
            // This leaves one plain file, which also opens on a read-only disk. If a reader prevents that,
            // the file is still complete with its log beside it.
            let _ = self.database.with(|db| db.execute_batch("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE"));
        }
    }
}
