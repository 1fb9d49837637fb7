//! The operations on the whole cache that `hearsay cache` offers: listing, pruning, exporting and importing.

use std::path::Path;

use rusqlite::{Connection, Row};
use serde::Serialize;
use serde_json::json;

use super::checksum::verified_reply;
use super::merge::merge_calls;
use super::migration::delete_unused_former_hashes;
use super::{Cache, FORMAT};
use crate::error::{Error, Result, did_you_mean};
use crate::files::{check_replaceable, copy, folder_of, is_same_file, private_temp_dir_in};
use crate::store::sqlite::database::{Database, Format, absolute_name};

const EXPORT_FORMAT: Format =
    Format { help_if_damaged: "name a file from `hearsay cache export`, or copy it again", ..FORMAT };

/// What the cache holds for one model at one precision on one backend. The optional fields are all `None` for
/// calls whose model is not known.
#[derive(Debug, Serialize)]
pub struct ModelUsage {
    /// The model's names, joined by commas.
    pub names: Option<String>,
    pub precision: Option<String>,
    pub backend: Option<String>,
    /// The date of the last use, as YYYY-MM-DD.
    pub last_used: Option<String>,
    pub calls: i64,
    /// The total size of the replies.
    pub bytes: i64,
}

/// The numbers of calls that `Cache::prune` removed.
#[derive(Debug, PartialEq, Eq)]
pub struct Pruned {
    pub selected: usize,
    pub damaged: usize,
}

/// Selects the calls that meet both conditions.
#[derive(Default)]
pub struct Selection<'a> {
    /// The names of the models. An empty list selects every model.
    pub models: &'a [String],
    pub unused_for_days: Option<u32>,
}

/// An SQL condition that holds if the model hash `HASH` is selected. `Cache::parameters` supplies `?1` and `?2`.
const IS_SELECTED: &str = "(?1 = '[]' OR HASH IN \
        (SELECT hash FROM models WHERE name IN (SELECT value FROM json_each(?1)))) \
    AND (?2 IS NULL OR HASH IN \
        (SELECT hash FROM models GROUP BY hash HAVING max(used_at) <= unixepoch() - 86400 * ?2))";

/// Keys are hashes, so copying calls visits the pages of an index at random. Up to 512 MiB of each file stays in
/// memory for that.
const LARGE_PAGE_CACHES: &str = "PRAGMA main.cache_size = -524288; PRAGMA other.cache_size = -524288";

impl Cache {
    pub fn path(&self) -> &Path {
        self.database.path()
    }

    pub fn usage_by_model(&self) -> Result<Vec<ModelUsage>> {
        let query = "SELECT names, fingerprint ->> 'precision', fingerprint ->> 'backend', date(used_at, 'unixepoch'), \
            sum(calls), sum(bytes) \
            FROM (SELECT model, count(*) calls, sum(octet_length(reply)) bytes FROM calls GROUP BY model) \
            LEFT JOIN (SELECT former_hash, hash current_hash FROM former_hashes) ON former_hash = model \
            LEFT JOIN (SELECT hash, group_concat(DISTINCT name) names, fingerprint, max(used_at) used_at \
                       FROM models GROUP BY hash) ON hash = coalesce(current_hash, model) \
            GROUP BY hash ORDER BY names IS NULL, 1, 2, 3";
        let usage = |row: &Row| {
            let (names, precision, backend, last_used, calls, bytes) = row.try_into()?;
            Ok(ModelUsage { names, precision, backend, last_used, calls, bytes })
        };
        self.database.with(|db| db.prepare(query)?.query_map([], usage)?.collect())
    }

    fn parameters(&self, selection: &Selection) -> Result<(String, Option<u32>)> {
        let models = self.models()?;
        let known = || models.iter().map(|model| model.name.as_str());
        match selection.models.iter().find(|name| known().all(|other| other != *name)) {
            Some(name) => Err(Error::input(format!("the cache has no model `{name}`"))
                .help(format!("{}`hearsay cache info` lists them", did_you_mean(name, known())))),
            None => Ok((json!(selection.models).to_string(), selection.unused_for_days)),
        }
    }

    /// Removes the selected calls and all damaged ones, and frees their space on disk.
    pub fn prune(&self, selection: Option<&Selection>) -> Result<Pruned> {
        let parameters = selection.map(|selection| self.parameters(selection)).transpose()?;
        let pruned = self.database.with(|db| {
            let mut selected = 0;
            if let Some(parameters) = parameters {
                let transaction = db.unchecked_transaction()?;
                selected =
                    db.execute(&format!("DELETE FROM calls WHERE {}", is_call_selected()), parameters.clone())?;
                db.execute(&format!("DELETE FROM models WHERE {}", is_selected("hash")), parameters)?;
                transaction.commit()?;
            }
            let damaged = delete_damaged_calls(db)?;
            delete_unused_former_hashes(db)?;
            db.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?;
            Ok(Pruned { selected, damaged })
        })?;
        self.save()?;
        Ok(pruned)
    }

    /// Writes the selected calls to `out`, and returns their number. The file is built beside the cache, as `out`
    /// may be on a network filesystem.
    pub fn export(&self, selection: &Selection, out: &Path) -> Result<usize> {
        if is_same_file(out, self.path()) {
            return Err(Error::in_file(out, "this is the cache itself").help("choose another --out"));
        }
        check_replaceable(out, Some(FORMAT.id))?;
        let parameters = self.parameters(selection)?;
        let folder = private_temp_dir_in(folder_of(self.database.file()))?;
        let draft = folder.path().join("export.sqlite");
        drop(Database::create_without_locks(&draft, &Format { pragmas: "", ..FORMAT })?);
        let calls = self.with_attached(&draft, |db| {
            db.execute_batch(LARGE_PAGE_CACHES)?;
            let copy =
                |table, condition| format!("INSERT INTO other.{table} SELECT * FROM main.{table} WHERE {condition}");
            db.execute(&copy("models", is_selected("hash")), parameters.clone())?;
            db.execute(&copy("former_hashes", is_selected("hash")), parameters.clone())?;
            db.execute(&copy("calls", is_call_selected()), parameters)
        })?;
        copy(&draft, out)?;
        Ok(calls)
    }

    /// Adds the calls in `file`, and returns how many of them were missing or damaged here. SQLite opens only a copy
    /// of the file.
    pub fn import(&self, file: &Path) -> Result<usize> {
        let folder = private_temp_dir_in(folder_of(self.database.file()))?;
        let draft = folder.path().join("import.sqlite");
        let mut log = file.as_os_str().to_owned();
        log.push("-wal");
        if Path::new(&log).metadata().is_ok_and(|log| log.len() > 0) {
            return Err(Error::in_file(
                file,
                "this cache is in use, or some of its calls are still in its write-ahead log",
            )
            .help("export it with `hearsay cache export`, and import that file"));
        } else if !file.is_file() {
            return Err(Error::in_file(file, "there is no such file").help("name a file from `hearsay cache export`"));
        }
        copy(file, &draft)?;
        let other = Database::open_copy(file, draft, folder, &EXPORT_FORMAT)?.at_latest_version()?;
        let integrity = other.with(|db| db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)))?;
        if integrity != "ok" {
            return Err(
                Error::in_file(file, format!("the file is damaged: {integrity}")).help(EXPORT_FORMAT.help_if_damaged)
            );
        }
        other.with(|db| db.execute_batch("PRAGMA journal_mode = DELETE"))?;
        let added = self.with_attached(other.file(), |db| {
            db.execute_batch(LARGE_PAGE_CACHES)?;
            db.execute_batch(
                "INSERT INTO main.models \
                 SELECT hash, name, setup, fingerprint, revision, true, used_at, kernels FROM other.models \
                 WHERE true ON CONFLICT DO UPDATE SET is_imported = true, used_at = max(used_at, excluded.used_at), \
                 revision = coalesce(excluded.revision, revision), kernels = coalesce(excluded.kernels, kernels)",
            )?;
            merge_calls(db)
        })?;
        self.save()?;
        Ok(added)
    }

    /// Does `work` in one transaction, with `file` attached as the database `other`.
    pub(super) fn with_attached<T>(
        &self,
        file: &Path,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let name = absolute_name(file)?;
        self.database.with(|db| {
            db.execute("ATTACH CAST(? AS TEXT) AS other", [name])?;
            let outcome = db.unchecked_transaction().and_then(|transaction| {
                let value = work(db)?;
                transaction.commit()?;
                Ok(value)
            });
            db.execute_batch("DETACH other")?;
            outcome
        })
    }
}

fn delete_damaged_calls(db: &Connection) -> rusqlite::Result<usize> {
    let mut damaged: Vec<i64> = Vec::new();
    let mut all = db.prepare("SELECT key, reply, checksum, rowid FROM calls")?;
    let mut rows = all.query([])?;
    while let Some(row) = rows.next()? {
        if verified_reply(row).is_none() {
            damaged.push(row.get(3)?);
        }
    }
    for rowid in &damaged {
        db.execute("DELETE FROM calls WHERE rowid = ?", [rowid])?;
    }
    Ok(damaged.len())
}

/// An SQL condition that holds for a call of a selected model, under its hash or a former one.
fn is_call_selected() -> String {
    let former_hashes = format!("SELECT former_hash FROM main.former_hashes WHERE {}", is_selected("hash"));
    format!("({}) OR model IN ({former_hashes})", is_selected("model"))
}

fn is_selected(column: &str) -> String {
    IS_SELECTED.replace("HASH", column)
}
