//! A record's fields as typed columns: for Parquet, in and out, and for a data card's `features`.

use std::error::Error as AnyError;
use std::fs::File;
use std::io::{self, Seek, Write};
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
use crate::files::UserFile;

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

pub(super) fn write(mut records: impl Iterator<Item = io::Result<Record>>, out: &mut dyn Write) -> io::Result<()> {
    let schema = Arc::new(Schema::new(fields()));
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    // The writer needs an output that can be sent to another thread, so its bytes pass through a buffer.
    let mut writer = ArrowWriter::try_new(Vec::new(), Arc::clone(&schema), Some(properties))?;
    // Strict, so that a field with no column is an error and not a loss.
    let decoder = arrow_json::ReaderBuilder::new(schema).with_strict_mode(true).build_decoder();
    let mut decoder = decoder.map_err(io::Error::other)?;
    loop {
        let group: Vec<_> = records.by_ref().take(GROUP).collect::<io::Result<_>>()?;
        if group.is_empty() {
            return out.write_all(&writer.into_inner()?);
        }
        let batch = decoder.serialize(&group).and_then(|()| decoder.flush()).map_err(io::Error::other)?;
        batch.iter().try_for_each(|batch| writer.write(batch))?;
        writer.flush()?;
        out.write_all(&std::mem::take(writer.inner_mut()))?;
    }
}

/// A Parquet file as JSON Lines, whose line numbers are its rows'.
pub(super) fn read(path: &Path) -> Result<UserFile> {
    // The lines go to a file first, as a buffer that grows would for a moment hold them twice.
    let decode = || -> Result<(File, u64), Box<dyn AnyError>> {
        let mut lines = arrow_json::LineDelimitedWriter::new(tempfile::tempfile()?);
        for batch in ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?.build()? {
            lines.write(&batch?)?;
        }
        let mut lines = lines.into_inner();
        let size = lines.stream_position()?;
        lines.rewind()?;
        Ok((lines, size))
    };
    let (lines, size) = decode().map_err(|cause| Error::in_file(path, cause))?;
    UserFile::read_from(path.display().to_string(), lines, size)
}
