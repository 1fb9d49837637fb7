//! Tensors in safetensors files or a GGUF file. Each tensor is memory-mapped only while it is being
//! read, so loading never holds a model twice.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::adapter;
use super::files::ModelFiles;
use super::tensor::{Entry, Format, MISMATCH, Weight, read_entries};
use crate::error::{Error, Result};

pub struct Weights {
    origin: PathBuf,
    entries: HashMap<String, Entry>,
    /// Tensors that are read as f32, since they are stacked with one that an adapter changed.
    widened: HashSet<String>,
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
