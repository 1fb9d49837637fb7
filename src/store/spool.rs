//! Values that wait in a temporary file, so that memory does not grow with their number.

use std::marker::PhantomData;

use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::sqlite::database::json_column;
use crate::error::{Error, Result};

/// Nothing is ever committed, as the file is deleted when it is closed.
const SCHEMA: &str = "PRAGMA journal_mode = OFF; BEGIN;
    CREATE TABLE items (key TEXT NOT NULL, value TEXT NOT NULL);
    CREATE INDEX keys ON items (key);";

/// A multimap on disk. Values come back in the order in which they were pushed.
pub struct Spool<T> {
    connection: Connection,
    len: i64,
    values: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> Spool<T> {
    pub fn new() -> Result<Self> {
        // With an empty name, SQLite makes a temporary file once its page cache is full.
        let connection = Connection::open("").map_err(explain)?;
        connection.execute_batch(SCHEMA).map_err(explain)?;
        Ok(Self { connection, len: 0, values: PhantomData })
    }

    pub fn push(&mut self, key: &str, value: &T) -> Result<()> {
        let value = serde_json::to_string(value).map_err(Error::failure)?;
        self.with(|db| db.prepare_cached("INSERT INTO items VALUES (?, ?)")?.execute((key, value)))?;
        self.len += 1;
        Ok(())
    }

    pub fn get(&self, key: &str) -> Result<Vec<T>> {
        let query = "SELECT value FROM items WHERE key = ? ORDER BY rowid";
        self.with(|db| db.prepare_cached(query)?.query_map([key], json_column)?.collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = Result<T>> {
        let query = "SELECT value FROM items WHERE rowid = ?";
        (1..=self.len).map(move |row| self.with(|db| db.prepare_cached(query)?.query_row([row], json_column)))
    }

    /// The distinct keys, in the order of their first values.
    pub fn keys(&self) -> Result<Vec<String>> {
        let query = "SELECT key FROM items GROUP BY key ORDER BY min(rowid)";
        self.with(|db| db.prepare(query)?.query_map([], |row| row.get(0))?.collect())
    }

    fn with<R>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<R>) -> Result<R> {
        work(&self.connection).map_err(explain)
    }
}

fn explain(error: rusqlite::Error) -> Error {
    Error::failure(format!("cannot use a temporary file: {error}")).help("set TMPDIR to a folder with room").fatal()
}
