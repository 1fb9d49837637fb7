//! Stores a private copy of the cache in its shared folder, with the calls that other processes have stored there.

use std::path::Path;

use rusqlite::Connection;

use super::merge::merge_calls;
use super::{Cache, FORMAT};
use crate::error::Result;
use crate::store::sqlite::database::Database;
use crate::store::sqlite::mirror::Mirror;

/// Logs the rows that this process deletes. At the next save, `REPEAT_REMOVALS` deletes them from the stored file's
/// copy too, so that the merge does not bring them back.
const LOG_REMOVALS: &str = "CREATE TEMP TABLE removed_calls (key BLOB, reply TEXT); \
    CREATE TEMP TABLE removed_models (hash BLOB, used_at INTEGER); \
    CREATE TEMP TRIGGER note_call AFTER DELETE ON main.calls \
        BEGIN INSERT INTO removed_calls VALUES (old.key, old.reply); END; \
    CREATE TEMP TRIGGER note_model AFTER DELETE ON main.models \
        BEGIN INSERT INTO removed_models VALUES (old.hash, old.used_at); END";

const REPEAT_REMOVALS: &str = "DELETE FROM other.calls WHERE (key, reply) IN (SELECT * FROM removed_calls); \
    DELETE FROM other.models WHERE (hash, used_at) IN (SELECT * FROM removed_models)";

const MERGE_MODELS_AND_FILE_HASHES: &str = "INSERT OR IGNORE INTO main.file_hashes SELECT * FROM other.file_hashes; \
    INSERT INTO main.models SELECT * FROM other.models WHERE true ON CONFLICT DO UPDATE SET \
        is_imported = max(is_imported, excluded.is_imported), used_at = max(used_at, excluded.used_at), \
        revision = iif(excluded.used_at > used_at, excluded.revision, revision), \
        kernels = iif(excluded.used_at > used_at, excluded.kernels, kernels)";

impl Cache {
    /// Opens a private copy, in `scratch`, of the cache at `path`.
    pub(super) fn mirrored(path: &Path, scratch: &Path) -> Result<Self> {
        let (copy, mirror) = Mirror::open(path, scratch, &FORMAT)?;
        copy.with(|db| db.execute_batch(LOG_REMOVALS))?;
        Ok(Self { database: copy, mirror: Some(mirror) })
    }

    /// Saves a private copy that has changed. It does nothing for a cache that is written in place.
    pub(super) fn save(&self) -> Result<()> {
        match &self.mirror {
            Some(mirror) if mirror.has_changes(&self.database) => {
                mirror.merge_and_save(&self.database, |stored| self.merge_stored(stored))
            }
            _ => Ok(()),
        }
    }

    fn merge_stored(&self, stored: Database) -> Result<()> {
        let stored = stored.at_latest_version()?;
        stored.with(|db| db.execute_batch("PRAGMA journal_mode = DELETE"))?;
        self.with_attached(stored.file(), merge)
    }
}

fn merge(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch(REPEAT_REMOVALS)?;
    merge_calls(db)?;
    db.execute_batch(MERGE_MODELS_AND_FILE_HASHES)?;
    db.execute_batch("DELETE FROM removed_calls; DELETE FROM removed_models")
}

impl Drop for Cache {
    fn drop(&mut self) {
        // Results do not depend on this: calls that are not saved are computed again when they are needed.
        let _ = self.save();
    }
}
