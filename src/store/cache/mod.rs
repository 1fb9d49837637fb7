//! The call cache on disk: replies by key, the models that gave them, and remembered hashes of weight files.

pub mod cached;
mod maintenance;
mod merge;
mod sharing;
#[cfg(test)]
mod tests;

use std::fs::Metadata;
use std::path::Path;

use rusqlite::{OptionalExtension, Row};

pub use self::maintenance::{Holding, Selection};
use super::sqlite::database::{Database, Format, QUICK};
use super::sqlite::filesystem::Filesystem;
use super::sqlite::mirror::Mirror;
use crate::error::{Error, Result};

const FORMAT: Format = Format {
    what: "call cache",
    id: i32::from_be_bytes(*b"hsyC"),
    versions: &[include_str!("v1.sql"), include_str!("v2.sql")],
    pragmas: QUICK,
    if_damaged: "delete the file, or point HEARSAY_CACHE at another folder; calls are then computed again",
};

/// On a filesystem that is not local, the database is a private copy, which the mirror stores.
pub struct Cache(Database, Option<Mirror>);

/// A model, as the cache knows it.
pub struct Source {
    pub name: String,
    pub setup: String,
    /// Its hash keys the model's calls.
    pub fingerprint: String,
    /// Where it came from: a repo and its commit, a path, or what an endpoint serves.
    pub revision: Option<String>,
    pub is_imported: bool,
}

impl Source {
    pub fn hash(&self) -> blake3::Hash {
        blake3::hash(self.fingerprint.as_bytes())
    }
}

impl Cache {
    pub fn open(folder: &Path) -> Result<Self> {
        std::fs::create_dir_all(folder).map_err(|error| Error::writing(folder, error))?;
        let path = folder.join("calls.sqlite");
        match Filesystem::of(folder) {
            Filesystem::Local => Ok(Self(Database::create(&path, &FORMAT)?, None)),
            _ => Self::mirrored(&path, &std::env::temp_dir()),
        }
    }

    /// Absent for a damaged entry too, which the next `put` replaces.
    pub(super) fn get(&self, model: &blake3::Hash, key: &blake3::Hash) -> Result<Option<Vec<u8>>> {
        let query = "SELECT key, reply, checksum FROM calls WHERE key = ?";
        let entry = |row: &Row| Ok(sound_reply(row).map(|reply| (reply.to_vec(), row.get::<_, i64>(2).is_ok())));
        let found = self.0.with(|db| db.prepare_cached(query)?.query_row([key.as_bytes()], entry).optional())?;
        let Some((reply, has_checksum)) = found.flatten() else { return Ok(None) };
        if let Some(text) = str::from_utf8(&reply).ok().filter(|_| !has_checksum) {
            self.put(model, key, text)?;
        }
        Ok(Some(reply))
    }

    pub(super) fn put(&self, model: &blake3::Hash, key: &blake3::Hash, reply: &str) -> Result<()> {
        let row = (key.as_bytes(), reply, model.as_bytes(), checksum(key.as_bytes(), reply.as_bytes()));
        self.0.with(|db| db.prepare_cached("REPLACE INTO calls VALUES (?, ?, ?, ?)")?.execute(row))?;
        if self.1.as_ref().is_some_and(Mirror::is_due) { self.save() } else { Ok(()) }
    }

    pub(super) fn remove(&self, key: &blake3::Hash) -> Result<()> {
        self.0.with(|db| db.execute("DELETE FROM calls WHERE key = ?", [key.as_bytes()]).map(drop))
    }

    /// Notes that the model is in use now.
    pub fn enter(&self, source: &Source) -> Result<()> {
        let insert = "INSERT INTO models VALUES (?, ?, ?, ?, ?, ?, unixepoch()) \
                      ON CONFLICT DO UPDATE SET used_at = unixepoch(), revision = excluded.revision";
        let (hash, Source { name, setup, fingerprint, revision, is_imported }) = (source.hash(), source);
        self.0
            .with(|db| db.execute(insert, (hash.as_bytes(), name, setup, fingerprint, revision, is_imported)).map(drop))
    }

    /// The one that was used last comes first.
    pub fn sources(&self) -> Result<Vec<Source>> {
        let query = "SELECT name, setup, fingerprint, revision, is_imported FROM models ORDER BY used_at DESC, hash";
        let source = |row: &Row| {
            let (name, setup, fingerprint, revision, is_imported) = row.try_into()?;
            Ok(Source { name, setup, fingerprint, revision, is_imported })
        };
        self.0.with(|db| db.prepare(query)?.query_map([], source)?.collect())
    }

    /// The hash of a file's content. `compute` is asked for it only if the file has changed since the last time.
    pub fn file_hash(&self, path: &Path, compute: impl FnOnce() -> Result<String>) -> Result<String> {
        let unreadable = |e| Error::in_file(path, e);
        let real = path.canonicalize().map_err(unreadable)?;
        let (name, stamp) = (real.as_os_str().as_encoded_bytes(), stamp(&real.metadata().map_err(unreadable)?));
        let known = "SELECT hash FROM file_hashes WHERE path = ? AND stamp = ?";
        if let Some(hash) = self.0.with(|db| db.query_row(known, (name, &stamp), |row| row.get(0)).optional())? {
            return Ok(hash);
        }
        let hash = compute()?;
        self.0.with(|db| db.execute("REPLACE INTO file_hashes VALUES (?, ?, ?)", (name, &stamp, &hash)))?;
        Ok(hash)
    }
}

fn checksum(key: &[u8], reply: &[u8]) -> i64 {
    let hash = blake3::Hasher::new().update(key).update(reply).finalize();
    i64::from_le_bytes(hash.as_bytes().as_chunks().0[0])
}

/// The row starts with a call's key, reply and checksum.
fn sound_reply<'a>(row: &'a Row) -> Option<&'a [u8]> {
    let bytes = |column| row.get_ref(column).ok()?.as_bytes().ok();
    let (key, reply, stored) = (bytes(0)?, bytes(1)?, row.get::<_, Option<i64>>(2).ok()?);
    stored.is_none_or(|stored| stored == checksum(key, reply)).then_some(reply)
}

fn stamp(metadata: &Metadata) -> String {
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
