//! What a row of a user's file says about a case, besides what is scored: its id and its other columns. Neither
//! decides a result, so editing them computes nothing again.

use serde::{Deserialize, Serialize};

use crate::files::column;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CaseRow {
    pub id: String,
    /// The cells that are filled, in the file's order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// The heading, as it is written.
    pub name: String,
    pub value: String,
}

impl CaseRow {
    /// The value in the column that has this name, in any letter case.
    pub fn value(&self, name: &str) -> Option<&str> {
        let name = column(name);
        self.columns.iter().find(|other| column(&other.name) == name).map(|other| other.value.as_str())
    }
}
