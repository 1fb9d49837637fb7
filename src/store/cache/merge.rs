//! Copies another cache's calls into this one, for an import or for a save to a shared folder.

use rusqlite::{Connection, OptionalExtension};

use super::checksum::verified_reply;
use super::migration::delete_unused_former_hashes;

/// The calls of `other` that this cache lacks, or holds in another form.
const DIFFERENT_CALLS: &str = "SELECT theirs.key, theirs.reply, theirs.checksum, theirs.rowid FROM other.calls theirs \
    LEFT JOIN main.calls ours ON ours.key = theirs.key \
    WHERE ours.reply IS NOT theirs.reply OR ours.checksum IS NOT theirs.checksum";

/// Copies each undamaged call of the attached database `other` that is missing or damaged here, and returns their
/// number. Of two undamaged replies to one call, the one that is here stays. The former hashes that the calls
/// are stored under come with them.
pub fn merge_calls(db: &Connection) -> rusqlite::Result<usize> {
    let mut different = db.prepare(DIFFERENT_CALLS)?;
    let mut find = db.prepare("SELECT key, reply, checksum FROM main.calls WHERE key = ?")?;
    let mut copy = db.prepare("REPLACE INTO main.calls SELECT * FROM other.calls WHERE rowid = ?")?;
    let mut rows = different.query([])?;
    let mut copied = 0;
    while let Some(theirs) = rows.next()? {
        let Ok(key) = theirs.get::<_, Vec<u8>>(0) else { continue };
        let has_reply = find.query_row([key], |ours| Ok(verified_reply(ours).is_some())).optional()?.unwrap_or(false);
        if !has_reply && verified_reply(theirs).is_some() {
            copied += copy.execute([theirs.get::<_, i64>(3)?])?;
        }
    }
    db.execute_batch("INSERT OR IGNORE INTO main.former_hashes SELECT * FROM other.former_hashes")?;
    delete_unused_former_hashes(db)?;
    Ok(copied)
}
