//! A forest plot: a dot and its interval for each assistant, in columns that share one scale.
//! On a phone the columns stack, and each name sits above its dot.

use super::canvas::{CHAR_WIDTH, Canvas, Colour, LINE_HEIGHT, Layout, LegendKey, Stroke, TextStyle, elide, wrap};
use crate::analysis::EpisodeMean;
use crate::report::link::Link;
use crate::report::words::Unit;

/// The width that is kept for the printed value, to the right of each column's plot.
const VALUE_WIDTH: f64 = 48.0;

pub struct Intervals {
    pub unit: Unit,
    /// The name of each row.
    pub rows: Vec<String>,
    pub columns: Vec<Column>,
    pub reference: Option<ReferenceLine>,
}

/// The value that the estimates are compared with, such as chance or zero.
#[derive(Clone, Copy)]
pub struct ReferenceLine {
    pub value: f64,
    pub name: &'static str,
}

pub struct Column {
    pub title: String,
    pub colour: Colour,
    /// A mark for each row, or `None` where the row has no estimate.
    pub marks: Vec<Option<Mark>>,
}

pub struct Mark {
    pub estimate: f64,
    pub ci: Option<[f64; 2]>,
    /// This is `None` if the page has no cases behind the mark.
    pub link: Option<Link>,
}

impl Mark {
    /// Returns `None` if `mean` has no estimate.
    pub fn of(mean: EpisodeMean, link: impl Into<Option<Link>>) -> Option<Self> {
        Some(Self { estimate: mean.estimate?, ci: mean.ci, link: link.into() })
    }
}

/// The position and size of one column.
struct Frame {
    left: f64,
    width: f64,
    top: f64,
    row_height: f64,
}

/// The two ends of the x axis, and the distance between its ticks.
struct Scale {
    low: f64,
    high: f64,
    step: f64,
}

impl Intervals {
    fn marks(&self) -> impl Iterator<Item = &Mark> {
        self.columns.iter().flat_map(|column| column.marks.iter().flatten())
    }

    /// Empties the plot unless `is_shown`.
    pub fn shown_if(self, is_shown: bool) -> Self {
        Self { columns: if is_shown { self.columns } else { Vec::new() }, ..self }
    }

    pub fn has_data(&self) -> bool {
        self.marks().next().is_some()
    }

    /// Draws the chart, and returns its height.
    pub(super) fn draw(&self, canvas: &mut Canvas) -> f64 {
        let columns: Vec<_> = self.columns.iter().filter(|column| column.marks.iter().any(Option::is_some)).collect();
        let is_phone = canvas.layout == Layout::Phone;
        let max_name_length = self.rows.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let names_width = if is_phone { 0.0 } else { (CHAR_WIDTH * max_name_length as f64 + 20.0).min(260.0) };
        let row_height = if is_phone {
            34.0
        } else if self.rows.len() > 16 {
            21.0
        } else {
            26.0
        };
        let mut top = 0.0;
        for side_by_side in columns.chunks(if is_phone { 1 } else { columns.len().max(1) }) {
            let step = (canvas.width - names_width) / side_by_side.len() as f64;
            let width = if side_by_side.len() > 1 { step - 16.0 } else { step };
            let titles: Vec<_> = side_by_side.iter().map(|column| wrap(&column.title, width)).collect();
            top += LINE_HEIGHT * titles.iter().map(Vec::len).max().unwrap_or(0) as f64 + 6.0;
            for (index, (column, title)) in side_by_side.iter().zip(titles).enumerate() {
                let left = names_width + step * index as f64;
                for (line, text) in title.iter().rev().enumerate() {
                    canvas.text((left, top - 14.0 - LINE_HEIGHT * line as f64), TextStyle::Heading, Colour::Text, text);
                }
                self.draw_column(canvas, column, &Frame { left, width, top, row_height });
            }
            for (index, name) in self.rows.iter().enumerate() {
                let y = if is_phone { 9.0 } else { row_height / 2.0 };
                let max_width = if is_phone { canvas.width } else { names_width - 12.0 };
                canvas.text(
                    (0.0, top + row_height * index as f64 + y),
                    TextStyle::Start,
                    Colour::Text,
                    &elide(name, max_width),
                );
            }
            top += row_height * self.rows.len() as f64 + 32.0;
        }
        let dot = |is_filled| LegendKey::Marker { colour: Colour::Grey, is_filled };
        let has_intervals = self.marks().any(|mark| mark.ci.is_some());
        let keys = match self.reference {
            Some(ReferenceLine { name, .. }) if has_intervals => vec![
                (LegendKey::Dashes, name.into()),
                (dot(true), format!("95% interval excludes {name}")),
                (dot(false), format!("interval includes {name}, or is missing")),
            ],
            Some(ReferenceLine { name, .. }) => {
                vec![(LegendKey::Dashes, name.into()), (dot(false), "too few scenarios for intervals".into())]
            }
            None if has_intervals => vec![(dot(true), "a line through a dot is its 95% interval".into())],
            None => return top - 8.0,
        };
        canvas.legend(top - 4.0, &keys)
    }

    fn scale(&self, width: f64) -> Scale {
        let max_ticks = (width / 42.0).clamp(2.0, 8.0);
        if self.unit == Unit::Share {
            let step = if max_ticks >= 5.0 {
                0.25
            } else if width > 105.0 {
                0.5
            } else {
                1.0
            };
            return Scale { low: 0.0, high: 1.0, step };
        }
        let ends = || self.marks().flat_map(|mark| mark.ci.unwrap_or([mark.estimate; 2]));
        let min = ends().fold(-0.02, f64::min);
        let max = ends().fold(0.02, f64::max);
        let rounded = |step: f64| Scale { low: (min / step).floor() * step, high: (max / step).ceil() * step, step };
        let fits = |Scale { low, high, step }: &Scale| (high - low) / step < max_ticks + 1.01;
        [0.02, 0.05, 0.1, 0.2, 0.25, 0.5].into_iter().map(rounded).find(fits).unwrap_or(rounded(1.0))
    }

    fn draw_column(&self, canvas: &mut Canvas, column: &Column, &Frame { left, width, top, row_height }: &Frame) {
        let is_phone = canvas.layout == Layout::Phone;
        let plot_width = width - VALUE_WIDTH - 10.0;
        let Scale { low, high, step } = self.scale(plot_width);
        let x = |value: f64| left + 10.0 + plot_width * (value - low) / (high - low);
        let middle = |index: usize| top + row_height * index as f64 + if is_phone { 24.0 } else { row_height / 2.0 };
        let bottom = top + row_height * self.rows.len() as f64;
        // On a phone a line down the whole column would cross the names.
        let vertical_line = |canvas: &mut Canvas, value: f64, colour, stroke| {
            let pieces = (0..self.rows.len()).map(|index| (middle(index) - 7.0, middle(index) + 8.0));
            for (from, to) in if is_phone { pieces.collect() } else { vec![(top, bottom)] } {
                canvas.line(&[(x(value), from), (x(value), to)], colour, stroke);
            }
        };
        for tick in (0..=((high - low) / step).round() as usize).map(|tick| low + step * tick as f64) {
            vertical_line(canvas, tick, Colour::Grid, Stroke::Thin);
            // Where labels would touch, every other one is left out.
            if x(step) - x(0.0) > 32.0 || (tick / step).round() % 2.0 == 0.0 {
                canvas.text((x(tick), bottom + 11.0), TextStyle::Middle, Colour::Grey, &self.unit.value(tick));
            }
        }
        if let Some(ReferenceLine { value, .. }) = self.reference {
            vertical_line(canvas, value, Colour::Grey, Stroke::Dashed);
        }
        for (index, (name, mark)) in self.rows.iter().zip(&column.marks).enumerate() {
            let y = middle(index);
            canvas.line(&[(x(low), y), (x(high), y)], Colour::Grid, Stroke::Thin);
            let Some(Mark { estimate, ci, link }) = mark else {
                canvas.text((left + width - 4.0, y), TextStyle::End, Colour::Grey, "–");
                continue;
            };
            let excludes_reference = self
                .reference
                .is_none_or(|ReferenceLine { value, .. }| ci.is_some_and(|[low, high]| low > value || high < value));
            if let Some([low, high]) = *ci {
                canvas.line(&[(x(low), y), (x(high), y)], column.colour, Stroke::Thick);
            }
            canvas.marker((x(*estimate), y), 3.8, column.colour, excludes_reference);
            let value = self.unit.value(*estimate);
            canvas.text(
                (left + width - 4.0, y),
                TextStyle::End,
                if excludes_reference { Colour::Text } else { Colour::Grey },
                &value,
            );
            let interval = ci.map(|ci| format!(" ({})", self.unit.interval(ci))).unwrap_or_default();
            let tooltip = format!("{name}. {}: {value}{interval}", column.title);
            if let Some(link) = link {
                canvas.link((left, top + row_height * index as f64), width, row_height, link, &tooltip);
            }
        }
    }
}
