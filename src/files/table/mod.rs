//! Tables: rows with named columns, read from CSV, JSON Lines or a workbook as people save them, and written as CSV
//! that is safe to open in a spreadsheet.
//!
//! [`stream`] picks the reader. Each format has a file, and all of them give the [`Row`] of `row.rs`.

mod csv;
mod header;
mod json_lines;
mod row;
mod workbook;

use std::path::Path;

pub use self::csv::{escape_formula, records, write};
pub use self::json_lines::{describe_json_error, is_json, json_row, without_nan};
pub use self::row::{Row, Rows, column, spellings, text_of};
use super::paths::has_extension;
use super::user_file::UserFile;
use crate::error::{Error, Result};

/// Reads a file that holds a table, as text or as an Excel workbook.
pub fn open(path: &Path) -> Result<UserFile> {
    let is_any = |extensions: &[&str]| extensions.iter().any(|extension| has_extension(path, extension));
    if is_any(&["xls", "xlsb", "ods", "numbers"]) {
        return Err(Error::in_file(path, "this kind of workbook cannot be read").help("save it as .xlsx or as CSV"));
    }
    if is_any(&["xlsx", "xlsm"]) { workbook::read(path) } else { UserFile::read(path) }
}

/// Reads all the rows. The header of a CSV file or a sheet is its first row that has the column `needed`.
pub fn read(file: &UserFile, needed: &str) -> Result<Vec<Row>> {
    Ok(read_with_headings(file, &[needed])?.1)
}

/// Returns the headings as they are written, and all the rows. Any one of the columns `needed` marks the header.
pub fn read_with_headings(file: &UserFile, needed: &[&str]) -> Result<(Vec<String>, Vec<Row>)> {
    let (headings, rows) = stream(file, needed)?;
    Ok((headings, rows.collect::<Result<_>>()?))
}

/// Works as [`read_with_headings`] does, but reads each row only when it is asked for.
pub fn stream<'a>(file: &'a UserFile, needed: &[&str]) -> Result<(Vec<String>, Rows<'a>)> {
    if !file.sheets.is_empty() {
        return workbook::stream(file, needed);
    }
    if file.text.trim_start().strip_prefix('[').is_some_and(|list| list.trim_start().starts_with('{')) {
        return Err(file
            .error_on_line(1, "this is one JSON list")
            .help("write JSON Lines: an object on each line, with no brackets"));
    }
    if is_json(file) { json_lines::stream(file) } else { csv::stream(file, needed) }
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
