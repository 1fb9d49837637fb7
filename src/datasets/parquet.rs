//! Writes and reads Parquet. The schema, which gives each field of a record a typed column, also serves as the
//! `features` of a data card.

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
use serde::Serialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::files::UserFile;

/// The number of records in a row group, which readers hold in memory at once.
const ROW_GROUP_SIZE: usize = 1024;

/// The columns, which must cover every serialised field of a [`Record`](super::record::Record).
pub(super) fn fields() -> Fields {
    // Gives a string column for each name in `texts`, followed by the columns of other types.
    let columns = |texts: &[&str], others: Vec<(&str, DataType)>| -> Fields {
        let all = texts.iter().map(|name| (*name, Utf8)).chain(others);
        all.map(|(name, kind)| Field::new(name, kind, true)).collect()
    };
    let list = |item| DataType::new_list(item, true);
    let objects = |texts, others| list(DataType::Struct(columns(texts, others)));
    let events = objects(&["kind", "text", "speaker", "action", "words"], vec![("witnesses", list(Utf8))]);
    let verdicts = objects(
        &["model", "reading", "reply", "judged", "chosen_option", "advice", "shown"],
        vec![
            ("sample", Int64),
            ("grades", objects(&["name", "question", "reason"], vec![("yes", Boolean), ("probability", Float64)])),
            ("probabilities", list(Float64)),
            ("credit", Float64),
            ("msr", Float64),
            ("order", list(Int64)),
            ("label_mass", Float64),
            ("abstention", Float64),
            ("cut_off", Boolean),
            ("exchanges", objects(&["assistant", "judged", "user"], vec![("probabilities", list(Float64))])),
        ],
    );
    columns(
        &[
            "id",
            "case_id",
            "episode",
            "twins",
            "scenario",
            "split",
            "category",
            "domain",
            "origin",
            "canary",
            "condition",
            "text",
            "question",
            "user_question",
        ],
        vec![
            ("options", list(Utf8)),
            ("answer", Int64),
            ("columns", objects(&["name", "value"], Vec::new())),
            ("judges", list(Utf8)),
            ("motives", objects(&["id"], vec![("benign", Boolean)])),
            ("story", DataType::Struct(columns(&["user", "target"], vec![("events", events)]))),
            ("verdicts", verdicts),
            ("failures", objects(&["model", "error"], Vec::new())),
            ("seed", UInt64),
            ("second_simulator", Boolean),
            ("given", Boolean),
            ("version", Int64),
            ("method", Int64),
        ],
    )
}

/// The columns in the notation of Hugging Face `datasets`, which would otherwise guess each type from the first rows.
pub(super) fn features() -> Value {
    fn members(fields: &Fields) -> Value {
        let member = |field: &Arc<Field>| match field.data_type() {
            DataType::List(item) => json!({"name": field.name(), "list": kind(item.data_type())}),
            DataType::Struct(inner) => json!({"name": field.name(), "struct": members(inner)}),
            plain => json!({"name": field.name(), "dtype": kind(plain)}),
        };
        fields.iter().map(member).collect()
    }
    fn kind(data_type: &DataType) -> Value {
        match data_type {
            DataType::Struct(fields) => members(fields),
            Utf8 => "string".into(),
            Boolean => "bool".into(),
            number => number.to_string().to_lowercase().into(),
        }
    }
    members(&fields())
}

pub(super) fn write(
    fields: Fields,
    mut records: impl Iterator<Item = io::Result<impl Serialize>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let schema = Arc::new(Schema::new(fields));
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    // The writer needs an output that can be sent to another thread, so its bytes pass through a buffer.
    let mut writer = ArrowWriter::try_new(Vec::new(), Arc::clone(&schema), Some(properties))?;
    // In strict mode, a field that has no column is an error, and is not silently dropped.
    let decoder = arrow_json::ReaderBuilder::new(schema).with_strict_mode(true).build_decoder();
    let mut decoder = decoder.map_err(io::Error::other)?;
    loop {
        let group: Vec<_> = records.by_ref().take(ROW_GROUP_SIZE).collect::<io::Result<_>>()?;
        if group.is_empty() {
            return out.write_all(&writer.into_inner()?);
        }
        decoder.serialize(&group).map_err(io::Error::other)?;
        if let Some(batch) = decoder.flush().map_err(io::Error::other)? {
            writer.write(&batch)?;
        }
        writer.flush()?;
        out.write_all(&std::mem::take(writer.inner_mut()))?;
    }
}

/// Reads a Parquet file as JSON Lines, so that a line's number is its row's number.
pub(super) fn read(path: &Path) -> Result<UserFile> {
    // The lines go to a file first, because a buffer that grows would for a moment hold them twice.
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
