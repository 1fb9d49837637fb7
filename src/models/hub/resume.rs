//! Resumes the interrupted download of a weights file, which hf-hub would start again from its first byte. The finished
//! blob is left where hf-hub looks for it.
//!
//! This relies on file names that are private to hf-hub: `blobs/<sha256>.incomplete` for a partial download, and
//! `.locks/<repo>/<sha256>.lock` for its lock (see `DownloadLocks::lock_of`). Cargo.toml therefore pins hf-hub to one
//! version. Before raising that version, check both names and run the tests in tests/cli/pull.rs.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::models::hashes;
use crate::models::layout::file_name;

/// The size of one range request, whose reply is held in memory.
const MAX_RANGE_BYTES: u64 = 128 << 20;

/// This much of a safetensors header is enough to tell one shard from another.
const PREFIX_BYTES: u64 = 4096;

/// The partly downloaded blobs in a repo's folder. Each is named after the SHA-256 that it will have when complete.
pub fn partial_blobs(repo_folder: &Path) -> Vec<PathBuf> {
    let blobs = fs::read_dir(repo_folder.join("blobs")).into_iter().flatten().flatten().map(|entry| entry.path());
    blobs.filter(|blob| file_name(blob).strip_suffix(".incomplete").is_some_and(|hash| hash.len() == 64)).collect()
}

/// Completes `partial` if it is the start of the file of `size` bytes that `fetch` reads. The file is left for hf-hub
/// to download whole if `partial` belongs to another file, if the server refuses or ignores ranges, or if the result
/// has the wrong hash.
pub fn finish(
    partial: &Path,
    lock: &Path,
    size: u64,
    fetch: &dyn Fn(Range<u64>) -> Result<Vec<u8>>,
    on_progress: &dyn Fn(u64),
) -> Result<()> {
    let writing = |e| Error::writing(partial, e);
    let lock = lock.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(lock)).map_err(writing)?;
    lock.lock().map_err(writing)?;
    // Whoever held the lock may have finished it.
    let Ok(mut file) = File::options().read(true).append(true).open(partial) else { return Ok(()) };
    let mut done = file.metadata().map_err(writing)?.len();
    let mut prefix = [0; PREFIX_BYTES as usize];
    if done > size
        || file.read_exact(&mut prefix).is_err()
        || !fetch(0..PREFIX_BYTES).is_ok_and(|start| start == prefix)
    {
        return Ok(());
    }
    tracing::info!(blob = file_name(partial), done_bytes = done, total_bytes = size, "resuming a download");
    while done < size {
        let end = size.min(done + MAX_RANGE_BYTES);
        file.write_all(&fetch(done..end)?).map_err(writing)?;
        done = end;
        on_progress(done);
    }
    let blob = partial.with_extension("");
    if hashes::sha256_of(partial)? == file_name(&blob) {
        fs::rename(partial, blob).map_err(writing)
    } else {
        tracing::warn!(blob = file_name(partial), "the resumed file has the wrong hash; downloading it again");
        fs::remove_file(partial).map_err(writing)
    }
}
