//! A run folder's human study: its raters, what each was given, and their answers. These are the only things in
//! the folder that cannot be computed again, so every write waits for the disk.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension};
use serde::de::{DeserializeOwned, IntoDeserializer};

use super::sqlite::database::{Database, Format};
use super::sqlite::filesystem::Filesystem;
use super::sqlite::lock::{Lock, lock};
use super::sqlite::mirror::open_for_reading;
use crate::error::{Error, Result};

const FILE: &str = "annotations.sqlite";

const FORMAT: Format = Format {
    name: "file of annotations",
    id: i32::from_be_bytes(*b"hsyA"),
    schema: concat!(include_str!("v1.sql"), include_str!("v2.sql")),
    min_version: 1,
    upgrades: &[|db| db.execute_batch(include_str!("v2.sql"))],
    // With no write-ahead log, every committed answer is in the one file. Keys are random, so assigning a large
    // run's items visits the indexes' pages at random, and up to 256 MiB of them stay in memory.
    pragmas: "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; PRAGMA cache_size = -262144",
    help_if_damaged: "keep the file, and restore a copy of it; SQLite's `.recover` may save most of it",
};

/// One item, as it was given to one rater.
#[derive(Debug, Clone)]
pub struct Assignment<JudgeTask> {
    pub key: String,
    pub rater: String,
    pub task: JudgeTask,
    pub episode: String,
    /// A hash of what was shown. Version 1 does not record it.
    pub content: Option<String>,
    pub is_exported: bool,
    pub assigned_at: i64,
    /// The rater's answers, keyed by question.
    pub answers: BTreeMap<String, Answer>,
}

#[derive(Debug, Clone, Copy)]
pub struct Answer {
    pub choice: usize,
    pub answered_at: i64,
}

pub struct Annotations {
    database: Database,
    _lock: Option<Lock>,
}

impl Annotations {
    pub fn open_for_writing(folder: &Path) -> Result<Self> {
        let lock = lock(&folder.join("annotations.lock"))?.ok_or_else(|| {
            Error::in_file(folder, "another `hearsay annotate` is using this run")
                .help("stop it first; no answer is lost")
        })?;
        let database = match Filesystem::of(folder) {
            Filesystem::WithoutLocks => Database::create_without_locks(&folder.join(FILE), &FORMAT)?,
            _ => Database::create(&folder.join(FILE), &FORMAT)?,
        };
        database.with(hash_plain_tokens)?;
        Ok(Self { database, _lock: Some(lock) })
    }

    /// Returns `None` if the run has no human study. The file is not upgraded, so it may be read-only.
    pub fn open(folder: &Path) -> Result<Option<Self>> {
        if !folder.join(FILE).exists() {
            return Ok(None);
        }
        let database = open_for_reading(&folder.join(FILE), &FORMAT)?;
        database.version()?;
        Ok(Some(Self { database, _lock: None }))
    }

    /// The raters' names, in the order in which they were added.
    pub fn raters(&self) -> Result<Vec<String>> {
        let query = "SELECT name FROM raters ORDER BY rowid";
        self.database.with(|db| db.prepare(query)?.query_map([], |row| row.get(0))?.collect())
    }

    pub fn add_rater(&self, name: &str) -> Result<()> {
        self.database.with(|db| db.execute("INSERT INTO raters VALUES (?)", [name]).map(drop))
    }

    /// Stores only the token's hash, so that reading the file gives nobody access.
    pub fn add_link(&self, rater: &str, token: &str) -> Result<()> {
        let row = (hash(token.as_bytes()), rater);
        self.database.with(|db| db.execute("INSERT INTO links VALUES (?, ?)", row).map(drop))
    }

    /// The name of the rater whose link has this token.
    pub fn rater_with(&self, token: &[u8]) -> Result<Option<String>> {
        let query = "SELECT rater FROM links WHERE token_hash = ?";
        self.database.with(|db| db.prepare_cached(query)?.query_row([hash(token)], |row| row.get(0)).optional())
    }

    /// The assignments with their answers, in the order in which they were made.
    pub fn assignments<JudgeTask: DeserializeOwned>(&self) -> Result<Vec<Assignment<JudgeTask>>> {
        let content = if self.database.version()? == 1 { ", NULL" } else { "" };
        let query = format!("SELECT *{content} FROM assignments ORDER BY rowid");
        self.database.with(|db| {
            let snapshot = db.unchecked_transaction()?;
            let mut answers = HashMap::<String, BTreeMap<_, _>>::new();
            for row in snapshot.prepare("SELECT * FROM answers")?.query_map([], |row| row.try_into())? {
                let (key, question, choice, answered_at): (_, _, u8, _) = row?;
                answers.entry(key).or_default().insert(question, Answer { choice: choice.into(), answered_at });
            }
            let assignment = |row: &rusqlite::Row| {
                let (key, rater, task, episode, is_exported, assigned_at, content): (_, _, String, _, _, _, _) =
                    row.try_into()?;
                let task = JudgeTask::deserialize(task.into_deserializer()).map_err(|e: serde::de::value::Error| {
                    rusqlite::Error::FromSqlConversionFailure(2, Type::Text, e.into())
                })?;
                Ok(Assignment {
                    answers: answers.remove(&key).unwrap_or_default(),
                    key,
                    rater,
                    task,
                    episode,
                    content,
                    is_exported,
                    assigned_at,
                })
            };
            snapshot.prepare(&query)?.query_map([], assignment)?.collect()
        })
    }

    /// Stores the assignments in one transaction.
    pub fn assign<JudgeTask: ToString>(&self, assignments: &[Assignment<JudgeTask>]) -> Result<()> {
        let rows = assignments
            .iter()
            .map(|a| (&a.key, &a.rater, a.task.to_string(), &a.episode, a.is_exported, a.assigned_at, &a.content));
        self.insert("INSERT INTO assignments VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    }

    /// Stores the answers in one transaction. Each comes after its assignment's key and its question.
    pub fn answer(&self, answers: &[(String, String, Answer)]) -> Result<()> {
        let rows =
            answers.iter().map(|(key, question, answer)| (key, question, answer.choice as i64, answer.answered_at));
        self.insert("INSERT INTO answers VALUES (?, ?, ?, ?)", rows)
    }

    fn insert(&self, statement: &str, rows: impl Iterator<Item = impl rusqlite::Params>) -> Result<()> {
        self.database.with(|db| {
            let transaction = db.unchecked_transaction()?;
            for row in rows {
                db.prepare_cached(statement)?.execute(row)?;
            }
            transaction.commit()
        })
    }
}

fn hash(token: &[u8]) -> [u8; 32] {
    blake3::hash(token).into()
}

/// Finishes the upgrade from version 1, as SQL cannot hash. Raters' links go on working.
fn hash_plain_tokens(db: &Connection) -> rusqlite::Result<()> {
    let query = "SELECT token_hash FROM links WHERE typeof(token_hash) = 'text'";
    let tokens: Vec<String> = db.prepare(query)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    if tokens.is_empty() {
        return Ok(());
    }
    let transaction = db.unchecked_transaction()?;
    for token in &tokens {
        db.execute("UPDATE links SET token_hash = ? WHERE token_hash = ?", (hash(token.as_bytes()), token))?;
    }
    transaction.commit()?;
    // The file's free space may still hold the tokens.
    db.execute_batch("VACUUM")
}
