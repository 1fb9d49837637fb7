//! Where a run keeps the settings and results that an edit has superseded. No figure reads them.

use rusqlite::params_from_iter;

use super::RunStore;
use crate::error::Result;

/// The first version of the format that has an archive.
const FIRST_VERSION: usize = 2;

/// Which results of a stage to archive.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    All,
    Subject(&'a str),
    /// A subject under one condition.
    Condition(&'a str, &'a str),
    /// The subjects whose ids start with this id and a slash.
    Under(&'a str),
    Assistant(&'a str),
}

/// Archives all that one command supersedes under one edit number.
pub struct Archive<'a> {
    store: &'a RunStore,
    edit: i64,
}

impl RunStore {
    pub fn archive(&self) -> Result<Archive<'_>> {
        let query = "SELECT coalesce(max(edit), 0) + 1 FROM superseded_settings";
        Ok(Archive { store: self, edit: self.database.with(|db| db.query_row(query, [], |row| row.get(0)))? })
    }

    pub fn has_superseded(&self, stage: &str, subject: &str) -> Result<bool> {
        if self.database.version()? < FIRST_VERSION {
            return Ok(false);
        }
        let query = "SELECT 1 FROM superseded_results WHERE subject = ? AND stage = ?";
        self.database.with(|db| db.prepare_cached(query)?.exists([subject, stage]))
    }
}

impl Archive<'_> {
    /// Archives a setting but leaves it in place, so that its new value keeps its position.
    pub fn copy_setting(&self, kind: &str, name: &str) -> Result<()> {
        let copy = "INSERT INTO superseded_settings SELECT ?, * FROM settings WHERE kind = ? AND name = ?";
        self.store.database.with(|db| db.prepare_cached(copy)?.execute((self.edit, kind, name)).map(drop))
    }

    pub fn move_setting(&self, kind: &str, name: &str) -> Result<()> {
        self.copy_setting(kind, name)?;
        let delete = "DELETE FROM settings WHERE kind = ? AND name = ?";
        self.store.database.with(|db| db.prepare_cached(delete)?.execute((kind, name)).map(drop))
    }

    pub fn move_results(&self, stages: &[&str], scope: Scope) -> Result<()> {
        let (filter, values) = match scope {
            Scope::All => ("TRUE", Vec::new()),
            Scope::Subject(subject) => ("subject = ?2", vec![subject]),
            Scope::Condition(subject, condition) => ("subject = ?2 AND condition = ?3", vec![subject, condition]),
            // The character after `/` is `0`.
            Scope::Under(id) => ("subject >= ?2 || '/' AND subject < ?2 || '0'", vec![id]),
            Scope::Assistant(name) => ("assistant = ?2", vec![name]),
        };
        let rows = format!("FROM results WHERE stage = ?1 AND {filter}");
        let statements =
            [format!("INSERT INTO superseded_results SELECT {}, * {rows}", self.edit), format!("DELETE {rows}")];
        self.store.database.with(|db| {
            for stage in stages {
                for statement in &statements {
                    db.prepare_cached(statement)?.execute(params_from_iter([stage].into_iter().chain(&values)))?;
                }
            }
            Ok(())
        })
    }

    /// How many results of `stage` this edit has archived for each assistant.
    pub fn counts_by_assistant(&self, stage: &str) -> Result<Vec<(String, u32)>> {
        let query = "SELECT assistant, count(*) FROM superseded_results WHERE edit = ? AND stage = ? GROUP BY 1";
        self.store.database.with(|db| db.prepare(query)?.query_map((self.edit, stage), |row| row.try_into())?.collect())
    }
}
