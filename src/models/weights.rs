//! Tensors in safetensors files or a GGUF file. Each tensor is memory-mapped only while it is being
//! read, so loading never holds a model twice.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};

pub use candle_core::quantized::GgmlDType as Format;
use candle_core::quantized::QTensor;
use candle_core::quantized::ggml_file::qtensor_from_ggml;
use candle_core::{DType, Device, Tensor};
use memmap2::{Mmap, MmapOptions};
use rayon::prelude::*;
use safetensors::SafeTensors;

use super::files::{ModelFiles, damaged};
use crate::error::{Error, Result};

const MISMATCH: &str = "config.json and the weights must come from the same model";

#[derive(Debug, Clone)]
pub(super) struct Entry {
    pub file: PathBuf,
    pub bytes: Range<usize>,
    /// Or the name of a format that cannot be read.
    pub format: std::result::Result<Format, String>,
    pub shape: Vec<usize>,
    /// In each head of this many rows, the file alternates between the head's two halves.
    pub interleaved: Option<usize>,
}

pub struct Weights {
    origin: PathBuf,
    entries: HashMap<String, Entry>,
}

/// One tensor's little-endian bytes, row-major. Plain floats are at no particular alignment.
pub struct Weight {
    pub bytes: Box<dyn Deref<Target = [u8]> + Sync>,
    pub format: Format,
    pub shape: Vec<usize>,
}

impl Weight {
    /// A vector is one row.
    pub fn rows(&self) -> usize {
        self.shape.iter().rev().skip(1).product()
    }

    pub fn to_f32(&self) -> Result<Vec<f32>> {
        self.rows_to_f32(0..self.rows())
    }

    pub fn rows_to_f32(&self, rows: Range<usize>) -> Result<Vec<f32>> {
        let (row_bytes, width) = (self.bytes.len() / self.rows(), self.shape[self.shape.len() - 1]);
        let bytes = &self.bytes[rows.start * row_bytes..rows.end * row_bytes];
        if self.format == Format::BF16 {
            // What most weights are, without a tensor's three copies.
            return Ok(bytes
                .as_chunks()
                .0
                .iter()
                .map(|bits| f32::from_bits(u32::from(u16::from_le_bytes(*bits)) << 16))
                .collect());
        }
        Ok(tensor(self.format, bytes, &[rows.len() * width], &Device::Cpu)?.to_dtype(DType::F32)?.to_vec1()?)
    }

    /// The matrix in `format`, whose blocks must divide its rows. A conversion uses all cores.
    pub fn bytes_as(&self, format: Format) -> Result<Cow<'_, [u8]>> {
        const ROWS_AT_ONCE: usize = 32;
        if format == self.format {
            return Ok(Cow::Borrowed(&self.bytes));
        }
        let convert = |first: usize| -> Result<_> {
            let values = self.rows_to_f32(first..self.rows().min(first + ROWS_AT_ONCE))?;
            Ok(QTensor::quantize(&Tensor::new(values, &Device::Cpu)?, format)?.data()?.into_owned())
        };
        let parts = (0..self.rows()).into_par_iter().step_by(ROWS_AT_ONCE).map(convert).collect::<Result<Vec<_>>>()?;
        Ok(parts.concat().into())
    }

    pub fn to_tensor(&self, device: &Device) -> Result<Tensor> {
        Ok(tensor(self.format, &self.bytes, &self.shape, device)?)
    }
}

fn tensor(format: Format, bytes: &[u8], shape: &[usize], device: &Device) -> candle_core::Result<Tensor> {
    let dtype = match format {
        Format::F32 => DType::F32,
        Format::F16 => DType::F16,
        Format::BF16 => DType::BF16,
        _ => return qtensor_from_ggml(format, bytes, shape.into(), &Device::Cpu)?.dequantize(device),
    };
    Tensor::from_raw_buffer(bytes, dtype, shape, device)
}

impl Weights {
    /// Reads and checks the files' headers, and nothing more.
    pub fn open(files: &ModelFiles) -> Result<Self> {
        if let Some(gguf) = &files.gguf {
            return Ok(Self { origin: gguf.path.clone(), entries: gguf.entries()? });
        }
        let mut entries = HashMap::new();
        for path in &files.weights {
            let whole = map(path, &MmapOptions::new())?;
            let (header_len, header) = SafeTensors::read_metadata(&whole).map_err(|e| damaged(path, e))?;
            let data = size_of::<u64>() + header_len;
            for (name, info) in header.tensors() {
                let bytes = data + info.data_offsets.0..data + info.data_offsets.1;
                let format = match info.dtype {
                    safetensors::Dtype::BF16 => Ok(Format::BF16),
                    safetensors::Dtype::F16 => Ok(Format::F16),
                    safetensors::Dtype::F32 => Ok(Format::F32),
                    other => Err(other.to_string()),
                };
                entries.insert(
                    name,
                    Entry { file: path.clone(), bytes, format, shape: info.shape.clone(), interleaved: None },
                );
            }
        }
        Ok(Self { origin: files.folder.clone(), entries })
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    pub fn are_quantised(&self) -> bool {
        self.entries.values().any(|entry| entry.format.as_ref().is_ok_and(|format| format.block_size() > 1))
    }

    /// The number format of the tensor `name`, if it is there and has this shape.
    pub fn check(&self, name: &str, shape: &[usize]) -> Result<Format> {
        let Some(entry) = self.entries.get(name) else {
            return Err(Error::in_file(&self.origin, format!("the weights have no tensor `{name}`")).help(MISMATCH));
        };
        let refuse = |cause: String| Error::in_file(&entry.file, format!("`{name}` {cause}")).help(MISMATCH);
        if entry.shape != shape {
            return Err(refuse(format!("has shape {:?}, but config.json implies {shape:?}", entry.shape)));
        }
        entry.format.clone().map_err(|other| refuse(format!("is stored as {other}, which hearsay cannot read")))
    }

    pub fn refuse_others(&self, is_known: impl Fn(&str) -> bool) -> Result<()> {
        let Some(name) = self.entries.keys().filter(|name| !is_known(name)).min() else { return Ok(()) };
        Err(Error::in_file(&self.entries[name].file, format!("config.json has no use for `{name}`")).help(MISMATCH))
    }

    pub fn get(&self, name: &str, shape: &[usize]) -> Result<Weight> {
        self.check(name, shape).and_then(|format| self.entries[name].read(format))
    }
}

impl Entry {
    pub fn read(&self, format: Format) -> Result<Weight> {
        let bytes =
            map(&self.file, MmapOptions::new().offset(self.bytes.start as u64).len(self.bytes.len()).populate())?;
        let shape = self.shape.clone();
        let Some(head) = self.interleaved else { return Ok(Weight { bytes: Box::new(bytes), format, shape }) };
        let rows: Vec<_> = bytes.chunks_exact(bytes.len() / shape[0]).collect();
        let halves = rows.chunks(head).flat_map(|head| head.iter().step_by(2).chain(head.iter().skip(1).step_by(2)));
        Ok(Weight { bytes: Box::new(halves.copied().collect::<Vec<_>>().concat()), format, shape })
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
