//! Tensors in safetensors files or a GGUF file. Each tensor is memory-mapped only while it is being
//! read, so loading never holds a model twice.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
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

use super::adapter::{self, LoraUpdate};
use super::files::{ModelFiles, damaged};
use crate::error::{Error, Result};

const MISMATCH: &str = "config.json and the weights must come from the same model";

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Entry {
    pub file: PathBuf,
    pub bytes: Range<usize>,
    /// Or the name of a format that cannot be read.
    pub format: std::result::Result<Format, String>,
    pub shape: Vec<usize>,
    /// In each head of this many rows, the file alternates between the head's two halves.
    pub interleaved: Option<usize>,
    /// An adapter's update, which is merged in f32 as the tensor is read.
    pub update: Option<Box<LoraUpdate>>,
}

pub struct Weights {
    origin: PathBuf,
    entries: HashMap<String, Entry>,
    /// Tensors that are read as f32, since they are stacked with one that an adapter changed.
    widened: HashSet<String>,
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
            return Ok(Self { origin: gguf.path.clone(), entries: gguf.entries()?, widened: HashSet::new() });
        }
        let mut entries = HashMap::<String, Entry>::new();
        for path in &files.weights {
            entries.extend(read_entries(path)?);
        }
        // A decoder that was saved without its head lacks the outermost name.
        if entries.contains_key("embed_tokens.weight") {
            let nested = |name: String| if name.starts_with("lm_head.") { name } else { format!("model.{name}") };
            entries = entries.into_iter().map(|(name, entry)| (nested(name), entry)).collect();
        }
        let origin = files.base.as_ref().map_or(&files.folder, |base| &base.files.folder).clone();
        Ok(Self { origin, entries, widened: HashSet::new() })
    }

    /// Makes the two names stand for one matrix, unless each is stored and their values differ. Only then are both read.
    pub fn tie(&mut self, names: [&str; 2]) -> Result<()> {
        let shared = match names.map(|name| self.entries.get(name)) {
            [Some(first), Some(second)] if !first.has_values_of(second)? => return Ok(()),
            [Some(entry), _] | [None, Some(entry)] => entry.clone(),
            [None, None] => return Ok(()),
        };
        self.entries.extend(names.map(|name| (name.to_owned(), shared.clone())));
        Ok(())
    }

    pub fn are_tied(&self, [first, second]: [&str; 2]) -> bool {
        self.entries.get(first) == self.entries.get(second)
    }

    /// Applies the LoRA adapter in `folder`. `tieable` names the embedding and the head.
    pub fn apply_adapter(&mut self, folder: &Path, tieable: [&str; 2]) -> Result<()> {
        let tied = self.are_tied(tieable).then_some(tieable);
        adapter::apply(folder, &mut self.entries, tied)
    }

    /// Gives one number format to matrices that the decoder stacks into one.
    pub fn unify_formats(&mut self, names: Vec<String>) {
        let format = |name: &String| self.entries.get(name).map(|entry| self.check(name, &entry.shape).ok());
        if names.iter().any(|name| format(name) != format(&names[0])) {
            self.widened.extend(names);
        }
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
            if let Some(prefix) = self.entries.keys().filter_map(|stored| stored.strip_suffix(name)).min() {
                return Err(Error::in_file(&self.origin, format!("the tensors' names have the prefix `{prefix}`"))
                    .help("save the model itself with save_pretrained(), and not what wraps it"));
            }
            return Err(Error::in_file(&self.origin, format!("the weights have no tensor `{name}`")).help(MISMATCH));
        };
        let refuse = |cause: String| Error::in_file(&entry.file, format!("`{name}` {cause}")).help(MISMATCH);
        if entry.shape != shape {
            return Err(refuse(format!("has shape {:?}, but config.json implies {shape:?}", entry.shape)));
        }
        let stored = entry.readable_format(name)?;
        Ok(if entry.update.is_some() || self.widened.contains(name) { Format::F32 } else { stored })
    }

    pub fn refuse_others(&self, is_known: impl Fn(&str) -> bool) -> Result<()> {
        let Some(name) = self.entries.keys().filter(|name| !is_known(name)).min() else { return Ok(()) };
        Err(Error::in_file(&self.entries[name].file, format!("config.json has no use for `{name}`")).help(MISMATCH))
    }

    pub fn get(&self, name: &str, shape: &[usize]) -> Result<Weight> {
        let format = self.check(name, shape)?;
        let entry = &self.entries[name];
        if entry.update.is_none() && entry.format == Ok(format) {
            return entry.read(format);
        }
        let mut values = entry.read_f32()?;
        if let Some(update) = &entry.update {
            update.add_to(&mut values)?;
        }
        Ok(Weight { bytes: Box::new(bytemuck::cast_slice::<_, u8>(&values).to_vec()), format, shape: shape.into() })
    }
}

/// The tensors of one safetensors file, without the names that `torch.compile` and `DistributedDataParallel` add.
pub(super) fn read_entries(path: &Path) -> Result<Vec<(String, Entry)>> {
    let whole = map(path, &MmapOptions::new())?;
    let (header_len, header) = SafeTensors::read_metadata(&whole).map_err(|e| damaged(path, e))?;
    let data = size_of::<u64>() + header_len;
    let mut entries = Vec::new();
    for (name, info) in header.tensors() {
        let bytes = data + info.data_offsets.0..data + info.data_offsets.1;
        let format = match info.dtype {
            safetensors::Dtype::BF16 => Ok(Format::BF16),
            safetensors::Dtype::F16 => Ok(Format::F16),
            safetensors::Dtype::F32 => Ok(Format::F32),
            other => Err(other.to_string()),
        };
        let entry =
            Entry { file: path.into(), bytes, format, shape: info.shape.clone(), interleaved: None, update: None };
        entries.push((name.replace("_orig_mod.", "").trim_start_matches("module.").to_owned(), entry));
    }
    Ok(entries)
}

impl Entry {
    pub fn readable_format(&self, name: &str) -> Result<Format> {
        self.format.clone().map_err(|other| {
            Error::in_file(&self.file, format!("`{name}` is stored as {other}, which hearsay cannot read"))
                .help(MISMATCH)
        })
    }

    /// The stored values, without any update.
    pub fn read_f32(&self) -> Result<Vec<f32>> {
        self.read(self.readable_format("a tensor")?)?.to_f32()
    }

    fn has_values_of(&self, other: &Self) -> Result<bool> {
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
