//! Keeps two processes from downloading one repo at the same time. It also works where the hub's cache is on a file
//! system that has no locks, or whose locks other machines do not see.

use std::fs;
use std::io;
#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_dir as symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::files::{Lease, folder_of, private_temp_dir_in};
use crate::models::layout::file_name;

const LOCKS_FOLDER: &str = ".locks";

/// The sole right, among hearsay's processes, to download into one repo's folder.
pub struct DownloadLocks {
    repo_folder: PathBuf,
    /// hf-hub locks a file in its cache for every blob. If the file system refuses locks, hf-hub is given this local
    /// folder as its cache instead. In it, the repo's folder is a link to the real one.
    local_cache: Option<TempDir>,
    _lease: Lease,
}

impl DownloadLocks {
    /// Waits until no other process is downloading the repo. `on_wait` is called if one is.
    pub fn acquire(repo_folder: &Path, on_wait: impl FnOnce()) -> Result<Self> {
        let locks = folder_of(repo_folder).join(LOCKS_FOLDER);
        let unwritable = |error| Error::writing(&locks, error).help("set HF_HOME to a folder that you can write to");
        fs::create_dir_all(&locks).map_err(unwritable)?;
        let lease = Lease::wait_for(&locks.join(format!("{}.lease", file_name(repo_folder))), on_wait);
        let lease = lease.map_err(unwritable)?;
        let local_cache =
            if supports_locks(&locks).map_err(unwritable)? { None } else { Some(local_cache(repo_folder)?) };
        Ok(Self { repo_folder: repo_folder.into(), local_cache, _lease: lease })
    }

    /// The folder that hf-hub must use as its cache.
    pub fn cache_folder(&self) -> &Path {
        self.local_cache.as_ref().map_or(folder_of(&self.repo_folder), TempDir::path)
    }

    /// The file that hf-hub and Python's tools lock while they write a blob.
    pub fn lock_of(&self, blob: &Path) -> PathBuf {
        self.cache_folder()
            .join(LOCKS_FOLDER)
            .join(file_name(&self.repo_folder))
            .join(file_name(blob))
            .with_extension("lock")
    }
}

impl Drop for DownloadLocks {
    fn drop(&mut self) {
        if self.local_cache.is_some() {
            // The folder was made for the link. This removes it only if it is empty, as after a misspelt name.
            let _ = fs::remove_dir(&self.repo_folder);
        }
    }
}

fn supports_locks(folder: &Path) -> io::Result<bool> {
    Ok(tempfile::NamedTempFile::new_in(folder)?.as_file().try_lock().is_ok())
}

fn local_cache(repo_folder: &Path) -> Result<TempDir> {
    let cache = private_temp_dir_in(&std::env::temp_dir())?;
    if !supports_locks(cache.path()).map_err(|error| Error::writing(cache.path(), error))? {
        return Err(Error::failure(
            "a download needs file locks, and neither the Hugging Face cache nor TMPDIR has any",
        )
        .help("set TMPDIR to a folder on a local disk; no weights are written there"));
    }
    fs::create_dir_all(repo_folder)
        .and_then(|()| symlink(std::path::absolute(repo_folder)?, cache.path().join(file_name(repo_folder))))
        .map_err(|error| Error::writing(repo_folder, error))?;
    Ok(cache)
}
