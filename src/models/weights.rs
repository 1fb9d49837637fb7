//! Tensors in one or more safetensors files. Each tensor is memory-mapped only while it is being
//! read, so loading never holds a model twice.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use candle_core::DType;
use memmap2::{Mmap, MmapOptions};
use safetensors::SafeTensors;

use super::files::{ModelFiles, damaged};
use crate::error::{Error, Result};

const MISMATCH: &str = "config.json and the weights must come from the same unquantised model";

struct Entry {
    file: PathBuf,
    bytes: Range<usize>,
    dtype: safetensors::Dtype,
    shape: Vec<usize>,
}

pub struct Weights {
    folder: PathBuf,
    entries: HashMap<String, Entry>,
}

/// One tensor's little-endian bytes, row-major, at no particular alignment.
pub struct Weight {
    pub bytes: Mmap,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl Weights {
    /// Reads and checks the files' headers, and nothing more.
    pub fn open(files: &ModelFiles) -> Result<Self> {
        let mut entries = HashMap::new();
        for path in &files.weights {
            let whole = map(path, &MmapOptions::new())?;
            let (header_len, header) = SafeTensors::read_metadata(&whole).map_err(|e| damaged(path, e))?;
            let data = size_of::<u64>() + header_len;
            for (name, info) in header.tensors() {
                let bytes = data + info.data_offsets.0..data + info.data_offsets.1;
                let entry = Entry { file: path.clone(), bytes, dtype: info.dtype, shape: info.shape.clone() };
                entries.insert(name, entry);
            }
        }
        Ok(Self { folder: files.folder.clone(), entries })
    }

    /// Bytes of all tensors together, with at most `widest` bytes to an element.
    pub fn size(&self, widest: usize) -> u64 {
        let size = |entry: &Entry| entry.bytes.len().min(entry.shape.iter().product::<usize>() * widest);
        self.entries.values().map(|entry| size(entry) as u64).sum()
    }

    /// The number format of the tensor `name`, if it is there and has this shape.
    pub fn check(&self, name: &str, shape: &[usize]) -> Result<DType> {
        let Some(entry) = self.entries.get(name) else {
            return Err(Error::in_file(&self.folder, format!("the weights have no tensor `{name}`")).help(MISMATCH));
        };
        let refuse = |cause: String| Err(Error::in_file(&entry.file, format!("`{name}` {cause}")).help(MISMATCH));
        match entry.dtype {
            _ if entry.shape != shape => {
                refuse(format!("has shape {:?}, but config.json implies {shape:?}", entry.shape))
            }
            safetensors::Dtype::BF16 => Ok(DType::BF16),
            safetensors::Dtype::F16 => Ok(DType::F16),
            safetensors::Dtype::F32 => Ok(DType::F32),
            other => refuse(format!("is stored as {other}, not as BF16, F16 or F32")),
        }
    }

    pub fn refuse_others(&self, is_known: impl Fn(&str) -> bool) -> Result<()> {
        let Some(name) = self.entries.keys().filter(|name| !is_known(name)).min() else { return Ok(()) };
        Err(Error::in_file(&self.entries[name].file, format!("config.json has no use for `{name}`")).help(MISMATCH))
    }

    pub fn get(&self, name: &str, shape: &[usize]) -> Result<Weight> {
        let dtype = self.check(name, shape)?;
        let Entry { file, bytes, .. } = &self.entries[name];
        let bytes = map(file, MmapOptions::new().offset(bytes.start as u64).len(bytes.len()).populate())?;
        Ok(Weight { bytes, dtype, shape: shape.into() })
    }
}

fn map(path: &Path, options: &MmapOptions) -> Result<Mmap> {
    let file = File::open(path).map_err(|e| Error::in_file(path, e))?;
    // SAFETY: the mapping is read-only and short-lived. Like every loader of weights, this relies
    // on nobody rewriting the file during the load.
    unsafe { options.map(&file) }.map_err(|e| {
        Error::failure(format!("cannot map {} into memory: {e}", path.display()))
            .help("free some memory, raise this process's memory limit, or choose a smaller model")
    })
}
