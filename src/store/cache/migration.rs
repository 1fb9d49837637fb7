//! The upgrade of the cache from format 2 to format 3.
//!
//! In format 2 a fingerprint named the CPU's instruction set, so one model had a hash for each set that it ran on. In
//! format 3 it names the numerics, which those sets share. A call's key cannot be computed again, because its request
//! is not stored. So the calls stay as they are, and the table `former_hashes` says which model they now belong to.

#[cfg(test)]
mod tests;

use rusqlite::Connection;

/// Every name of CPU kernels that a fingerprint had as its backend in format 2. Later kernels do not belong here.
const FORMER_CPU_BACKENDS: [&str; 4] = ["cpu/scalar", "cpu/neon", "cpu/avx2", "cpu/avx512"];

/// The name of the numerics that those kernels share.
const CPU_BACKEND: &str = "cpu";

const NEW_TABLES: &str = "ALTER TABLE models ADD COLUMN kernels TEXT; \
    CREATE TABLE former_hashes (former_hash BLOB PRIMARY KEY, hash BLOB NOT NULL) STRICT";

/// The rows for one model under several instruction sets become one, and later rows override earlier ones. So an
/// imported row comes last, as its revision is what an absent model is matched by, and otherwise the latest used.
const MODELS_TO_UPGRADE: &str = "SELECT rowid, hash, fingerprint FROM models ORDER BY is_imported, used_at, hash DESC";

const COPY_MODEL: &str = "INSERT INTO models \
    SELECT ?2, name, setup, ?3, revision, is_imported, used_at, ?4 FROM models WHERE rowid = ?1 \
    ON CONFLICT DO UPDATE SET revision = coalesce(excluded.revision, revision), kernels = excluded.kernels, \
        is_imported = max(is_imported, excluded.is_imported), used_at = max(used_at, excluded.used_at)";

/// Returns the name that a fingerprint now has for a backend that an earlier release recorded.
pub fn current_backend(recorded: &str) -> &str {
    if FORMER_CPU_BACKENDS.contains(&recorded) { CPU_BACKEND } else { recorded }
}

pub(super) fn upgrade_to_format_3(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch(NEW_TABLES)?;
    let models: Vec<(i64, Vec<u8>, String)> =
        db.prepare(MODELS_TO_UPGRADE)?.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
    // The JSON is edited as text, because a hash depends on its every byte.
    let field = |backend: &str| format!(r#""backend":"{backend}""#);
    for (rowid, former_hash, former_fingerprint) in models {
        let Some(kernels) = FORMER_CPU_BACKENDS.into_iter().find(|name| former_fingerprint.contains(&field(name)))
        else {
            continue;
        };
        let fingerprint = former_fingerprint.replace(&field(kernels), &field(CPU_BACKEND));
        let hash = blake3::hash(fingerprint.as_bytes());
        db.execute(COPY_MODEL, (rowid, hash.as_bytes(), &fingerprint, kernels))?;
        db.execute("DELETE FROM models WHERE rowid = ?", [rowid])?;
        db.execute("INSERT OR IGNORE INTO former_hashes VALUES (?, ?)", (former_hash, hash.as_bytes()))?;
    }
    delete_unused_former_hashes(db)
}

/// Deletes each former hash that no call is stored under, as it would cost a lookup on every cache miss. This reads
/// all calls once, unless there is no former hash.
pub(super) fn delete_unused_former_hashes(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch(
        "DELETE FROM main.former_hashes \
         WHERE former_hash NOT IN (SELECT model FROM main.calls WHERE model IS NOT NULL)",
    )
}
