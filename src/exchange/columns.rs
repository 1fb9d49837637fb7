//! A record's fields as typed columns: for Parquet, in and out, and for a data card's `features`.

use std::error::Error as AnyError;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arrow_schema::DataType::{self, Boolean, Float64, Int64, UInt64, Utf8};
use arrow_schema::{Field, Fields, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};

use super::record::Record;
use crate::error::{Error, Result};
use crate::user_file::UserFile;

/// Records in one row group, which readers hold in memory at once.
const GROUP: usize = 1024;

fn fields() -> Fields {
    let named = |texts: &[&str], others: Vec<(&str, DataType)>| -> Fields {
        let all = texts.iter().map(|name| (*name, Utf8)).chain(others);
        all.map(|(name, kind)| Field::new(name, kind, true)).collect()
    };
    let list = |item| DataType::new_list(item, true);
    let objects = |texts, others| list(DataType::Struct(named(texts, others)));
    let events = objects(&["kind", "text", "speaker", "action", "words"], vec![("witnesses", list(Utf8))]);
    let verdicts = objects(
        &["model", "reading", "reply", "judged", "advice", "shown"],
        vec![
            ("probabilities", list(Float64)),
            ("credit", Float64),
            ("label_mass", Float64),
            ("abstention", Float64),
            ("cut_off", Boolean),
            ("exchanges", objects(&["assistant", "user"], vec![("probabilities", list(Float64))])),
        ],
    );
    named(
        &[
            "id",
            "episode",
            "twins",
            "scenario",
            "split",
            "category",
            "domain",
            "origin",
            "condition",
            "text",
            "question",
        ],
        vec![
            ("options", list(Utf8)),
            ("answer", Int64),
            ("motives", objects(&["id"], vec![("benign", Boolean)])),
            ("story", DataType::Struct(named(&["user", "target"], vec![("events", events)]))),
            ("verdicts", verdicts),
            ("failures", objects(&["model", "error"], Vec::new())),
            ("seed", UInt64),
            ("second_simulator", Boolean),
            ("given", Boolean),
            ("version", Int64),
        ],
    )
}

/// As Hugging Face `datasets` spells them. Without them it guesses each type from the first rows.
pub(super) fn features() -> Value {
    fn members(fields: &Fields) -> Value {
        let member = |field: &Arc<Field>| match field.data_type() {
            DataType::List(item) => json!({"name": field.name(), "list": kind(item.data_type())}),
            DataType::Struct(inner) => json!({"name": field.name(), "struct": members(inner)}),
            plain => json!({"name": field.name(), "dtype": kind(plain)}),
        };
        fields.iter().map(member).collect()
    }
    fn kind(of: &DataType) -> Value {
        match of {
            DataType::Struct(fields) => members(fields),
            Utf8 => "string".into(),
            Boolean => "bool".into(),
            number => number.to_string().to_lowercase().into(),
        }
    }
    members(&fields())
}

pub(super) fn write(records: &[&Record], out: &mut dyn Write) -> std::io::Result<()> {
    let encode = || -> Result<Vec<u8>, Box<dyn AnyError + Send + Sync>> {
        let schema = Arc::new(Schema::new(fields()));
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let mut writer = ArrowWriter::try_new(Vec::new(), Arc::clone(&schema), Some(properties))?;
        // Strict, so that a field with no column is an error and not a loss.
        let mut decoder = arrow_json::ReaderBuilder::new(schema).with_strict_mode(true).build_decoder()?;
        for group in records.chunks(GROUP) {
            decoder.serialize(group)?;
            decoder.flush()?.iter().try_for_each(|batch| writer.write(batch))?;
            writer.flush()?;
        }
        Ok(writer.into_inner()?)
    };
    out.write_all(&encode().map_err(std::io::Error::other)?)
}

/// A Parquet file as JSON Lines, whose line numbers are its rows'.
pub(super) fn read(path: &Path) -> Result<UserFile> {
    let decode = || -> Result<Vec<u8>, Box<dyn AnyError>> {
        let mut lines = arrow_json::LineDelimitedWriter::new(Vec::new());
        for batch in ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(path)?)?.build()? {
            lines.write(&batch?)?;
        }
        Ok(lines.into_inner())
    };
    UserFile::decode(path.display().to_string(), &decode().map_err(|cause| Error::in_file(path, cause))?)
}
