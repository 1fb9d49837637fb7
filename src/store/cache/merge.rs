//! Copies another cache's calls into this one, for an import or for a save to a shared folder.

use rusqlite::{Connection, OptionalExtension, Row};

use super::checksum::verified_reply;

/// The calls of `other` that this cache lacks, or holds in another form.
const DIFFERENT_CALLS: &str = "SELECT theirs.key, theirs.reply, theirs.checksum, theirs.rowid FROM other.calls theirs \
    LEFT JOIN main.calls ours ON ours.key = theirs.key \
    WHERE ours.reply IS NOT theirs.reply OR ours.checksum IS NOT theirs.checksum";

/// How far an entry can be trusted, least first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Integrity {
    Damaged,
    /// Format version 1 stored no checksum.
    Unchecked,
    Verified,
}

impl Integrity {
    /// The row starts with a call's key, reply and checksum.
    fn of(row: &Row) -> Self {
        match verified_reply(row) {
            None => Self::Damaged,
            Some(_) if row.get::<_, i64>(2).is_ok() => Self::Verified,
            Some(_) => Self::Unchecked,
        }
    }
}

/// Copies each call of the attached database `other` that is more trustworthy than the one here, and returns their
/// number. Of two undamaged replies to one call, the one that is here stays.
pub fn merge_calls(db: &Connection) -> rusqlite::Result<usize> {
    let mut different = db.prepare(DIFFERENT_CALLS)?;
    let mut find = db.prepare("SELECT key, reply, checksum FROM main.calls WHERE key = ?")?;
    let mut copy = db.prepare("REPLACE INTO main.calls SELECT * FROM other.calls WHERE rowid = ?")?;
    let mut rows = different.query([])?;
    let mut copied = 0;
    while let Some(theirs) = rows.next()? {
        let Ok(key) = theirs.get::<_, Vec<u8>>(0) else { continue };
        let ours = find.query_row([key], |row| Ok(Integrity::of(row))).optional()?;
        if Integrity::of(theirs) > ours.unwrap_or(Integrity::Damaged) {
            copied += copy.execute([theirs.get::<_, i64>(3)?])?;
        }
    }
    Ok(copied)
}
