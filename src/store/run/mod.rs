//! A run folder's database: the settings that it was made with, and each finished piece of work.

mod archive;

use std::fmt;
use std::path::{Path, PathBuf};

use rusqlite::types::Type;
use rusqlite::{OptionalExtension, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::archive::{Archive, Scope};
use super::sqlite::database::{Database, Format, QUICK};
use super::sqlite::filesystem::Filesystem;
use super::sqlite::lock::{Lock, is_locked, lock};
use super::sqlite::mirror::{Mirror, open_for_reading};
use crate::error::{Error, Result};

const FILE: &str = "run.sqlite";
const LOCK: &str = "run.lock";

/// Taking in an edited case runs more statements than SQLite's default cache holds.
const CACHED_STATEMENTS: usize = 32;

const FORMAT: Format = Format {
    what: "run",
    id: i32::from_be_bytes(*b"hsyR"),
    versions: &[include_str!("v1.sql"), include_str!("v2.sql")],
    pragmas: QUICK,
    if_damaged: "run the study into a new folder; the call cache holds every call that was computed",
};

#[derive(Debug)]
pub struct Key<'a> {
    pub stage: &'a str,
    pub subject: &'a str,
    pub condition: String,
    pub assistant: &'a str,
    pub judge: &'a str,
}

impl Key<'_> {
    fn columns(&self) -> [&str; 5] {
        [self.stage, self.subject, &self.condition, self.assistant, self.judge]
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&Vec::from_iter(self.columns().into_iter().filter(|part| !part.is_empty())).join(", "))
    }
}

const AT_KEY: &str = "FROM results WHERE (stage, subject, condition, assistant, judge) = (?, ?, ?, ?, ?)";

/// What a piece of work gave, or why it failed.
pub type Outcome<T> = std::result::Result<T, String>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResultState {
    Done,
    Failed,
    /// The work has not been tried.
    Missing,
}

pub struct Setting {
    pub kind: String,
    pub name: String,
    pub value: Value,
}

/// Ids rise in the order in which settings were pinned.
#[derive(Clone, Copy)]
pub struct SettingId(i64);

pub struct RunStore {
    database: Database,
    folder: PathBuf,
    mirror: Option<Mirror>,
    /// Held by the one process that writes.
    lock: Option<Lock>,
}

impl RunStore {
    /// With `scratch`, or on a filesystem that is not local, the folder gets only whole copies, the last of them
    /// from `save`.
    pub fn open_for_writing(folder: &Path, scratch: Option<&Path>) -> Result<Self> {
        if folder.exists() && !folder.is_dir() {
            return Err(Error::in_file(folder, "this is a file").help("--out names a folder for the run"));
        }
        let made = std::fs::create_dir_all(folder).map_err(|e| Error::writing(folder, e));
        let held = made
            .and_then(|()| lock(&folder.join(LOCK)))
            .map_err(|error| error.help("choose another folder for --out"))?;
        let lock = held.ok_or_else(|| {
            Error::in_file(folder, "another hearsay is writing this run")
                .help("wait for it to end, or choose another folder for --out")
        })?;
        let temporary = (Filesystem::of(folder) != Filesystem::Local).then(std::env::temp_dir);
        let (database, mirror) = match scratch.or(temporary.as_deref()) {
            Some(scratch) => {
                Mirror::open(&folder.join(FILE), scratch, &FORMAT).map(|(copy, mirror)| (copy, Some(mirror)))?
            }
            None => (Database::create(&folder.join(FILE), &FORMAT)?, None),
        };
        database.with(|db| {
            db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
            Ok(())
        })?;
        Ok(Self { database, folder: folder.into(), mirror, lock: Some(lock) })
    }

    pub fn save(&self) -> Result<()> {
        self.mirror.as_ref().map_or(Ok(()), |mirror| mirror.save(&self.database))
    }

    pub fn is_in(folder: &Path) -> bool {
        folder.join(FILE).is_file()
    }

    pub fn is_being_written(&self) -> bool {
        is_locked(&self.folder.join(LOCK))
    }

    /// Every version stores settings and results alike, so the file is not upgraded, and may be read-only.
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
        // One snapshot for all reads, so a run that is still being written is seen consistently.
        store.database.with(|db| db.execute_batch("BEGIN"))?;
        Ok(store)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The error for a stored result that can be read, but does not fit its question.
    pub fn damage(&self, key: &Key) -> Error {
        self.database.damage(format!("the result ({key}) does not fit the options of its question"))
    }

    /// Stores and saves all that `work` writes or, if it fails, none of it.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.database.with(|db| db.execute_batch("BEGIN"))?;
        match work() {
            Ok(value) => {
                self.database.with(|db| db.execute_batch("COMMIT"))?;
                self.save().map(|()| value)
            }
            Err(error) => {
                // After some errors, SQLite has rolled back already.
                let _ = self.database.with(|db| db.execute_batch("ROLLBACK"));
                Err(error)
            }
        }
    }

    /// Records those of `settings` that the folder has no value for.
    pub fn pin(&self, settings: &[Setting]) -> Result<()> {
        self.database.with(|db| {
            for Setting { kind, name, value } in settings {
                db.execute("INSERT OR IGNORE INTO settings VALUES (?, ?, ?)", (kind, name, value.to_string()))?;
            }
            Ok(())
        })
    }

    /// Records a setting in the place of any earlier value, whose position it keeps.
    pub fn set(&self, kind: &str, name: &str, value: &impl Serialize) -> Result<()> {
        let value = serde_json::to_string(value).map_err(Error::failure)?;
        let upsert = "INSERT INTO settings VALUES (?, ?, ?) \
                      ON CONFLICT DO UPDATE SET value = excluded.value WHERE value <> excluded.value";
        self.database.with(|db| db.prepare_cached(upsert)?.execute((kind, name, value)).map(drop))
    }

    /// In the order in which they were pinned.
    pub fn all_settings(&self) -> Result<Vec<Setting>> {
        let setting = |row: &Row| Ok(Setting { value: json(row)?, kind: row.get(1)?, name: row.get(2)? });
        let query = "SELECT value, kind, name FROM settings ORDER BY rowid";
        self.database.with(|db| db.prepare(query)?.query_map([], setting)?.collect())
    }

    pub fn setting<T: DeserializeOwned>(&self, kind: &str, name: &str) -> Result<Option<T>> {
        let query = "SELECT value FROM settings WHERE kind = ? AND name = ?";
        self.database.with(|db| db.prepare_cached(query)?.query_row((kind, name), json).optional())
    }

    /// In the order in which they were pinned.
    pub fn settings<T: DeserializeOwned>(&self, kind: &str) -> Result<Vec<T>> {
        let query = "SELECT value FROM settings WHERE kind = ? ORDER BY rowid";
        self.database.with(|db| db.prepare(query)?.query_map([kind], json)?.collect())
    }

    /// The settings whose names are `id`, a slash and more, each with its name.
    pub fn settings_under<T: DeserializeOwned>(&self, kind: &str, id: &str) -> Result<Vec<(String, T)>> {
        // The character after `/` is `0`.
        let query = "SELECT value, name FROM settings WHERE kind = ?1 AND name >= ?2 || '/' AND name < ?2 || '0'";
        let setting = |row: &Row| Ok((row.get(1)?, json(row)?));
        self.database.with(|db| db.prepare_cached(query)?.query_map([kind, id], setting)?.collect())
    }

    pub fn has_settings(&self, kind: &str) -> Result<bool> {
        self.database.with(|db| db.prepare("SELECT 1 FROM settings WHERE kind = ?")?.exists([kind]))
    }

    /// In the order in which they were pinned. With `group_by`, a JSON path, each is moved up to follow the
    /// others that have its value there.
    pub fn setting_ids(&self, kind: &str, group_by: Option<&str>) -> Result<Vec<SettingId>> {
        let first =
            group_by.map_or_else(String::new, |path| format!("min(rowid) OVER (PARTITION BY value ->> '{path}'),"));
        let query = format!("SELECT rowid FROM settings WHERE kind = ? ORDER BY {first} rowid");
        self.database.with(|db| db.prepare(&query)?.query_map([kind], |row| row.get(0).map(SettingId))?.collect())
    }

    pub fn setting_at<T: DeserializeOwned>(&self, id: SettingId) -> Result<T> {
        let query = "SELECT value FROM settings WHERE rowid = ?";
        self.database.with(|db| db.prepare_cached(query)?.query_row([id.0], json))
    }

    pub fn put<T: Serialize>(&self, key: &Key, outcome: &Outcome<T>) -> Result<()> {
        let value = outcome.as_ref().ok().map(serde_json::to_string).transpose().map_err(Error::failure)?;
        let row = (key.stage, key.subject, &key.condition, key.assistant, key.judge, value, outcome.as_ref().err());
        self.database
            .with(|db| db.prepare_cached("REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute(row))?;
        let is_committed = self.database.with(|db| Ok(db.is_autocommit()))?;
        if is_committed && self.mirror.as_ref().is_some_and(Mirror::is_due) { self.save() } else { Ok(()) }
    }

    pub fn remove(&self, key: &Key) -> Result<()> {
        self.database.with(|db| db.execute(&format!("DELETE {AT_KEY}"), key.columns()).map(drop))
    }

    pub fn remove_stage(&self, stage: &str) -> Result<()> {
        self.database.with(|db| db.execute("DELETE FROM results WHERE stage = ?", [stage]).map(drop))
    }

    /// Copies every result of `other`, but keeps those that have succeeded here.
    pub fn take_results(&self, other: &Self) -> Result<()> {
        let insert = "INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE \
                      SET (value, failure) = (excluded.value, excluded.failure) WHERE failure IS NOT NULL";
        // Each file's errors name that file.
        let copied = other.database.with(|from| {
            for row in from.prepare("SELECT * FROM results")?.query_map([], |row| row.try_into())? {
                let row: (String, String, String, String, String, Option<String>, Option<String>) = row?;
                if let Err(error) = self.database.with(|db| db.prepare_cached(insert)?.execute(row)) {
                    return Ok(Err(error));
                }
            }
            Ok(Ok(()))
        });
        copied?
    }

    /// The subject, the condition and the cause of each.
    pub fn failures(&self, stage: &str) -> Result<Vec<[String; 3]>> {
        let query =
            "SELECT subject, condition, failure FROM results WHERE stage = ? AND failure IS NOT NULL ORDER BY 1, 2";
        let failure = |row: &Row| Ok([row.get(0)?, row.get(1)?, row.get(2)?]);
        self.database.with(|db| db.prepare(query)?.query_map([stage], failure)?.collect())
    }

    /// Every result that is no failure.
    pub fn visit_done(&self, visit: &mut dyn FnMut(&Key)) -> Result<()> {
        self.database.with(|db| {
            let mut query = db.prepare("SELECT * FROM results WHERE failure IS NULL")?;
            let mut rows = query.query([])?;
            while let Some(row) = rows.next()? {
                let text = |column| Ok::<_, rusqlite::Error>(row.get_ref(column)?.as_str()?);
                visit(&Key {
                    stage: text(0)?,
                    subject: text(1)?,
                    condition: text(2)?.into(),
                    assistant: text(3)?,
                    judge: text(4)?,
                });
            }
            Ok(())
        })
    }

    pub fn state(&self, key: &Key) -> Result<ResultState> {
        let query = format!("SELECT failure IS NULL {AT_KEY}");
        let state = |row: &Row| Ok(if row.get(0)? { ResultState::Done } else { ResultState::Failed });
        let stored = self.database.with(|db| db.prepare_cached(&query)?.query_row(key.columns(), state).optional())?;
        Ok(stored.unwrap_or(ResultState::Missing))
    }

    /// Results that a judge failed to give.
    pub fn failures_of_judges(&self) -> Result<u32> {
        let query = "SELECT count(*) FROM results WHERE judge <> '' AND failure IS NOT NULL";
        self.database.with(|db| db.query_row(query, [], |row| row.get(0)))
    }

    /// Absent for work that has not been done yet.
    pub fn get<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<Outcome<T>>> {
        let query = format!("SELECT value, failure {AT_KEY}");
        let outcome =
            |row: &Row| row.get::<_, Option<String>>(1)?.map_or_else(|| json(row).map(Ok), |why| Ok(Err(why)));
        self.database.with(|db| db.prepare_cached(&query)?.query_row(key.columns(), outcome).optional())
    }
}

impl Drop for RunStore {
    fn drop(&mut self) {
        if self.lock.is_some() {
            // Leaves one plain file, which also opens on a read-only disk. If a reader prevents that,
            // the file is just as whole with its log beside it.
            let _ = self.database.with(|db| db.execute_batch("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE"));
        }
    }
}

/// The row's first column.
pub(super) fn json<T: DeserializeOwned>(row: &Row) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(0)?.as_str()?)
        .map_err(|e| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, e.into()))
}
