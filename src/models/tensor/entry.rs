//! Where a tensor lies in its file, and how it is read. A tensor is memory-mapped only while it is being read, so
//! loading never holds a model twice.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use memmap2::{Mmap, MmapOptions};
use rayon::prelude::*;
use safetensors::SafeTensors;

use super::weight::{Format, Weight};
use crate::error::{Error, Result};
use crate::models::read::damaged_file_error;

pub const MISMATCH_HELP: &str = "config.json and the weights must come from the same model";

/// The location, format and shape of a stored tensor.
#[derive(Debug, Clone, PartialEq)]
pub struct TensorEntry {
    pub file: PathBuf,
    pub bytes: Range<usize>,
    /// The number format, or the name of a format that hearsay cannot read.
    pub format: std::result::Result<Format, String>,
    pub shape: Vec<usize>,
    /// The rows per head, if the file interleaves the rows of each head's two halves. Reading undoes the interleaving.
    pub interleaved_head_dim: Option<usize>,
    /// A LoRA adapter's update, which is merged in f32 as the tensor is read.
    pub update: Option<Box<LoraUpdate>>,
}

/// The product `scale · B · A`, which a LoRA adapter adds to a matrix. `a` is [rank, inputs], and `b` is [outputs,
/// rank].
#[derive(Debug, Clone, PartialEq)]
pub struct LoraUpdate {
    pub a: TensorEntry,
    pub b: TensorEntry,
    pub scale: f32,
    /// An embedding's update is the transpose of `B · A`.
    pub is_embedding: bool,
}

/// Lists the tensors of one safetensors file. Their names lose the prefixes that `torch.compile` and
/// `DistributedDataParallel` add.
pub fn read_safetensors_header(path: &Path) -> Result<Vec<(String, TensorEntry)>> {
    let file = memory_map(path, &MmapOptions::new())?;
    let (header_len, header) = SafeTensors::read_metadata(&file).map_err(|e| damaged_file_error(path, e))?;
    let data_start = size_of::<u64>() + header_len;
    let mut entries = Vec::new();
    for (name, info) in header.tensors() {
        let bytes = data_start + info.data_offsets.0..data_start + info.data_offsets.1;
        let format = match info.dtype {
            safetensors::Dtype::BF16 => Ok(Format::BF16),
            safetensors::Dtype::F16 => Ok(Format::F16),
            safetensors::Dtype::F32 => Ok(Format::F32),
            other => Err(other.to_string()),
        };
        let entry = TensorEntry {
            file: path.into(),
            bytes,
            format,
            shape: info.shape.clone(),
            interleaved_head_dim: None,
            update: None,
        };
        entries.push((name.replace("_orig_mod.", "").trim_start_matches("module.").to_owned(), entry));
    }
    Ok(entries)
}

impl TensorEntry {
    pub fn readable_format(&self, name: &str) -> Result<Format> {
        self.format.clone().map_err(|other| {
            Error::in_file(&self.file, format!("`{name}` is stored as {other}, which hearsay cannot read"))
                .help(MISMATCH_HELP)
        })
    }

    /// Reads the stored values, without any LoRA update.
    pub fn read_f32(&self) -> Result<Vec<f32>> {
        self.read(self.readable_format("a tensor")?)?.to_f32()
    }

    pub fn has_values_of(&self, other: &Self) -> Result<bool> {
        match (&self.format, &other.format) {
            _ if self.shape != other.shape || self.bytes.is_empty() => Ok(false),
            (Ok(format), Ok(other_format)) if format == other_format => {
                Ok(self.read(*format)?.bytes[..] == other.read(*format)?.bytes[..])
            }
            (Ok(_), Ok(_)) => Ok(self.read_f32()? == other.read_f32()?),
            _ => Ok(false),
        }
    }

    pub fn read(&self, format: Format) -> Result<Weight> {
        let bytes = memory_map(
            &self.file,
            MmapOptions::new().offset(self.bytes.start as u64).len(self.bytes.len()).populate(),
        )?;
        let shape = self.shape.clone();
        let Some(head_dim) = self.interleaved_head_dim else {
            return Ok(Weight { bytes: Box::new(bytes), format, shape });
        };
        let rows: Vec<_> = bytes.chunks_exact(bytes.len() / shape[0]).collect();
        let halves =
            rows.chunks(head_dim).flat_map(|head| head.iter().step_by(2).chain(head.iter().skip(1).step_by(2)));
        Ok(Weight { bytes: Box::new(halves.copied().collect::<Vec<_>>().concat()), format, shape })
    }
}

fn memory_map(path: &Path, options: &MmapOptions) -> Result<Mmap> {
    let file = File::open(path).map_err(|e| Error::in_file(path, e))?;
    // SAFETY: the mapping is read-only and short-lived. Like every loader of weights, this relies
    // on nobody rewriting the file during the load.
    unsafe { options.map(&file) }.map_err(|e| {
        Error::failure(format!("cannot map {} into memory: {e}", path.display()))
            .help("free some memory, raise this process's memory limit, or choose a smaller model")
    })
}

impl LoraUpdate {
    /// Adds the update to a row-major matrix. Each sum has a fixed order and no fused multiply-add, so every machine
    /// gets the same bits.
    pub fn add_to(&self, matrix: &mut [f32]) -> Result<()> {
        let rank = self.a.shape[0];
        let a = self.a.read_f32()?;
        let b = self.b.read_f32()?;
        // `left` is [rows, rank], and `right` is [rank, columns].
        let (left, right) =
            if self.is_embedding { (transposed(&a, self.a.shape[1]), transposed(&b, rank)) } else { (b, a) };
        let columns = right.len() / rank;
        matrix.par_chunks_mut(columns).zip(left.par_chunks(rank)).for_each(|(row, factors)| {
            for (factor, direction) in factors.iter().zip(right.chunks(columns)) {
                let factor = factor * self.scale;
                row.iter_mut().zip(direction).for_each(|(value, step)| *value += factor * step);
            }
        });
        Ok(())
    }
}

fn transposed(matrix: &[f32], columns: usize) -> Vec<f32> {
    (0..columns).flat_map(|column| matrix.iter().skip(column).step_by(columns).copied()).collect()
}
