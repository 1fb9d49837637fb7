//! Finds the header of a CSV file or a sheet, which may stand below a title, and names the later rows' cells by it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::row::{Row, Rows, column, column_names, spellings, with_suggestion};
use crate::error::{Error, Result, did_you_mean};
use crate::files::user_file::{Cells, UserFile};

/// The number of rows that may stand above the header, such as a title.
pub const MAX_PREAMBLE: usize = 5;

/// The rows at the top of a table among which its header must be, each with its line.
pub type FirstRows = Vec<(usize, Vec<String>)>;

/// The row that names a table's columns.
pub struct Header {
    /// The number of rows above it that are not blank.
    pub preamble: usize,
    line: usize,
    pub headings: Vec<String>,
}

impl Header {
    /// Finds the first row that has several filled cells, of which one names a column in `needed`.
    pub fn find(first_rows: &FirstRows, needed: &[&str]) -> Option<Self> {
        let is_needed = |heading: &String| spellings(heading).iter().any(|name| needed.contains(&name.as_str()));
        let is_header = |cells: &[String]| {
            cells.iter().filter(|cell| !cell.trim().is_empty()).count() > 1 && cells.iter().any(is_needed)
        };
        let preamble = first_rows.iter().position(|(_, cells)| is_header(cells))?;
        let (line, headings) = first_rows[preamble].clone();
        Some(Self { preamble, line, headings })
    }

    /// The error for a table with no header. `searched` has an entry for each delimiter or sheet that was tried.
    pub fn not_found(file: &UserFile, searched: &[FirstRows], needed: &str) -> Error {
        let known: Vec<_> = searched.iter().flatten().flat_map(|(_, cells)| cells).map(|cell| column(cell)).collect();
        let suggestion = did_you_mean(needed, known.iter().map(String::as_str));
        file.error_on_line(1, with_suggestion(&format!("there is no column `{needed}`"), &suggestion))
    }

    /// Returns the headings, and the rows below them. `records` holds all the rows that are not blank, from the
    /// top of the table.
    pub fn rows<'a>(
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
                    Some(name) => {
                        row.fields.insert(Arc::clone(name), Value::String(text));
                    }
                    None => row.unnamed.push(position),
                }
            }
            Ok(row)
        };
        Ok((self.headings, Box::new(records.skip(self.preamble + 1).map(row))))
    }
}
