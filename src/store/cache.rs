//! The call cache on disk: replies by key, and remembered hashes of weight files.

use std::fs::Metadata;
use std::path::Path;

use rusqlite::OptionalExtension;

use super::database::{Database, Format, QUICK};
use crate::error::{Error, Result};

const FORMAT: Format = Format {
    what: "call cache",
    id: i32::from_be_bytes(*b"hsyC"),
    version: 1,
    schema: include_str!("cache.sql"),
    pragmas: QUICK,
    if_damaged: "delete the file, or point HEARSAY_CACHE at another folder; calls are then computed again",
};

pub struct Cache(Database);

impl Cache {
    pub fn open(folder: &Path) -> Result<Self> {
        Database::create(&folder.join("calls.sqlite"), &FORMAT).map(Self)
    }

    pub(super) fn get(&self, key: &blake3::Hash) -> Result<Option<String>> {
        self.0.with(|db| {
            db.prepare_cached("SELECT reply FROM calls WHERE key = ?")?
                .query_row([key.as_bytes()], |row| row.get(0))
                .optional()
        })
    }

    pub(super) fn put(&self, key: &blake3::Hash, reply: &str) -> Result<()> {
        self.0.with(|db| {
            db.prepare_cached("REPLACE INTO calls VALUES (?, ?)")?.execute((key.as_bytes(), reply)).map(drop)
        })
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
