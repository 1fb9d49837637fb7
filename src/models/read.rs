//! Reads a model's small files, and explains why a file of a model cannot be used.

use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = std::fs::read(path).map_err(|e| Error::in_file(path, e))?;
    serde_json::from_slice(&bytes).map_err(|e| damaged(path, e))
}

/// A clone made without Git LFS has a few lines of text in the place of each large file.
pub fn refuse_lfs_pointer(path: &Path) -> Result<()> {
    const OPENING: &[u8] = b"version https://git-lfs";
    let mut opening = [0; OPENING.len()];
    if std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut opening)).is_ok() && opening == OPENING {
        return Err(Error::in_file(path, "this is a Git LFS pointer, and not the file that it stands for")
            .help("run `git lfs install` and `git lfs pull` in the model's folder"));
    }
    Ok(())
}

pub fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    if let Err(pointer) = refuse_lfs_pointer(path) {
        return pointer;
    }
    // The hub's cache links to blobs, and would link to the damaged one again.
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    Error::in_file(path, format!("the file is damaged: {cause}"))
        .help(format!("delete {}, then copy or download the model again", real.display()))
}
