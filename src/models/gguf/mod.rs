//! A GGUF file, translated into what a transformers folder would hold: a config, a tokenizer, and
//! tensors under their transformers names.

mod config;
mod tensors;
mod tokenizer;

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use candle_core::quantized::gguf_file::{Content, Value as Field};
use serde_json::{Value, json};

use super::read::damaged_file_error;
use crate::error::{Error, Result};

pub struct Gguf {
    pub path: PathBuf,
    content: Content,
    file_bytes: u64,
}

impl Gguf {
    /// Reads only the header of the file.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|e| Error::in_file(path, e))?;
        let file_bytes = file.metadata().map_err(|e| Error::in_file(path, e))?.len();
        let content = Content::read(&mut BufReader::new(file)).map_err(|error| {
            let cause = Error::from(error).message;
            // candle reports an unknown tensor format only as text.
            if cause.contains("unknown dtype") {
                unsupported(path, format!("a tensor's format ({cause})"))
            } else {
                damaged_file_error(path, cause)
            }
        })?;
        let gguf = Self { path: path.into(), content, file_bytes };
        if gguf.field("split.count").as_u64() > Some(1) {
            return Err(Error::in_file(path, "this is one part of a split model")
                .help("join the parts with `llama-gguf-split --merge`"));
        }
        Ok(gguf)
    }

    /// The metadata value under `key`, or null if there is none.
    fn field(&self, key: &str) -> Value {
        self.content.metadata.get(key).map_or(Value::Null, to_json)
    }
}

fn unsupported(path: &Path, what: impl std::fmt::Display) -> Error {
    Error::in_file(path, format!("{what} is not supported in a GGUF file"))
        .help("use the model's safetensors, with --precision q8 if memory is short; docs/models.md lists what runs")
}

fn to_json(field: &Field) -> Value {
    match field {
        Field::U8(value) => json!(value),
        Field::I8(value) => json!(value),
        Field::U16(value) => json!(value),
        Field::I16(value) => json!(value),
        Field::U32(value) => json!(value),
        Field::I32(value) => json!(value),
        Field::U64(value) => json!(value),
        Field::I64(value) => json!(value),
        Field::F32(value) => json!(value),
        Field::F64(value) => json!(value),
        Field::Bool(value) => json!(value),
        Field::String(value) => json!(value),
        Field::Array(values) => values.iter().map(to_json).collect(),
    }
}
