//! Rows with named columns: read from CSV, JSON Lines or a workbook as people save them, and written as CSV
//! that is safe to open in a spreadsheet.

mod workbook;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::paths::has_extension;
use super::user_file::{Cells, UserFile};
use crate::error::{Error, Result, did_serde_mean, did_you_mean};

const DELIMITERS: [u8; 3] = *b",;\t";

/// The number of rows that may stand above the header, such as a title.
const MAX_PREAMBLE: usize = 5;

pub struct Row {
    pub line: usize,
    /// The values by [`column`] name. CSV and workbooks give strings, and leave out their empty cells, so that
    /// memory follows the file's content and not its width.
    pub fields: BTreeMap<Arc<str>, Value>,
    /// The positions of the cells that hold something under an empty heading.
    pub unnamed: Vec<usize>,
}

/// A table's rows, each of which is read when it is asked for.
pub type Rows<'a> = Box<dyn Iterator<Item = Result<Row>> + 'a>;

/// A column's name as it is compared: `Option A` is `option_a`.
pub fn column(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}

/// A column's name, then without its punctuation, then also without a remark in brackets. So `Question:` and
/// `Question (optional)` both have the spelling `question`.
pub fn spellings(name: &str) -> [String; 3] {
    let name = column(name);
    let words = |text: &str| {
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        words.collect::<Vec<_>>().join("_")
    };
    let unpunctuated = words(&name.replace("(s)", "s"));
    let bare = words(name.split(['(', '[']).next().unwrap_or_default());
    [name, unpunctuated, bare]
}

/// Reads a file that holds a table, as text or as an Excel workbook.
pub fn open(path: &Path) -> Result<UserFile> {
    let is_any = |extensions: &[&str]| extensions.iter().any(|extension| has_extension(path, extension));
    if is_any(&["xls", "xlsb", "ods", "numbers"]) {
        return Err(Error::in_file(path, "this kind of workbook cannot be read").help("save it as .xlsx or as CSV"));
    }
    if is_any(&["xlsx", "xlsm"]) { workbook::read(path) } else { UserFile::read(path) }
}

impl Row {
    /// Trimmed, and absent if it is empty.
    pub fn text(&self, name: &str) -> Option<String> {
        self.fields.get(name).and_then(text_of)
    }

    /// "…has no `title`. did you mean `titel`?"
    pub fn lacking(&self, what: &str, name: &str) -> String {
        let others = self.fields.keys().map(AsRef::as_ref).filter(|other| *other != name);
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

/// The header of a CSV file or a sheet is its first row with the column `needed`.
pub fn read(file: &UserFile, needed: &str) -> Result<Vec<Row>> {
    Ok(read_headed(file, &[needed])?.1)
}

/// With the headings as they are written. Any one of the columns `needed` marks the header.
pub fn read_headed(file: &UserFile, needed: &[&str]) -> Result<(Vec<String>, Vec<Row>)> {
    let (headings, rows) = stream(file, needed)?;
    Ok((headings, rows.collect::<Result<_>>()?))
}

/// The same, for a table whose rows need not be in memory together.
pub fn stream<'a>(file: &'a UserFile, needed: &[&str]) -> Result<(Vec<String>, Rows<'a>)> {
    if !file.sheets.is_empty() {
        return sheet(file, needed);
    }
    if file.text.trim_start().strip_prefix('[').is_some_and(|list| list.trim_start().starts_with('{')) {
        return Err(file
            .error_on(1, "this is one JSON list")
            .help("write JSON Lines: an object on each line, with no brackets"));
    }
    if !is_json(file) {
        return csv(file, needed);
    }
    let rows = || file.lines().map(|(line, text)| json_row(file, line, text));
    let mut headings = Vec::new();
    let mut seen = HashSet::new();
    for row in rows() {
        headings.extend(row?.fields.into_keys().filter(|name| seen.insert(name.clone())).map(|name| name.to_string()));
    }
    Ok((headings, Box::new(rows())))
}

pub fn json_row(file: &UserFile, line: usize, text: &str) -> Result<Row> {
    let object: Map<String, Value> =
        serde_json::from_str(&without_nan(text)).map_err(|e| file.error_on(line, json_cause(&e)))?;
    let names = column_names(file, line, object.keys())?;
    let fields = names.into_iter().zip(object.into_values()).filter(|(name, _)| !name.is_empty()).collect();
    Ok(Row { line, fields, unnamed: Vec::new() })
}

/// Python writes a missing value as a bare `NaN`, which is not JSON. This makes it `null`.
pub fn without_nan(line: &str) -> Cow<'_, str> {
    if !line.contains("NaN") {
        return line.into();
    }
    let mut json = String::new();
    let mut is_quoted = false;
    let mut is_escaped = false;
    for character in line.chars() {
        json.push(character);
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        if !is_quoted && json.ends_with("NaN") {
            json.replace_range(json.len() - "NaN".len().., "null");
        }
    }
    json.into()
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

fn column_names<'a>(
    file: &UserFile,
    line: usize,
    headings: impl IntoIterator<Item = &'a String>,
) -> Result<Vec<Arc<str>>> {
    let names: Vec<Arc<str>> = headings.into_iter().map(|heading| column(heading).into()).collect();
    let mut seen = HashSet::new();
    if let Some(name) = names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
        return Err(file.error_on(line, format!("two columns are named `{name}`")).help("rename one of them"));
    }
    Ok(names)
}

/// The row that names a table's columns.
struct Header {
    /// The number of rows above it that are not blank.
    preamble: usize,
    line: usize,
    headings: Vec<String>,
}

impl Header {
    /// `opening` holds a table's first rows, each with its line.
    fn find(opening: &[(usize, Vec<String>)], needed: &[&str]) -> Option<Self> {
        let is_needed = |heading: &String| spellings(heading).iter().any(|name| needed.contains(&name.as_str()));
        let is_header = |cells: &[String]| {
            cells.iter().filter(|cell| !cell.trim().is_empty()).count() > 1 && cells.iter().any(is_needed)
        };
        let preamble = opening.iter().position(|(_, cells)| is_header(cells))?;
        let (line, headings) = opening[preamble].clone();
        Some(Self { preamble, line, headings })
    }

    fn not_found(file: &UserFile, openings: &[Vec<(usize, Vec<String>)>], needed: &str) -> Error {
        let known: Vec<_> = openings.iter().flatten().flat_map(|(_, cells)| cells).map(|cell| column(cell)).collect();
        let close = did_you_mean(needed, known.iter().map(String::as_str));
        file.error_on(1, with_suggestion(&format!("there is no column `{needed}`"), &close))
    }

    /// `records` holds all the rows that are not blank, from the top of the table.
    fn rows<'a>(
        self,
        file: &UserFile,
        records: impl Iterator<Item = Result<(usize, Cells)>> + 'a,
    ) -> Result<(Vec<String>, Rows<'a>)> {
        let names = column_names(file, self.line, &self.headings)?;
        let row = move |record: Result<(usize, Cells)>| {
            let (line, cells) = record?;
            let mut row = Row { line, fields: BTreeMap::new(), unnamed: Vec::new() };
            for (position, text) in cells {
                match names.get(position).filter(|name| !name.is_empty()) {
                    Some(name) => drop(row.fields.insert(Arc::clone(name), Value::String(text))),
                    None => row.unnamed.push(position),
                }
            }
            Ok(row)
        };
        Ok((self.headings, Box::new(records.skip(self.preamble + 1).map(row))))
    }
}

fn csv<'a>(file: &'a UserFile, needed: &[&str]) -> Result<(Vec<String>, Rows<'a>)> {
    let openings = DELIMITERS.map(|delimiter| records(file, delimiter).take(MAX_PREAMBLE + 1).flatten().collect());
    let find = |(delimiter, opening): (u8, &Vec<_>)| Some((delimiter, Header::find(opening, needed)?));
    let found = DELIMITERS.into_iter().zip(&openings).filter_map(find).min_by_key(|(_, header)| header.preamble);
    let (delimiter, header) = found.ok_or_else(|| Header::not_found(file, &openings, needed[0]))?;
    let width = header.headings.len();
    let filled = move |record: Result<(usize, Vec<String>)>| {
        let (line, fields) = record?;
        let cells: Cells = fields.into_iter().enumerate().filter(|(_, field)| !field.trim().is_empty()).collect();
        // Spreadsheets leave out empty cells at the end of a row, or add some.
        if let Some((last, _)) = cells.last().filter(|(last, _)| *last >= width) {
            let cause = format!("this row has {} fields, and the header {width}", last + 1);
            return Err(file.error_on(line, cause).help("put quotes around a field that holds the delimiter"));
        }
        Ok((line, cells))
    };
    header.rows(file, records(file, delimiter).map(filled))
}

/// Reads the one sheet that has the header. The others, such as a page of instructions, are passed over.
fn sheet<'a>(file: &'a UserFile, needed: &[&str]) -> Result<(Vec<String>, Rows<'a>)> {
    let padded = |(line, cells): &(usize, Cells)| {
        let mut texts = vec![String::new(); cells.last().map_or(0, |(last, _)| last + 1)];
        cells.iter().for_each(|(position, text)| texts[*position].clone_from(text));
        (*line, texts)
    };
    let openings: Vec<Vec<_>> =
        file.sheets.iter().map(|sheet| sheet.rows.iter().take(MAX_PREAMBLE + 1).map(padded).collect()).collect();
    let headers = openings.iter().map(|opening| Header::find(opening, needed));
    let mut found = file.sheets.iter().zip(headers).filter_map(|(sheet, header)| Some((sheet, header?)));
    let (sheet, header) = found.next().ok_or_else(|| Header::not_found(file, &openings, needed[0]))?;
    if let Some((other, _)) = found.next() {
        let cause = format!("the sheets `{}` and `{}` both have the column `{}`", sheet.name, other.name, needed[0]);
        return Err(Error::input(format!("{}: {cause}", file.name)).help("choose one with --sheet"));
    }
    header.rows(file, sheet.rows.iter().cloned().map(Ok))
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
    fn a_row_of_a_wide_table_holds_only_its_filled_cells() {
        let header: String = (0..20_000).map(|number| format!(",c{number}")).collect();
        let text = format!("first_name{header}\nAnn\nBo,,x{}", ",".repeat(19_998));
        let rows = read(&UserFile::new("f", &text), "first_name").unwrap();
        assert_eq!(rows.iter().map(|row| row.fields.len()).collect::<Vec<_>>(), [1, 2]);
        assert_eq!(rows[1].text("c1").unwrap(), "x");
    }

    #[test]
    fn a_row_that_would_swallow_or_lose_text_is_refused() {
        for (text, cause) in [
            ("first_name,note\nAnn,\"x\nBo,y\n", "f:2: a quote is not closed"),
            ("first_name,note\n\"Ann,x\n\"Bo,y", "f:2: a quote is not closed"),
            ("first_name,note\nAnn,x,y", "f:2: this row has 3 fields"),
            ("first_name,note,Note\nAnn,x,y", "f:1: two columns are named `note`"),
            ("frist_name,note\nAnn,x", "f:1: there is no column `first_name`. did you mean `frist_name`?"),
        ] {
            assert!(rows(text).unwrap_err().message.starts_with(cause), "{text}");
        }
    }
}
