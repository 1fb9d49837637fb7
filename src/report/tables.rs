//! A table whose cells know both how they read and what they hold.
//! The page and the Markdown show the first, and CSV the second, unrounded.

use std::io::Write;

use serde::Serialize;

use super::document::{Block, Link};
use super::words::{self, Unit};
use crate::analysis::{Figure, View};

#[derive(Serialize)]
pub struct Table {
    /// Of its file.
    pub name: &'static str,
    pub caption: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
    /// On the page it opens at a click, as a chart shows the same.
    pub is_folded: bool,
}

#[derive(Default, Serialize)]
pub struct Cell {
    pub text: String,
    pub interval: Option<String>,
    pub is_number: bool,
    pub link: Option<Link>,
    /// From 0 to 4, in a table that is read by its colours.
    pub shade: Option<u8>,
    /// One, or a value and the two ends of its interval.
    #[serde(skip)]
    fields: Vec<String>,
}

impl Table {
    pub fn new(
        name: &'static str,
        caption: impl ToString,
        header: &[&str],
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> Self {
        let header = header.iter().map(|heading| heading.to_string()).collect();
        Self { name, caption: caption.to_string(), header, rows: rows.into_iter().collect(), is_folded: false }
    }

    pub fn open(self) -> Block {
        Block::Table(self)
    }

    pub fn folded(self) -> Block {
        Block::Table(Self { is_folded: true, ..self })
    }

    pub fn write_csv(&self, out: impl Write) -> std::io::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        let names = |(heading, cell): (&String, &Cell)| {
            let heading = heading.to_lowercase();
            let words = heading.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
            let name = words.collect::<Vec<_>>().join("_");
            ["", "_low", "_high"].map(|end| format!("{name}{end}")).into_iter().take(cell.fields.len())
        };
        csv.write_record(self.header.iter().zip(self.rows.first().into_iter().flatten()).flat_map(names))?;
        for row in &self.rows {
            csv.write_record(row.iter().flat_map(|cell| &cell.fields))?;
        }
        csv.flush()
    }
}

impl Cell {
    pub fn text(text: impl ToString) -> Self {
        let text = text.to_string();
        Self { fields: vec![crate::files::disarmed(&text)], text, ..Self::default() }
    }

    /// An assistant's name, which leads to its cases under a condition.
    pub fn assistant(model: &str, view: View) -> Self {
        Self::text(model).linked(Link::to(model, view))
    }

    pub fn condition(view: View) -> Self {
        Self { text: words::condition(view), ..Self::text(view) }
    }

    pub fn count(count: usize) -> Self {
        Self::numeric(Some(count as f64), |_| words::count(count))
    }

    pub fn number(value: Option<f64>, decimals: usize) -> Self {
        Self::numeric(value, |value| format!("{value:.decimals$}"))
    }

    pub fn share(value: Option<f64>) -> Self {
        Self::numeric(value, |value| Unit::Share.value(value))
    }

    pub fn within(unit: Unit, value: Option<f64>, ci: Option<[f64; 2]>) -> Self {
        let mut cell = Self::numeric(value, |value| unit.value(value));
        cell.fields.extend([0, 1].map(|end| field(ci.map(|ci| ci[end]))));
        Self { interval: ci.map(|ci| unit.interval(ci)), ..cell }
    }

    pub fn number_within(value: Option<f64>, ci: Option<[f64; 2]>, decimals: usize) -> Self {
        let interval = ci.map(|[low, high]| format!("{low:.decimals$} to {high:.decimals$}"));
        Self { text: Self::number(value, decimals).text, interval, ..Self::within(Unit::Share, value, ci) }
    }

    pub fn figure(unit: Unit, figure: Figure) -> Self {
        Self::within(unit, figure.estimate, figure.ci)
    }

    pub fn linked(self, link: Link) -> Self {
        Self { link: Some(link), ..self }
    }

    pub fn shaded(self, shade: Option<u8>) -> Self {
        Self { shade, ..self }
    }

    fn numeric(value: Option<f64>, show: impl Fn(f64) -> String) -> Self {
        Self { text: value.map_or("–".into(), show), fields: vec![field(value)], is_number: true, ..Self::default() }
    }
}

fn field(value: Option<f64>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
