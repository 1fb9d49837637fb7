//! Advisory locks, which end with their process however that ends.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use crate::error::{Error, Result};

/// Held until the file is dropped. Absent if another process holds it.
pub fn lock(path: &Path) -> Result<Option<File>> {
    let file = File::create(path).map_err(|error| Error::writing(path, error))?;
    // It may be held for a moment by `is_locked`, or by a process that has just been killed.
    for _ in 0..20 {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(50)),
            // Some cluster filesystems have no locks.
            Err(TryLockError::Error(error)) if error.kind() != ErrorKind::Unsupported => {
                return Err(Error::writing(path, error));
            }
            _ => return Ok(Some(file)),
        }
    }
    Ok(None)
}

pub fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
