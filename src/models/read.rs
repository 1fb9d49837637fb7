//! Reads a model's small files, and explains why a file of a model cannot be used.

use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = std::fs::read(path).map_err(|e| Error::in_file(path, e))?;
    serde_json::from_slice(&bytes).map_err(|e| damaged_file_error(path, e))
}

/// Fails if the file is a Git LFS pointer. A clone made without Git LFS has one in place of each large file.
pub fn refuse_lfs_pointer(path: &Path) -> Result<()> {
    const POINTER_START: &[u8] = b"version https://git-lfs";
    let mut start = [0; POINTER_START.len()];
    if std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == POINTER_START {
        return Err(Error::in_file(path, "this is a Git LFS pointer, and not the file that it stands for")
            .help("run `git lfs install` and `git lfs pull` in the model's folder"));
    }
    Ok(())
}

/// The error for a file that cannot be parsed or has the wrong hash, with advice on how to replace it.
pub fn damaged_file_error(path: &Path, cause: impl std::fmt::Display) -> Error {
    if let Err(pointer) = refuse_lfs_pointer(path) {
        return pointer;
    }
    // The advice names the target of a link, because the hub's cache would link to the damaged blob again.
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    Error::in_file(path, format!("the file is damaged: {cause}"))
        .help(format!("delete {}, then copy or download the model again", target.display()))
}
