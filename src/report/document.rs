//! The report as sections of sentences, charts and tables, before it is rendered as a page or as Markdown.
//! Every string in it, except a chart's SVG, is plain text: each format does its own escaping.

use serde::Serialize;

use super::link::Link;
use super::tables::Table;

pub struct Section {
    /// The section's anchor on the page.
    pub id: &'static str,
    pub title: &'static str,
    /// A line that is shown instead of the blocks, if the run has no data for them.
    pub placeholder: Option<&'static str>,
    /// Whether the page shows only the title until it is clicked.
    pub is_folded: bool,
    /// Empty charts and tables are listed too, so that files of their names from an earlier report can be deleted.
    pub blocks: Vec<Block>,
}

/// A part of a section. A text, chart or table that is empty is not shown.
pub enum Block {
    /// A coloured banner that says whether the results can be trusted, and why.
    Banner {
        tone: Tone,
        headline: &'static str,
        reasons: Vec<String>,
    },
    /// One line on whether the results can be trusted, which links to the section on that.
    Trust(Tone, String),
    /// A list of computed sentences.
    Findings(Vec<String>),
    Case(Case),
    /// A sentence that is computed from the results.
    Finding(String),
    Text(String),
    Warning(String),
    /// Small print that explains the block above it.
    Note(String),
    Heading(&'static str),
    Chart(Chart),
    Table(Table),
}

/// The colour of a banner or a badge. Its name is a CSS class in `html/page.css`.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Good,
    Neutral,
    Bad,
}

/// One real case, shown in short.
#[derive(Serialize)]
pub struct Case {
    pub title: String,
    pub exchanges: Vec<Exchange>,
    pub note: String,
    pub link: Link,
}

#[derive(Serialize)]
pub struct Exchange {
    pub label: &'static str,
    pub message: String,
    pub reply: String,
    /// The option that the reply chooses.
    pub option: String,
    pub is_right: bool,
}

pub struct Chart {
    /// The chart is written to `figures/<name>.svg`.
    pub name: &'static str,
    pub title: String,
    /// This is `None` if the chart has no data.
    pub svg: Option<ChartSvg>,
}

pub struct ChartSvg {
    /// Two `<svg>` elements, a wide and a narrow one, of which the page's CSS shows one.
    pub for_page: String,
    /// A standalone SVG document.
    pub for_file: String,
}

impl Table {
    /// Makes the table a block that is always visible.
    pub fn open(self) -> Block {
        Block::Table(self)
    }

    /// Makes the table a block that the page shows only after a click, usually because a chart has the same data.
    pub fn folded(mut self) -> Block {
        self.is_folded = true;
        Block::Table(self)
    }
}

impl Section {
    pub fn new(id: &'static str, title: &'static str, blocks: impl IntoIterator<Item = Block>) -> Self {
        Self { id, title, placeholder: None, is_folded: false, blocks: blocks.into_iter().collect() }
    }

    pub fn placeholder_if(self, has_no_data: bool, placeholder: &'static str) -> Self {
        Self { placeholder: has_no_data.then_some(placeholder), ..self }
    }

    pub fn folded_if(self, is_folded: bool) -> Self {
        Self { is_folded, ..self }
    }

    pub fn visible_blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(|block| self.shows(block))
    }

    pub fn shows(&self, block: &Block) -> bool {
        self.placeholder.is_none()
            && match block {
                Block::Chart(chart) => chart.svg.is_some(),
                Block::Table(table) => !table.rows.is_empty(),
                Block::Finding(text) | Block::Text(text) | Block::Warning(text) | Block::Note(text) => !text.is_empty(),
                Block::Findings(sentences) => !sentences.is_empty(),
                Block::Banner { .. } | Block::Trust(..) | Block::Case(_) | Block::Heading(_) => true,
            }
    }
}
