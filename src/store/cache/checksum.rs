//! The checksum that is stored with each call, so that a damaged reply is computed again and never served.

use rusqlite::Row;

pub fn checksum(key: &[u8], reply: &[u8]) -> i64 {
    let hash = blake3::Hasher::new().update(key).update(reply).finalize();
    i64::from_le_bytes(hash.as_bytes().as_chunks().0[0])
}

/// Returns the reply, or `None` if it is damaged. The row must start with a call's key, reply and checksum.
pub fn verified_reply<'a>(row: &'a Row) -> Option<&'a [u8]> {
    let bytes = |column| row.get_ref(column).ok()?.as_bytes().ok();
    let key = bytes(0)?;
    let reply = bytes(1)?;
    let stored = row.get::<_, i64>(2).ok()?;
    (stored == checksum(key, reply)).then_some(reply)
}
