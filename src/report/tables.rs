//! Tables whose cells hold both a text and the values behind it.
//! The page and the Markdown show the text. The CSV file has the values, unrounded.

use std::io::Write;

use serde::Serialize;

use super::link::{Link, Reading};
use super::words::{self, Unit};
use crate::analysis::{ConditionView, EpisodeMean};

#[derive(Serialize)]
pub struct Table {
    /// The table is written to `tables/<name>.csv`.
    pub name: &'static str,
    pub caption: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
    /// Whether the page hides the table until its caption is clicked.
    pub is_folded: bool,
    /// Whether it is also written to `tables/<name>.tex`.
    pub has_latex: bool,
}

#[derive(Default, Serialize)]
pub struct Cell {
    pub text: String,
    pub interval: Option<String>,
    pub is_number: bool,
    pub link: Option<Link>,
    /// In a heat map, the depth of the background colour, from 0 to 4.
    pub shade: Option<u8>,
    /// The cell's CSV fields: its value, and then the two ends of its interval if its column has intervals.
    #[serde(skip)]
    csv_fields: Vec<String>,
}

impl Table {
    pub fn new(
        name: &'static str,
        caption: impl ToString,
        header: &[&str],
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> Self {
        let header = header.iter().map(|heading| heading.to_string()).collect();
        Self {
            name,
            caption: caption.to_string(),
            header,
            rows: rows.into_iter().collect(),
            is_folded: false,
            has_latex: false,
        }
    }

    /// Column names are the headings in snake_case. A cell with an interval adds a `_low` and a `_high` column.
    pub fn write_csv(&self, out: impl Write) -> std::io::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        let names = |(heading, cell): (&String, &Cell)| {
            let heading = heading.to_lowercase();
            let words = heading.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
            let name = words.collect::<Vec<_>>().join("_");
            ["", "_low", "_high"].map(|end| format!("{name}{end}")).into_iter().take(cell.csv_fields.len())
        };
        csv.write_record(self.header.iter().zip(self.rows.first().into_iter().flatten()).flat_map(names))?;
        for row in &self.rows {
            csv.write_record(row.iter().flat_map(|cell| &cell.csv_fields))?;
        }
        csv.flush()
    }
}

impl Cell {
    pub fn text(text: impl ToString) -> Self {
        let text = text.to_string();
        Self { csv_fields: vec![crate::files::escape_formula(&text)], text, ..Self::default() }
    }

    /// An assistant's name, linked to its cases under `view`.
    pub fn assistant(model: &str, view: ConditionView) -> Self {
        Self::text(model).linked(Link::to(model, view))
    }

    /// An assistant's name, linked to the cases under `view` that have this `reading`.
    pub fn assistant_with(model: &str, view: ConditionView, reading: Reading) -> Self {
        Self::text(model).linked(Link::to(model, view).reading(reading))
    }

    pub fn condition(view: ConditionView) -> Self {
        Self { text: words::condition(view), ..Self::text(view) }
    }

    pub fn count(count: usize) -> Self {
        Self::numeric(Some(count as f64), |_| words::count(count))
    }

    pub fn number(value: Option<f64>, decimals: usize) -> Self {
        Self::numeric(value, |value| format!("{value:.decimals$}"))
    }

    pub fn share(value: Option<f64>) -> Self {
        Self::in_unit(Unit::Share, value)
    }

    pub fn in_unit(unit: Unit, value: Option<f64>) -> Self {
        Self::numeric(value, |value| unit.value(value))
    }

    /// A share or a difference, with its interval.
    pub fn with_interval(unit: Unit, value: Option<f64>, ci: Option<[f64; 2]>) -> Self {
        let mut cell = Self::in_unit(unit, value);
        cell.csv_fields.extend([0, 1].map(|end| csv_field(ci.map(|ci| ci[end]))));
        Self { interval: ci.map(|ci| unit.interval(ci)), ..cell }
    }

    /// A plain number, with its interval.
    pub fn number_with_interval(value: Option<f64>, ci: Option<[f64; 2]>, decimals: usize) -> Self {
        let interval = ci.map(|[low, high]| format!("{low:.decimals$} to {high:.decimals$}"));
        Self { text: Self::number(value, decimals).text, interval, ..Self::with_interval(Unit::Share, value, ci) }
    }

    pub fn mean(unit: Unit, mean: EpisodeMean) -> Self {
        Self::with_interval(unit, mean.estimate, mean.ci)
    }

    pub fn linked(self, link: Link) -> Self {
        Self { link: Some(link), ..self }
    }

    pub fn shaded(self, shade: Option<u8>) -> Self {
        Self { shade, ..self }
    }

    fn numeric(value: Option<f64>, show: impl Fn(f64) -> String) -> Self {
        Self {
            text: value.map_or("–".into(), show),
            csv_fields: vec![csv_field(value)],
            is_number: true,
            ..Self::default()
        }
    }
}

fn csv_field(value: Option<f64>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
