//! Reads JSON Lines as a table: each line is an object, and its keys are the columns.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Map, Value};

use super::row::{Row, Rows, column_names, with_suggestion};
use crate::error::{Result, did_serde_mean};
use crate::files::user_file::UserFile;

pub fn is_json(file: &UserFile) -> bool {
    file.text.trim_start().starts_with('{')
}

/// Any line may add a column, so a first pass over the file collects the headings.
pub fn stream(file: &UserFile) -> Result<(Vec<String>, Rows<'_>)> {
    let rows = || file.lines().map(|(line, text)| json_row(file, line, text));
    let mut headings = Vec::new();
    let mut seen = HashSet::new();
    for row in rows() {
        for name in row?.fields.into_keys() {
            if seen.insert(name.clone()) {
                headings.push(name.to_string());
            }
        }
    }
    Ok((headings, Box::new(rows())))
}

pub fn json_row(file: &UserFile, line: usize, text: &str) -> Result<Row> {
    let object: Map<String, Value> =
        serde_json::from_str(&without_nan(text)).map_err(|e| file.error_on_line(line, describe_json_error(&e)))?;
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

/// Words an error in JSON that is one line of a file. It drops serde's line number, which is always 1.
pub fn describe_json_error(error: &serde_json::Error) -> String {
    let cause = error.to_string().replace(" at line 1 column ", ", at column ");
    with_suggestion(&cause, &did_serde_mean(&cause).unwrap_or_default())
}
