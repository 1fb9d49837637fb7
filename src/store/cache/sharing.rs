//! Stores a private copy of the cache in its shared folder, with the calls that other processes have stored there.
//! Two processes that save at the same moment may cost each other calls, but never damage the file.

use super::Cache;
use crate::error::Result;

const MERGE: &str = "INSERT OR IGNORE INTO main.calls SELECT * FROM other.calls; \
    INSERT OR IGNORE INTO main.file_hashes SELECT * FROM other.file_hashes; \
    INSERT OR IGNORE INTO main.models SELECT * FROM other.models";

impl Cache {
    /// Does nothing for a cache that is written in place.
    pub(super) fn save(&self) -> Result<()> {
        let Some(mirror) = self.1.as_ref().filter(|mirror| mirror.has_changes(&self.0)) else { return Ok(()) };
        if let Some(other) = mirror.changed_copy()? {
            let other = other.at_latest_version()?;
            other.with(|db| db.execute_batch("PRAGMA journal_mode = DELETE"))?;
            self.beside(other.file(), |db| db.execute_batch(MERGE))?;
        }
        mirror.save(&self.0)
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        // Results do not depend on this: calls that are not saved are computed again when they are needed.
        let _ = self.save();
    }
}
