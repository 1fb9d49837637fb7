//! Completes a weights file whose download was stopped, which hf-hub would start again from its first byte.
//! The finished blob is left where hf-hub looks for it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::models::hashes;
use crate::models::layout::file_name;

/// Bytes of one request, which are held in memory.
const PIECE: u64 = 128 << 20;

/// Enough of a safetensors header to tell one shard from another.
const HEAD: u64 = 4096;

/// The blobs of a repo's folder that were left unfinished. Their names are the hashes that they will have.
pub fn unfinished(repo_folder: &Path) -> Vec<PathBuf> {
    let blobs = fs::read_dir(repo_folder.join("blobs")).into_iter().flatten().flatten().map(|entry| entry.path());
    blobs.filter(|blob| file_name(blob).strip_suffix(".incomplete").is_some_and(|hash| hash.len() == 64)).collect()
}

/// Finishes `partial` if it is the start of the file of `size` bytes that `fetch` reads. If it is not,
/// or the server refuses or ignores ranges, or the result has the wrong hash, the file is left to a whole download.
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
    let (mut done, mut head) = (file.metadata().map_err(writing)?.len(), [0; HEAD as usize]);
    if done > size || file.read_exact(&mut head).is_err() || !fetch(0..HEAD).is_ok_and(|start| start == head) {
        return Ok(());
    }
    while done < size {
        let end = size.min(done + PIECE);
        file.write_all(&fetch(done..end)?).map_err(writing)?;
        done = end;
        on_progress(done);
    }
    let blob = partial.with_extension("");
    let is_intact = hashes::of_file(partial)? == file_name(&blob);
    if is_intact { fs::rename(partial, blob) } else { fs::remove_file(partial) }.map_err(writing)
}
