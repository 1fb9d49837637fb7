//! The report as sections of sentences, charts and tables, before it becomes a page or Markdown.
//! Every string in it is plain text: each format does its own escaping.

use super::charts::Chart;
use super::tables::Table;

pub struct Section {
    pub id: &'static str,
    pub title: &'static str,
    /// Stands in for all the blocks, where the run has nothing for them.
    pub absence: Option<&'static str>,
    /// Empty charts and tables are here too, so that an earlier report's files of their names can go.
    pub blocks: Vec<Block>,
}

pub enum Block {
    /// Whether the run is valid, and why.
    Standing {
        tone: Tone,
        headline: &'static str,
        reasons: Vec<String>,
    },
    /// A sentence computed from the results.
    Finding(String),
    Text(String),
    Warning(String),
    /// How to read what is above it.
    Note(String),
    Heading(&'static str),
    Chart(Chart),
    Table(Table),
}

/// How a standing is coloured. Its name is a class in the page's style.
#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Good,
    Neutral,
    Bad,
}

impl Section {
    pub fn new(id: &'static str, title: &'static str, blocks: impl IntoIterator<Item = Block>) -> Self {
        Self { id, title, absence: None, blocks: blocks.into_iter().collect() }
    }

    pub fn absent_if(self, is_absent: bool, line: &'static str) -> Self {
        Self { absence: is_absent.then_some(line), ..self }
    }

    pub fn shown(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(|block| self.shows(block))
    }

    pub fn shows(&self, block: &Block) -> bool {
        self.absence.is_none()
            && match block {
                Block::Chart(chart) => !chart.is_empty(),
                Block::Table(table) => !table.rows.is_empty(),
                Block::Finding(text) | Block::Text(text) | Block::Warning(text) | Block::Note(text) => !text.is_empty(),
                Block::Standing { .. } | Block::Heading(_) => true,
            }
    }
}

/// The cases behind a figure, as the address that the page's script reads its filter from.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
pub struct Link(String);

impl Link {
    pub fn all() -> Self {
        Self("#cases?".into())
    }

    pub fn to(model: &str, condition: impl ToString) -> Self {
        Self::all().with("model", model).with("condition", condition)
    }

    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        if !self.0.ends_with('?') {
            self.0.push('&');
        }
        self.0 += &format!("{key}=");
        for byte in value.to_string().bytes() {
            match byte {
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'_' => self.0.push(byte.into()),
                _ => self.0 += &format!("%{byte:02X}"),
            }
        }
        self
    }

    pub fn address(&self) -> &str {
        &self.0
    }
}
