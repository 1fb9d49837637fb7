//! Checks a hub model's files against their SHA-256 hashes. The hub supplies the hashes of large files. Those of the
//! other files are recorded when the model is pulled or unpacked.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::files::ModelFiles;
pub use super::layout::file_name;
use super::layout::{CONFIG, POOLING, name_in_folder};
use super::read::damaged_file_error;
use crate::error::{Error, Result};

/// A reader that computes the SHA-256 of what is read through it.
pub struct HashingReader<R> {
    inner: R,
    hasher: Sha256,
}

impl<R: Read> HashingReader<R> {
    pub fn new(inner: R) -> Self {
        Self { inner, hasher: Sha256::new() }
    }

    pub fn finish(self) -> String {
        self.hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl<R: Read> Read for HashingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.inner.read(buffer)?;
        self.hasher.update(&buffer[..len]);
        Ok(len)
    }
}

/// Copies `from` to `to`, and returns the SHA-256 of the bytes.
pub fn copy(from: impl Read, to: &mut dyn io::Write) -> io::Result<String> {
    let mut reader = io::BufReader::with_capacity(1 << 20, HashingReader::new(from));
    io::copy(&mut reader, to)?;
    Ok(reader.into_inner().finish())
}

pub fn sha256_of(path: &Path) -> Result<String> {
    File::open(path).and_then(|file| copy(file, &mut io::sink())).map_err(|e| Error::in_file(path, e))
}

pub fn blake3_of(path: &Path) -> Result<String> {
    Ok(blake3::Hasher::new().update_mmap_rayon(path).map_err(|e| Error::in_file(path, e))?.finalize().to_string())
}

/// The recorded hashes of one snapshot. Their file has the format of `sha256sum`, and so needs no version.
pub struct HashRecord {
    path: PathBuf,
    hashes: BTreeMap<String, String>,
}

impl HashRecord {
    pub fn of(snapshot: &Path) -> Self {
        // The record lies outside `snapshots`, because Python's tools take every file in there to be part of the repo.
        let repo = snapshot.ancestors().nth(2).unwrap_or(snapshot);
        let path = repo.join("hearsay").join(format!("{}.sha256", file_name(snapshot)));
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        let hashes =
            text.lines().filter_map(|line| line.split_once("  ")).map(|(hash, name)| (name.into(), hash.into()));
        let mut hashes: BTreeMap<String, String> = hashes.collect();
        // A record may have the hash of an embedding model's pooling settings under the name `config.json`.
        if !hashes.contains_key(POOLING)
            && let Ok(pooling) = sha256_of(&snapshot.join(POOLING))
            && hashes.get(CONFIG) == Some(&pooling)
        {
            hashes.remove(CONFIG);
            hashes.insert(POOLING.into(), pooling);
        }
        Self { hashes, path }
    }

    /// The SHA-256 that the file should have, or `None` if none is known.
    pub fn expected(&self, file: &Path) -> Option<String> {
        // The hub's cache names a large file's blob after its hash.
        let blob = file.read_link().ok().map(|blob| file_name(&blob)).filter(|name| name.len() == 64);
        blob.or_else(|| self.hashes.get(&name_in_folder(file)).cloned())
    }

    /// Fails if the file differs from its recorded hash. A file that has no recorded hash passes.
    pub fn check(&self, file: &Path) -> Result<()> {
        match self.expected(file) {
            Some(expected) if expected != sha256_of(file)? => Err(mismatch_error(file)),
            _ => Ok(()),
        }
    }

    /// Does the same as `check`, for a file whose BLAKE3 is known. BLAKE3 is several times faster to compute, so a file
    /// that passes is noted under both hashes, and the same content is not read again for its SHA-256.
    pub fn check_content(&self, file: &Path, blake3: &str) -> Result<()> {
        let Some(expected) = self.expected(file) else { return Ok(()) };
        let path = self.path.with_extension("blake3");
        let line = format!("{blake3}  {expected}\n");
        if !std::fs::read_to_string(&path).is_ok_and(|checked| checked.contains(&line)) {
            self.check(file)?;
            // Where the hub's cache is read-only, the check is made again next time.
            let _ = std::fs::create_dir_all(path.parent().unwrap_or(&path))
                .and_then(|()| File::options().create(true).append(true).open(&path)?.write_all(line.as_bytes()));
        }
        Ok(())
    }

    /// Adds pairs of a file name and its SHA-256 to the record, and writes it.
    pub fn save(mut self, hashes: impl IntoIterator<Item = (String, String)>) -> Result<()> {
        self.hashes.extend(hashes);
        let text: String = self.hashes.iter().map(|(name, hash)| format!("{hash}  {name}\n")).collect();
        let folder = self.path.parent().unwrap_or(&self.path);
        std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::write(&self.path, text))
            .map_err(|e| Error::writing(&self.path, e))
    }
}

pub fn mismatch_error(path: &Path) -> Error {
    damaged_file_error(path, "its SHA-256 is not the one on record")
}

/// Checks a hub model's files against the record. Returns the name and SHA-256 of each file that is not in it.
pub fn verify(files: &ModelFiles) -> Result<Vec<(String, String)>> {
    let record = HashRecord::of(&files.folder);
    let mut unrecorded = Vec::new();
    for path in files.all() {
        if files.weights.contains(&path) {
            record.check_content(&path, &blake3_of(&path)?)?;
        } else {
            record.check(&path)?;
        }
        if record.expected(&path).is_none() {
            unrecorded.push((name_in_folder(&path), sha256_of(&path)?));
        }
    }
    Ok(unrecorded)
}
