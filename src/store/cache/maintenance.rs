//! The cache as a whole: what it holds, making it smaller, and carrying it to another machine.

use std::path::Path;

use rusqlite::Row;
use serde::Serialize;
use serde_json::json;

use super::merge::merge_calls;
use super::{Cache, FORMAT, sound_reply};
use crate::error::{Error, Result, did_you_mean};
use crate::files::{check_replaceable, copy, folder_in, folder_of, is_same_file};
use crate::store::sqlite::database::{Database, Format, absolute_name};

const EXPORTED: Format = Format { if_damaged: "name a file from `hearsay cache export`, or copy it again", ..FORMAT };

/// The calls of one model at one precision on one backend.
#[derive(Debug, Serialize)]
pub struct Holding {
    /// All are absent for calls whose model is not known.
    pub names: Option<String>,
    pub precision: Option<String>,
    pub backend: Option<String>,
    /// A date.
    pub last_used: Option<String>,
    pub calls: i64,
    /// Of the replies.
    pub bytes: i64,
}

/// The calls that meet both conditions.
#[derive(Default)]
pub struct Selection<'a> {
    /// Any, if there are none.
    pub models: &'a [String],
    pub unused_for_days: Option<u32>,
}

/// Whether a row's column `HASH` is selected, given `Selection::parameters`.
const IS_SELECTED: &str = "(?1 = '[]' OR HASH IN (SELECT hash FROM models WHERE name IN (SELECT value FROM json_each(?1)))) \
    AND (?2 IS NULL OR HASH IN (SELECT hash FROM models GROUP BY hash HAVING max(used_at) <= unixepoch() - 86400 * ?2))";

/// Keys are hashes, so copying calls visits the pages of an index at random. Up to 512 MiB of each file stays in
/// memory for that.
const LARGE_PAGE_CACHES: &str = "PRAGMA main.cache_size = -524288; PRAGMA other.cache_size = -524288";

impl Cache {
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn holdings(&self) -> Result<Vec<Holding>> {
        let query = "SELECT names, fingerprint ->> 'precision', fingerprint ->> 'backend', date(used_at, 'unixepoch'), \
            sum(calls), sum(bytes) \
            FROM (SELECT model, count(*) calls, sum(octet_length(reply)) bytes FROM calls GROUP BY model) \
            LEFT JOIN (SELECT hash, group_concat(DISTINCT name) names, fingerprint, max(used_at) used_at \
                       FROM models GROUP BY hash) ON hash = model \
            GROUP BY hash ORDER BY names IS NULL, 1, 2, 3";
        let holding = |row: &Row| {
            let (names, precision, backend, last_used, calls, bytes) = row.try_into()?;
            Ok(Holding { names, precision, backend, last_used, calls, bytes })
        };
        self.0.with(|db| db.prepare(query)?.query_map([], holding)?.collect())
    }

    fn parameters(&self, selection: &Selection) -> Result<(String, Option<u32>)> {
        let sources = self.sources()?;
        let known = || sources.iter().map(|source| source.name.as_str());
        match selection.models.iter().find(|name| known().all(|other| other != *name)) {
            Some(name) => Err(Error::input(format!("the cache has no model `{name}`"))
                .help(format!("{}`hearsay cache info` lists them", did_you_mean(name, known())))),
            None => Ok((json!(selection.models).to_string(), selection.unused_for_days)),
        }
    }

    /// Removes the selected calls and all damaged ones, and gives back their space. Gives both numbers.
    pub fn prune(&self, selection: Option<&Selection>) -> Result<[usize; 2]> {
        let parameters = selection.map(|selection| self.parameters(selection)).transpose()?;
        let removed = self.0.with(|db| {
            let (transaction, mut selected) = (db.unchecked_transaction()?, 0);
            if let Some(parameters) = parameters {
                selected =
                    db.execute(&format!("DELETE FROM calls WHERE {}", is_selected("model")), parameters.clone())?;
                db.execute(&format!("DELETE FROM models WHERE {}", is_selected("hash")), parameters)?;
            }
            transaction.commit()?;
            let if_damaged = |row: &Row| sound_reply(row).is_none().then(|| row.get::<_, i64>(3)).transpose();
            let mut all = db.prepare("SELECT key, reply, checksum, rowid FROM calls")?;
            let damaged: Vec<_> =
                all.query_map([], if_damaged)?.filter_map(|row| row.transpose()).collect::<Result<_, _>>()?;
            damaged.iter().try_for_each(|row| db.execute("DELETE FROM calls WHERE rowid = ?", [row]).map(drop))?;
            db.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?;
            Ok([selected, damaged.len()])
        })?;
        self.save().map(|()| removed)
    }

    /// Gives the number of calls. The file is built beside the cache, as `out` may be on a network filesystem.
    pub fn export(&self, selection: &Selection, out: &Path) -> Result<usize> {
        if is_same_file(out, self.path()) {
            return Err(Error::in_file(out, "this is the cache itself").help("choose another --out"));
        }
        check_replaceable(out, Some(FORMAT.id))?;
        let parameters = self.parameters(selection)?;
        let folder = folder_in(folder_of(self.0.file()))?;
        let draft = folder.path().join("export.sqlite");
        drop(Database::create_without_locks(&draft, &Format { pragmas: "", ..FORMAT })?);
        let calls = self.beside(&draft, |db| {
            db.execute_batch(LARGE_PAGE_CACHES)?;
            let copy =
                |table, hash| format!("INSERT INTO other.{table} SELECT * FROM {table} WHERE {}", is_selected(hash));
            db.execute(&copy("models", "hash"), parameters.clone())?;
            db.execute(&copy("calls", "model"), parameters)
        })?;
        copy(&draft, out).map(|()| calls)
    }

    /// Gives the number of calls that were missing or damaged here. The file is only copied, and never opened where it lies.
    pub fn import(&self, file: &Path) -> Result<usize> {
        let folder = folder_in(folder_of(self.0.file()))?;
        let (draft, mut log) = (folder.path().join("import.sqlite"), file.as_os_str().to_owned());
        log.push("-wal");
        if Path::new(&log).metadata().is_ok_and(|log| log.len() > 0) {
            return Err(Error::in_file(file, "this cache is in use, or some of it lies in its log")
                .help("make a file of it with `hearsay cache export`"));
        } else if !file.is_file() {
            return Err(Error::in_file(file, "there is no such file").help("name a file from `hearsay cache export`"));
        }
        copy(file, &draft)?;
        let other = Database::open_copy(file, draft, folder, &EXPORTED)?.at_latest_version()?;
        let verdict = other.with(|db| db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)))?;
        if verdict != "ok" {
            return Err(Error::in_file(file, format!("the file is damaged: {verdict}")).help(EXPORTED.if_damaged));
        }
        other.with(|db| db.execute_batch("PRAGMA journal_mode = DELETE"))?;
        let added = self.beside(other.file(), |db| {
            db.execute_batch(LARGE_PAGE_CACHES)?;
            db.execute_batch(
                "INSERT INTO main.models SELECT hash, name, setup, fingerprint, revision, true, used_at FROM other.models \
                 WHERE true ON CONFLICT DO UPDATE SET is_imported = true, used_at = max(used_at, excluded.used_at), \
                 revision = coalesce(excluded.revision, revision)",
            )?;
            merge_calls(db)
        })?;
        self.save().map(|()| added)
    }

    /// Does `work` in one transaction, with `file` as the database `other`.
    pub(super) fn beside<T>(
        &self,
        file: &Path,
        work: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let name = absolute_name(file)?;
        self.0.with(|db| {
            db.execute("ATTACH CAST(? AS TEXT) AS other", [name])?;
            let outcome =
                db.unchecked_transaction().and_then(|all| work(db).and_then(|value| all.commit().map(|()| value)));
            db.execute_batch("DETACH other").and(outcome)
        })
    }
}

fn is_selected(column: &str) -> String {
    IS_SELECTED.replace("HASH", column)
}
