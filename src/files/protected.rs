//! Recognises the files that no output may replace: databases, workbooks, and the sheets that hold raters'
//! answers.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::paths::{folder_of, has_extension};
use crate::error::{Error, Result};

/// A file is recognised by this many bytes at its start.
const HEAD_BYTES: u64 = 1 << 20;

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";

/// The bytes of an SQLite header that hold its `application_id`.
const APPLICATION_ID: std::ops::Range<usize> = 68..72;

/// Fails if `path` must not be replaced. A database whose `application_id` is `replaceable_id` may be replaced.
pub fn check_replaceable(path: &Path, replaceable_id: Option<i32>) -> Result<()> {
    let refuse = |what: &str| {
        Err(Error::in_file(path, format!("this is {what}, which no output may replace"))
            .help("choose another path for the output"))
    };
    let resolved = path.canonicalize().unwrap_or_else(|_| path.into());
    if is_run_database(&resolved) {
        return refuse("a run's own database");
    }
    if !resolved.is_file() {
        return Ok(());
    }
    let mut head = Vec::new();
    File::open(&resolved)
        .and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head))
        .map_err(|error| Error::writing(path, error))?;
    if head.starts_with(SQLITE_MAGIC) {
        let is_replaceable = replaceable_id.is_some_and(|id| head.get(APPLICATION_ID) == Some(&id.to_be_bytes()[..]));
        if is_replaceable { Ok(()) } else { refuse("a database") }
    } else if ["xlsx", "xls", "ods"].iter().any(|extension| has_extension(&resolved, extension)) {
        refuse("a workbook")
    } else if is_rater_sheet(head) {
        refuse("a rater's sheet")
    } else {
        Ok(())
    }
}

/// Whether `path` names a database of a run folder, or its journal. These names are reserved before the files exist.
fn is_run_database(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let database = name.split_once('-').map_or(&*name, |(database, _)| database);
    ["run.sqlite", "annotations.sqlite"].contains(&database) && folder_of(path).join("run.sqlite").exists()
}

/// Looks for an annotation item's id, such as `i0123456789abcdef-1`, which survives whatever program saved the sheet.
fn is_rater_sheet(mut head: Vec<u8>) -> bool {
    // The bytes are searched and not decoded, because the file may be in any encoding, or not be text. Without its zero
    // bytes, an ASCII id is the same in UTF-16 as in UTF-8.
    head.retain(|byte| *byte != 0);
    head.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'-').any(|word| match word {
        [b'i', key @ .., b'-', number] => {
            key.len() == 16 && key.iter().all(u8::is_ascii_hexdigit) && number.is_ascii_digit()
        }
        _ => false,
    })
}
