//! A run's results: one row for each finished job, which holds either a JSON value or the cause of a failure.

use std::fmt;

use rusqlite::{OptionalExtension, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::RunStore;
use crate::error::{Error, Result};
use crate::store::sqlite::database::json_column;
use crate::store::sqlite::mirror::Mirror;

/// Identifies a result. The parts that its kind is not keyed by are empty.
#[derive(Debug)]
pub struct Key<'a> {
    /// The kind of result, such as "account check".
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

const FROM_RESULT_WITH_KEY: &str = "FROM results WHERE (stage, subject, condition, assistant, judge) = (?, ?, ?, ?, ?)";

/// What a job returned, or why it failed.
pub type Outcome<T> = std::result::Result<T, String>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResultState {
    Done,
    Failed,
    /// The job has not been tried.
    Missing,
}

impl RunStore {
    pub fn put<T: Serialize>(&self, key: &Key, outcome: &Outcome<T>) -> Result<()> {
        let value = outcome.as_ref().ok().map(serde_json::to_string).transpose().map_err(Error::failure)?;
        let row = (key.stage, key.subject, &key.condition, key.assistant, key.judge, value, outcome.as_ref().err());
        self.database
            .with(|db| db.prepare_cached("REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute(row))?;
        let is_committed = self.database.with(|db| Ok(db.is_autocommit()))?;
        if is_committed && self.mirror.as_ref().is_some_and(Mirror::is_due) {
            self.save()?;
        }
        Ok(())
    }

    pub fn remove(&self, key: &Key) -> Result<()> {
        self.database.with(|db| db.execute(&format!("DELETE {FROM_RESULT_WITH_KEY}"), key.columns()).map(drop))
    }

    pub fn remove_stage(&self, stage: &str) -> Result<()> {
        self.database.with(|db| db.execute("DELETE FROM results WHERE stage = ?", [stage]).map(drop))
    }

    /// Copies every result of `other`, but keeps those that have succeeded here.
    pub fn copy_results_from(&self, other: &Self) -> Result<()> {
        let insert = "INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE \
                      SET (value, failure) = (excluded.value, excluded.failure) WHERE failure IS NOT NULL";
        // The results are nested so that each file's errors name that file.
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

    /// The subject, the condition and the cause of each failure in `stage`.
    pub fn failures(&self, stage: &str) -> Result<Vec<[String; 3]>> {
        let query =
            "SELECT subject, condition, failure FROM results WHERE stage = ? AND failure IS NOT NULL ORDER BY 1, 2";
        let failure = |row: &Row| Ok([row.get(0)?, row.get(1)?, row.get(2)?]);
        self.database.with(|db| db.prepare(query)?.query_map([stage], failure)?.collect())
    }

    /// Visits the key of every successful result.
    pub fn visit_successes(&self, visit: &mut dyn FnMut(&Key)) -> Result<()> {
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
        let query = format!("SELECT failure IS NULL {FROM_RESULT_WITH_KEY}");
        let state = |row: &Row| Ok(if row.get(0)? { ResultState::Done } else { ResultState::Failed });
        let stored = self.database.with(|db| db.prepare_cached(&query)?.query_row(key.columns(), state).optional())?;
        Ok(stored.unwrap_or(ResultState::Missing))
    }

    /// The number of results that a judge failed to give.
    pub fn failures_of_judges(&self) -> Result<u32> {
        let query = "SELECT count(*) FROM results WHERE judge <> '' AND failure IS NOT NULL";
        self.database.with(|db| db.query_row(query, [], |row| row.get(0)))
    }

    /// Returns `None` if the job has not been tried.
    pub fn get<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<Outcome<T>>> {
        let query = format!("SELECT value, failure {FROM_RESULT_WITH_KEY}");
        let outcome = |row: &Row| match row.get::<_, Option<String>>(1)? {
            Some(cause) => Ok(Err(cause)),
            None => json_column(row).map(Ok),
        };
        self.database.with(|db| db.prepare_cached(&query)?.query_row(key.columns(), outcome).optional())
    }

    /// The error for a stored result that can be read, but does not fit its question.
    pub fn damage(&self, key: &Key) -> Error {
        self.database.damage(format!("the result ({key}) does not fit the options of its question"))
    }
}
