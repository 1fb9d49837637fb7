//! Rows with named columns: read from CSV or JSON Lines as people save them, and written as CSV that is
//! safe to open in a spreadsheet.

use std::collections::HashSet;
use std::fmt::Display;
use std::io::Write;

use serde_json::{Map, Value};

use crate::error::{Result, did_serde_mean, did_you_mean};
use crate::user_file::UserFile;

const DELIMITERS: [u8; 3] = *b",;\t";

/// Rows that may stand above the header, such as a title.
const MOST_PREAMBLE: usize = 5;

pub struct Row {
    pub line: usize,
    /// By [`column`] names. Those of CSV are all strings.
    pub fields: Map<String, Value>,
}

/// A column's name as it is compared: `Option A` is `option_a`.
pub fn column(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}

impl Row {
    /// Trimmed, and absent if it is empty.
    pub fn text(&self, name: &str) -> Option<String> {
        self.fields.get(name).and_then(text_of)
    }

    /// "…has no `title`. did you mean `titel`?"
    pub fn lacking(&self, what: &str, name: &str) -> String {
        let others = self.fields.keys().map(String::as_str).filter(|other| *other != name);
        with_suggestion(&format!("{what} has no `{name}`"), &did_you_mean(name, others))
    }

    /// Of the first of `names` that has any.
    pub fn first_text(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|name| self.text(name))
    }
}

pub fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    }
}

pub fn is_json(file: &UserFile) -> bool {
    file.text.trim_start().starts_with('{')
}

/// A CSV file's header is its first row with the column `needed`.
pub fn read(file: &UserFile, needed: &str) -> Result<Vec<Row>> {
    Ok(read_headed(file, &[needed])?.1)
}

/// With the headings as they are written. Any one of the columns `needed` marks the header.
pub fn read_headed(file: &UserFile, needed: &[&str]) -> Result<(Vec<String>, Vec<Row>)> {
    if file.text.trim_start().strip_prefix('[').is_some_and(|list| list.trim_start().starts_with('{')) {
        return Err(file
            .error_on(1, "this is one JSON list")
            .help("write JSON Lines: an object on each line, with no brackets"));
    }
    if !is_json(file) {
        return csv(file, needed);
    }
    let rows = file.lines().map(|(line, text)| json_row(file, line, text)).collect::<Result<Vec<_>>>()?;
    let mut seen = HashSet::new();
    let headings = rows.iter().flat_map(|row| row.fields.keys()).filter(|name| seen.insert(*name)).cloned().collect();
    Ok((headings, rows))
}

pub fn json_row(file: &UserFile, line: usize, text: &str) -> Result<Row> {
    let object: Map<String, Value> = serde_json::from_str(text).map_err(|e| file.error_on(line, json_cause(&e)))?;
    row(file, line, object.into_iter().map(|(name, value)| (column(&name), value)))
}

/// For JSON that is one line of a file.
pub fn json_cause(error: &serde_json::Error) -> String {
    let cause = error.to_string().replace(" at line 1 column ", ", at column ");
    with_suggestion(&cause, &did_serde_mean(&cause).unwrap_or_default())
}

/// `suggestion` is from `did_you_mean`.
pub fn with_suggestion(cause: &str, suggestion: &str) -> String {
    format!("{cause}. {suggestion}").trim_end_matches([' ', '.']).into()
}

fn row(file: &UserFile, line: usize, named: impl Iterator<Item = (String, Value)>) -> Result<Row> {
    let mut fields = Map::new();
    for (name, value) in named.filter(|(name, _)| !name.is_empty()) {
        if fields.insert(name.clone(), value).is_some() {
            return Err(file.error_on(line, format!("two columns are named `{name}`")));
        }
    }
    Ok(Row { line, fields })
}

fn csv(file: &UserFile, needed: &[&str]) -> Result<(Vec<String>, Vec<Row>)> {
    let opening = |delimiter| records(file, delimiter).take(MOST_PREAMBLE + 1).flatten().map(|(_, all)| all);
    let is_header = |all: &[String]| all.len() > 1 && all.iter().any(|name| needed.contains(&column(name).as_str()));
    let find = |delimiter| opening(delimiter).enumerate().find(|(_, all)| is_header(all));
    let found = DELIMITERS.into_iter().filter_map(|delimiter| Some((delimiter, find(delimiter)?)));
    let Some((delimiter, (above, headings))) = found.min_by_key(|(_, (above, _))| *above) else {
        let known: Vec<_> = DELIMITERS.into_iter().flat_map(opening).flatten().map(|name| column(&name)).collect();
        let (needed, close) = (needed[0], did_you_mean(needed[0], known.iter().map(String::as_str)));
        return Err(file.error_on(1, with_suggestion(&format!("there is no column `{needed}`"), &close)));
    };
    let header: Vec<_> = headings.iter().map(|name| column(name)).collect();
    let to_row = |record: Result<(usize, Vec<String>)>| {
        let (line, fields) = record?;
        // Spreadsheets leave out empty cells at the end of a row, or add some.
        if fields.iter().skip(header.len()).any(|field| !field.trim().is_empty()) {
            let cause = format!("this row has {} fields, and the header {}", fields.len(), header.len());
            return Err(file.error_on(line, cause).help("put quotes around a field that holds the delimiter"));
        }
        let padded = fields.into_iter().chain(std::iter::repeat(String::new()));
        row(file, line, header.iter().cloned().zip(padded.map(Value::String)))
    };
    Ok((headings, records(file, delimiter).skip(above + 1).map(to_row).collect::<Result<_>>()?))
}

/// Each record that is not blank, with the line that it starts on.
pub fn records(file: &UserFile, delimiter: u8) -> impl Iterator<Item = Result<(usize, Vec<String>)>> {
    let mut builder = csv::ReaderBuilder::new();
    let mut reader = builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(file.text.as_bytes());
    let next = move || {
        let (start, mut record) = (reader.position().clone(), csv::StringRecord::new());
        match reader.read_record(&mut record) {
            Ok(false) => return None,
            Ok(true) => {}
            Err(error) => return Some(Err(file.error_on(start.line() as usize, error))),
        }
        let raw = &file.text[start.byte() as usize..reader.position().byte() as usize];
        let line = start.line() as usize + raw.len() - raw.trim_start_matches('\n').len();
        if !is_well_quoted(raw.trim_start_matches('\n'), delimiter.into()) {
            let help = "put quotes around the whole field, and double each quote inside it";
            return Some(Err(file.error_on(line, "a quote is not closed at the end of its field").help(help)));
        }
        Some(Ok((line, record.iter().map(String::from).collect::<Vec<_>>())))
    };
    std::iter::from_fn(next)
        .filter(|record| !record.as_ref().is_ok_and(|(_, fields)| fields.iter().all(|field| field.trim().is_empty())))
}

/// The reader accepts any quoting, even if that drops the quotes, or takes the next rows into a field.
fn is_well_quoted(mut record: &str, delimiter: char) -> bool {
    loop {
        if let Some(inside) = record.strip_prefix('"') {
            let mut quotes = inside.match_indices('"').map(|(at, _)| at).peekable();
            let mut single = || {
                while let Some(at) = quotes.next() {
                    if quotes.next_if_eq(&(at + 1)).is_none() {
                        return Some(at);
                    }
                }
                None
            };
            let Some(end) = single() else { return false };
            record = inside[end + 1..].trim_start_matches(' ');
            if !record.is_empty() && !record.starts_with([delimiter, '\n']) {
                return false;
            }
        }
        let Some((_, rest)) = record.split_once(delimiter) else { return true };
        record = rest;
    }
}

/// With an apostrophe in front, if a spreadsheet would run it as a formula.
pub fn disarmed(text: impl Display) -> String {
    let text = text.to_string();
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text }
}

/// Opens with a byte-order mark, without which Excel misreads UTF-8. No number may be negative.
pub fn write<const N: usize>(
    out: &mut dyn Write,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> std::io::Result<()> {
    out.write_all("\u{feff}".as_bytes())?;
    let mut csv = csv::Writer::from_writer(out);
    // The crate's own conversion hides a closed pipe.
    let as_io = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => std::io::Error::other(format!("{other:?}")),
    };
    csv.write_record(header).map_err(as_io)?;
    rows.into_iter().try_for_each(|row| csv.write_record(row.map(disarmed))).map_err(as_io)?;
    csv.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(text: &str) -> Result<Vec<(usize, String, Option<String>)>> {
        let rows = read(&UserFile::new("f", text), "first_name")?;
        Ok(rows.iter().map(|row| (row.line, row.text("first_name").unwrap(), row.text("note"))).collect())
    }

    #[test]
    fn a_title_another_delimiter_and_blank_lines_change_only_the_line_numbers() {
        let expected = |a, b| vec![(a, "Ann".into(), Some("x, y;\nz".into())), (b, "Bo".into(), None)];
        assert_eq!(rows("first_name,note\nAnn,\"x, y;\nz\"\nBo").unwrap(), expected(2, 4));
        assert_eq!(
            rows("Cases\r\n\r\nFirst Name;NOTE\r\n\r\nAnn;\"x, y;\r\nz\"\r\n;\r\nBo;;").unwrap(),
            expected(5, 8)
        );
        assert_eq!(
            rows("{\"First Name\": \"Ann\", \"note\": \"x, y;\\nz\"}\n\n{\"first_name\": \"Bo\"}").unwrap(),
            expected(1, 3)
        );
    }

    #[test]
    fn a_row_that_would_swallow_or_lose_text_is_refused() {
        for (text, cause) in [
            ("first_name,note\nAnn,\"x\nBo,y\n", "f:2: a quote is not closed"),
            ("first_name,note\n\"Ann,x\n\"Bo,y", "f:2: a quote is not closed"),
            ("first_name,note\nAnn,x,y", "f:2: this row has 3 fields"),
            ("first_name,note,Note\nAnn,x,y", "f:2: two columns are named `note`"),
            ("frist_name,note\nAnn,x", "f:1: there is no column `first_name`. did you mean `frist_name`?"),
        ] {
            assert!(rows(text).unwrap_err().message.starts_with(cause), "{text}");
        }
    }
}
