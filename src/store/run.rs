//! A run folder's database: the settings that it was made with, and each finished piece of work.

use std::fs::File;
use std::path::{Path, PathBuf};

use rusqlite::types::Type;
use rusqlite::{OptionalExtension, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::database::{Database, Format, QUICK, lock};
use crate::error::{Error, Result};
use crate::paths::is_same_file;

const FILE: &str = "run.sqlite";
const LOCK: &str = "run.lock";

const FORMAT: Format = Format {
    what: "run",
    id: i32::from_be_bytes(*b"hsyR"),
    version: 1,
    schema: include_str!("run.sql"),
    pragmas: QUICK,
    if_damaged: "run the study into a new folder; the call cache holds every call that was computed",
};

#[derive(Debug)]
pub struct Key<'a> {
    pub stage: &'static str,
    pub subject: &'a str,
    pub condition: String,
    pub assistant: &'a str,
    pub judge: &'a str,
}

/// What a piece of work gave, or why it failed.
pub type Outcome<T> = std::result::Result<T, String>;

pub struct Setting {
    pub kind: &'static str,
    pub name: String,
    pub value: Value,
}

pub struct RunStore {
    database: Database,
    folder: PathBuf,
    /// Held by the one process that writes.
    lock: Option<File>,
}

impl RunStore {
    pub fn open_for_writing(folder: &Path) -> Result<Self> {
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
        Ok(Self { database: Database::create(&folder.join(FILE), &FORMAT)?, folder: folder.into(), lock: Some(lock) })
    }

    pub fn open(folder: &Path) -> Result<Self> {
        if !folder.join(FILE).is_file() {
            return Err(Error::in_file(folder, format!("this is not a run folder: it has no {FILE}"))
                .help("name the folder that was given to `hearsay run --out`"));
        }
        let store = Self { database: Database::open(&folder.join(FILE), &FORMAT)?, folder: folder.into(), lock: None };
        // One snapshot for all reads, so a run that is still being written is seen consistently.
        store.database.with(|db| db.execute_batch("BEGIN"))?;
        Ok(store)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn owns(&self, path: &Path) -> bool {
        [FILE, super::annotations::FILE].iter().any(|own| is_same_file(path, &self.folder.join(own)))
    }

    /// Records all of `settings` or, if the folder holds another value for one of them, none.
    pub fn pin(&self, settings: &[Setting]) -> Result<()> {
        for Setting { kind, name, value } in settings {
            if let Some(stored) = self.setting::<Value>(kind, name)?.filter(|stored| stored != value) {
                let cause = format!("this run was made with another {kind} `{name}`{}", difference(&stored, value));
                return Err(Error::in_file(&self.folder, cause)
                    .help("unlike results cannot share a folder: undo the change, or choose a new folder for --out"));
            }
        }
        self.database.with(|db| {
            let transaction = db.unchecked_transaction()?;
            for Setting { kind, name, value } in settings {
                db.execute("INSERT OR IGNORE INTO settings VALUES (?, ?, ?)", (kind, name, value.to_string()))?;
            }
            transaction.commit()
        })
    }

    pub fn setting<T: DeserializeOwned>(&self, kind: &str, name: &str) -> Result<Option<T>> {
        let query = "SELECT value FROM settings WHERE kind = ? AND name = ?";
        self.database.with(|db| db.query_row(query, (kind, name), json).optional())
    }

    /// In the order in which they were pinned.
    pub fn settings<T: DeserializeOwned>(&self, kind: &str) -> Result<Vec<T>> {
        let query = "SELECT value FROM settings WHERE kind = ? ORDER BY rowid";
        self.database.with(|db| db.prepare(query)?.query_map([kind], json)?.collect())
    }

    pub fn put<T: Serialize>(&self, key: &Key, outcome: &Outcome<T>) -> Result<()> {
        let value = outcome.as_ref().ok().map(serde_json::to_string).transpose().map_err(Error::failure)?;
        let row = (key.stage, key.subject, &key.condition, key.assistant, key.judge, value, outcome.as_ref().err());
        self.database
            .with(|db| db.prepare_cached("REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute(row))?;
        Ok(())
    }

    /// Results that a judge failed to give.
    pub fn failures_of_judges(&self) -> Result<u32> {
        let query = "SELECT count(*) FROM results WHERE judge <> '' AND failure IS NOT NULL";
        self.database.with(|db| db.query_row(query, [], |row| row.get(0)))
    }

    /// Absent for work that has not been done yet.
    pub fn get<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<Outcome<T>>> {
        let query =
            "SELECT value, failure FROM results WHERE (stage, subject, condition, assistant, judge) = (?, ?, ?, ?, ?)";
        let outcome =
            |row: &Row| row.get::<_, Option<String>>(1)?.map_or_else(|| json(row).map(Ok), |why| Ok(Err(why)));
        self.database.with(|db| {
            db.prepare_cached(query)?
                .query_row((key.stage, key.subject, &key.condition, key.assistant, key.judge), outcome)
                .optional()
        })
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
fn json<T: DeserializeOwned>(row: &Row) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(0)?.as_str()?)
        .map_err(|e| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, e.into()))
}

fn difference(stored: &Value, new: &Value) -> String {
    match stored.as_object() {
        None => format!(" ({stored}, not {new})"),
        Some(fields) => {
            let mut keys = fields.keys().chain(new.as_object().into_iter().flat_map(|fields| fields.keys()));
            keys.find(|key| stored[key] != new[key]).map_or_else(String::new, |key| format!(" (it differs in `{key}`)"))
        }
    }
}
