//! Keeps a second writer out of a folder: by an advisory lock, which ends with its process however that ends,
//! and by a lease where other machines may not see that lock.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::filesystem::Filesystem;
use crate::error::{Error, Result};
use crate::files::{Lease, folder_of};

/// An exclusive lock, which is held until it is dropped.
pub struct Lock {
    _lease: Option<Lease>,
    _file: File,
}

/// Takes the lock at `path`. Returns `None` if another process holds it.
pub fn lock(path: &Path) -> Result<Option<Lock>> {
    let unwritable = |error| Error::writing(path, error);
    let file = File::create(path).map_err(unwritable)?;
    let filesystem = Filesystem::of(folder_of(path));
    if filesystem != Filesystem::WithoutLocks && !try_lock(&file).map_err(unwritable)? {
        return Ok(None);
    }
    if filesystem == Filesystem::Local {
        return Ok(Some(Lock { _lease: None, _file: file }));
    }
    let lease = Lease::acquire(&lease_path(path)).map_err(unwritable)?;
    Ok(lease.map(|lease| Lock { _lease: Some(lease), _file: file }))
}

fn try_lock(file: &File) -> std::io::Result<bool> {
    // The lock may be held for a moment by `is_locked`, or by a process that has just been killed.
    for _ in 0..20 {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(50)),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Ok(false)
}

pub fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
        || Lease::is_held(&lease_path(path))
}

fn lease_path(lock: &Path) -> PathBuf {
    lock.with_extension("lease")
}
