//! A row of a table, and the rules by which its columns' names are compared.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use crate::error::{Result, did_you_mean};
use crate::files::user_file::UserFile;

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

/// Normalises a column's name for comparison: `Option A` gives `option_a`.
pub fn column(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}

/// Returns ever looser forms of a column's name: normalised, then without punctuation, then also without a remark in
/// brackets. So `Question:` and `Question (optional)` both have the spelling `question`.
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

impl Row {
    /// Returns the trimmed text of the column `name`, or `None` if it is empty.
    pub fn text(&self, name: &str) -> Option<String> {
        self.fields.get(name).and_then(text_of)
    }

    /// Says that the column `name` is missing, as in "this article has no `title`. did you mean `titel`?"
    pub fn missing_column_message(&self, what: &str, name: &str) -> String {
        let others = self.fields.keys().map(AsRef::as_ref).filter(|other| *other != name);
        with_suggestion(&format!("{what} has no `{name}`"), &did_you_mean(name, others))
    }

    /// Returns the text of the first of the columns `names` that is not empty.
    pub fn first_text(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|name| self.text(name))
    }
}

/// Returns a string trimmed, any other value as JSON, and `None` for null or a blank string.
pub fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    }
}

/// Appends a `suggestion` from [`did_you_mean`], which may be empty, to `cause`.
pub fn with_suggestion(cause: &str, suggestion: &str) -> String {
    format!("{cause}. {suggestion}").trim_end_matches([' ', '.']).into()
}

/// Normalises the headings on `line`, and refuses two that give the same name.
pub fn column_names<'a>(
    file: &UserFile,
    line: usize,
    headings: impl IntoIterator<Item = &'a String>,
) -> Result<Vec<Arc<str>>> {
    let names: Vec<Arc<str>> = headings.into_iter().map(|heading| column(heading).into()).collect();
    let mut seen = HashSet::new();
    if let Some(name) = names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
        return Err(file.error_on_line(line, format!("two columns are named `{name}`")).help("rename one of them"));
    }
    Ok(names)
}
