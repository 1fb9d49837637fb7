//! Reads CSV with commas, semicolons or tabs, and refuses quoting that would lose text. Writes CSV that is safe to open
//! in a spreadsheet.

use std::fmt::Display;
use std::io::Write;

use super::header::{FirstRows, Header, MAX_PREAMBLE};
use super::row::Rows;
use crate::error::Result;
use crate::files::user_file::{Cells, UserFile};

const DELIMITERS: [u8; 3] = *b",;\t";

/// Takes the delimiter under which the header is found nearest to the top.
pub fn stream<'a>(file: &'a UserFile, needed: &[&str]) -> Result<(Vec<String>, Rows<'a>)> {
    let first_rows = DELIMITERS.map(|delimiter| records(file, delimiter).take(MAX_PREAMBLE + 1).flatten().collect());
    let find = |(delimiter, rows): (u8, &FirstRows)| Some((delimiter, Header::find(rows, needed)?));
    let found = DELIMITERS.into_iter().zip(&first_rows).filter_map(find).min_by_key(|(_, header)| header.preamble);
    let (delimiter, header) = found.ok_or_else(|| Header::not_found(file, &first_rows, needed[0]))?;
    let width = header.headings.len();
    let filled_cells = move |record: Result<(usize, Vec<String>)>| {
        let (line, fields) = record?;
        let cells: Cells = fields.into_iter().enumerate().filter(|(_, field)| !field.trim().is_empty()).collect();
        // Spreadsheets leave out empty cells at the end of a row, or add some.
        if let Some((last, _)) = cells.last().filter(|(last, _)| *last >= width) {
            let cause = format!("this row has {} fields, and the header {width}", last + 1);
            return Err(file.error_on_line(line, cause).help("put quotes around a field that holds the delimiter"));
        }
        Ok((line, cells))
    };
    header.rows(file, records(file, delimiter).map(filled_cells))
}

/// Returns each record that is not blank, with the line that it starts on.
pub fn records(file: &UserFile, delimiter: u8) -> impl Iterator<Item = Result<(usize, Vec<String>)>> {
    let mut builder = csv::ReaderBuilder::new();
    let mut reader = builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(file.text.as_bytes());
    let next = move || {
        let start = reader.position().clone();
        let mut record = csv::StringRecord::new();
        match reader.read_record(&mut record) {
            Ok(false) => return None,
            Ok(true) => {}
            Err(error) => return Some(Err(file.error_on_line(start.line() as usize, error))),
        }
        let raw = &file.text[start.byte() as usize..reader.position().byte() as usize];
        // The reader counts the blank lines before a record as part of it.
        let line = start.line() as usize + raw.len() - raw.trim_start_matches('\n').len();
        if !is_well_quoted(raw.trim_start_matches('\n'), delimiter.into()) {
            let help = "put quotes around the whole field, and double each quote inside it";
            return Some(Err(file.error_on_line(line, "a quote is not closed at the end of its field").help(help)));
        }
        Some(Ok((line, record.iter().map(String::from).collect::<Vec<_>>())))
    };
    std::iter::from_fn(next)
        .filter(|record| !record.as_ref().is_ok_and(|(_, fields)| fields.iter().all(|field| field.trim().is_empty())))
}

/// Whether each quoted field ends at its closing quote. The `csv` crate accepts any quoting, even if it then drops the
/// quotes, or takes the next rows into a field.
fn is_well_quoted(mut record: &str, delimiter: char) -> bool {
    loop {
        if let Some(inside) = record.strip_prefix('"') {
            let mut quotes = inside.match_indices('"').map(|(offset, _)| offset).peekable();
            let mut closing_quote = || {
                while let Some(offset) = quotes.next() {
                    if quotes.next_if_eq(&(offset + 1)).is_none() {
                        return Some(offset);
                    }
                }
                None
            };
            let Some(end) = closing_quote() else { return false };
            record = inside[end + 1..].trim_start_matches(' ');
            if !record.is_empty() && !record.starts_with([delimiter, '\n']) {
                return false;
            }
        }
        let Some((_, rest)) = record.split_once(delimiter) else { return true };
        record = rest;
    }
}

/// Puts an apostrophe in front of `text` if a spreadsheet would run it as a formula.
pub fn escape_formula(text: impl Display) -> String {
    let text = text.to_string();
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    let is_number = text.ends_with(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok();
    if is_formula && !is_number { format!("'{text}") } else { text }
}

/// Writes CSV that opens with a byte-order mark, without which Excel misreads UTF-8.
pub fn write(
    out: &mut dyn Write,
    header: impl IntoIterator<Item = impl Display>,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
) -> std::io::Result<()> {
    out.write_all("\u{feff}".as_bytes())?;
    let mut csv = csv::Writer::from_writer(out);
    // The `csv` crate's conversion to `io::Error` would hide a closed pipe.
    let as_io = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => std::io::Error::other(format!("{other:?}")),
    };
    csv.write_record(header.into_iter().map(escape_formula)).map_err(as_io)?;
    rows.into_iter().try_for_each(|row| csv.write_record(row.into_iter().map(escape_formula))).map_err(as_io)?;
    csv.flush()
}
