//! The call cache on disk: replies by key, the models that gave them, and remembered hashes of weight files.
//! `cached` answers a model's calls from it, `maintenance` serves `hearsay cache`, and `sharing` keeps it safe on a
//! network filesystem.

pub mod cached;
mod checksum;
mod maintenance;
mod merge;
mod migration;
mod sharing;
#[cfg(test)]
mod tests;

use std::fs::Metadata;
use std::path::Path;

use rusqlite::{OptionalExtension, Row};

use self::checksum::{checksum, verified_reply};
pub use self::maintenance::{ModelUsage, Pruned, Selection};
pub use self::migration::current_backend;
use super::sqlite::database::{Database, Format, WAL_PRAGMAS};
use super::sqlite::filesystem::Filesystem;
use super::sqlite::mirror::Mirror;
use crate::error::{Error, Result};

const GET_CALL: &str = "SELECT key, reply, checksum FROM calls WHERE key = ?";

const FILE: &str = "calls.sqlite";

const FORMAT: Format = Format {
    name: "call cache",
    id: i32::from_be_bytes(*b"hsyC"),
    schema: include_str!("schema.sql"),
    min_version: 2,
    upgrades: &[migration::upgrade_to_format_3],
    pragmas: WAL_PRAGMAS,
    help_if_damaged: "delete the file, or point HEARSAY_CACHE at another folder; calls are then computed again",
};

pub struct Cache {
    database: Database,
    /// On a filesystem that is not local, `database` is a private copy, which this saves to the cache's folder.
    mirror: Option<Mirror>,
}

/// A row of the `models` table: a model under one of the names that it was asked for by.
pub struct ModelEntry {
    pub name: String,
    /// The precision and the thinking budget that were asked for.
    pub setup: String,
    /// The fingerprint as JSON. Its hash keys the model's calls.
    pub fingerprint: String,
    /// Where the model came from: a repo and its commit, a path, or what an endpoint serves.
    pub revision: Option<String>,
    /// Whether the entry came with `cache import`, and so may stand in for weights that are not here.
    pub is_imported: bool,
    /// The CPU kernels that the model last ran on. No key depends on them.
    pub kernels: Option<String>,
}

impl ModelEntry {
    pub fn hash(&self) -> blake3::Hash {
        blake3::hash(self.fingerprint.as_bytes())
    }
}

impl Cache {
    pub fn is_in(folder: &Path) -> bool {
        folder.join(FILE).is_file()
    }

    pub fn open(folder: &Path) -> Result<Self> {
        std::fs::create_dir_all(folder).map_err(|error| Error::writing(folder, error))?;
        let path = folder.join(FILE);
        match Filesystem::of(folder) {
            Filesystem::Local => Ok(Self { database: Database::create(&path, &FORMAT)?, mirror: None }),
            _ => Self::mirrored(&path, &std::env::temp_dir()),
        }
    }

    /// Returns `None` if the call is missing or damaged. The next `put` replaces a damaged one.
    pub(super) fn get(&self, key: &blake3::Hash) -> Result<Option<Vec<u8>>> {
        let reply = |row: &Row| Ok(verified_reply(row).map(<[u8]>::to_vec));
        let found =
            self.database.with(|db| db.prepare_cached(GET_CALL)?.query_row([key.as_bytes()], reply).optional())?;
        Ok(found.flatten())
    }

    pub(super) fn put(&self, model: &blake3::Hash, key: &blake3::Hash, reply: &str) -> Result<()> {
        let row = (key.as_bytes(), reply, model.as_bytes(), checksum(key.as_bytes(), reply.as_bytes()));
        self.database.with(|db| db.prepare_cached("REPLACE INTO calls VALUES (?, ?, ?, ?)")?.execute(row))?;
        if self.mirror.as_ref().is_some_and(Mirror::is_due) {
            self.save()?;
        }
        Ok(())
    }

    pub(super) fn remove(&self, key: &blake3::Hash) -> Result<()> {
        self.database.with(|db| db.execute("DELETE FROM calls WHERE key = ?", [key.as_bytes()]).map(drop))
    }

    /// Records that the model is in use now.
    pub fn record_use(&self, model: &ModelEntry) -> Result<()> {
        let insert = "INSERT INTO models VALUES (?, ?, ?, ?, ?, ?, unixepoch(), ?) \
                      ON CONFLICT DO UPDATE SET used_at = unixepoch(), \
                      revision = excluded.revision, kernels = excluded.kernels";
        let hash = model.hash();
        let ModelEntry { name, setup, fingerprint, revision, is_imported, kernels } = model;
        self.database.with(|db| {
            db.execute(insert, (hash.as_bytes(), name, setup, fingerprint, revision, is_imported, kernels)).map(drop)
        })
    }

    /// The hashes under which format 2 stored calls of the model that now has this hash. Most models have none.
    pub fn former_hashes(&self, model: &blake3::Hash) -> Result<Vec<blake3::Hash>> {
        let query = "SELECT former_hash FROM former_hashes WHERE hash = ? ORDER BY former_hash";
        let hash = |row: &Row| row.get(0).map(blake3::Hash::from_bytes);
        self.database.with(|db| db.prepare(query)?.query_map([model.as_bytes()], hash)?.collect())
    }

    /// The models that the cache knows, from the most recently used to the least.
    pub fn models(&self) -> Result<Vec<ModelEntry>> {
        let query =
            "SELECT name, setup, fingerprint, revision, is_imported, kernels FROM models ORDER BY used_at DESC, hash";
        let entry = |row: &Row| {
            let (name, setup, fingerprint, revision, is_imported, kernels) = row.try_into()?;
            Ok(ModelEntry { name, setup, fingerprint, revision, is_imported, kernels })
        };
        self.database.with(|db| db.prepare(query)?.query_map([], entry)?.collect())
    }

    /// The hash of a file's content. `compute` is called only if the file has changed since the last time.
    pub fn file_hash(&self, path: &Path, compute: impl FnOnce() -> Result<String>) -> Result<String> {
        let unreadable = |e| Error::in_file(path, e);
        let real = path.canonicalize().map_err(unreadable)?;
        let name = real.as_os_str().as_encoded_bytes();
        let metadata = describe_metadata(&real.metadata().map_err(unreadable)?);
        let known = "SELECT hash FROM file_hashes WHERE path = ? AND stamp = ?";
        if let Some(hash) =
            self.database.with(|db| db.query_row(known, (name, &metadata), |row| row.get(0)).optional())?
        {
            return Ok(hash);
        }
        let hash = compute()?;
        self.database.with(|db| db.execute("REPLACE INTO file_hashes VALUES (?, ?, ?)", (name, &metadata, &hash)))?;
        Ok(hash)
    }
}

/// Describes a file's size and times, which change whenever its content does.
fn describe_metadata(metadata: &Metadata) -> String {
    // A copy that keeps the modification time still moves the change time.
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        (metadata.ctime(), metadata.ctime_nsec())
    };
    #[cfg(not(unix))]
    let changed = metadata.created().ok();
    format!("{} {:?} {changed:?}", metadata.len(), metadata.modified().ok())
}
