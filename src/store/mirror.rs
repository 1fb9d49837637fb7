//! A database that is written on a local disk, and copied whole to its folder now and then. SQLite's locks
//! and its log are not safe on a network filesystem, but renaming a finished file is.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::database::{Database, Format};
use crate::error::{Error, Result};
use crate::paths::{copy, folder_in};

const LEAST_PAUSE: Duration = Duration::from_secs(60);

/// A pause is at least this many times as long as the copy before it.
const PAUSE_PER_COPY: u32 = 20;

pub struct Mirror {
    home: PathBuf,
    scratch: TempDir,
    due: Cell<Instant>,
}

impl Mirror {
    /// Gives the database to write to, which starts as the one at `home`, if there is one.
    pub fn open(home: &Path, scratch: &Path, format: &'static Format) -> Result<(Database, Self)> {
        let scratch = folder_in(scratch).map_err(|error| error.help("choose another folder for --scratch"))?;
        let local = scratch.path().join("local.sqlite");
        if home.metadata().is_ok_and(|file| file.len() > 0) {
            let stored = Database::open(home, format)?;
            // A log that a killed process left there would be replayed over the next copy.
            stored.with(|db| db.execute_batch("PRAGMA journal_mode = DELETE"))?;
            stored.copy_to(&local)?;
        }
        Ok((Database::create(&local, format)?, Self { home: home.into(), scratch, due: Cell::new(Instant::now()) }))
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.due.get()
    }

    pub fn save(&self, database: &Database) -> Result<()> {
        let (started, folder) = (Instant::now(), folder_in(self.scratch.path()).map_err(Error::ending_run)?);
        let whole = folder.path().join("whole.sqlite");
        database.copy_to(&whole)?;
        copy(&whole, &self.home).map_err(Error::ending_run)?;
        self.due.set(Instant::now() + LEAST_PAUSE.max(PAUSE_PER_COPY * started.elapsed()));
        Ok(())
    }
}
