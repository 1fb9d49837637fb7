//! A dot and its interval for each assistant, in columns that share one scale.
//! On a phone the columns stack, and each name sits above its dot.

use super::Layout;
use super::canvas::{Canvas, Ink, Key, LETTER, LINE, Stroke, Style, fit, wrap};
use crate::report::document::Link;
use crate::report::words::Unit;

/// Room for the value beside each track.
const VALUE: f64 = 48.0;

pub struct Intervals {
    pub unit: Unit,
    pub rows: Vec<String>,
    pub columns: Vec<Column>,
    /// What an estimate is held against, and its name: chance, or no change.
    pub reference: Option<(f64, &'static str)>,
}

pub struct Column {
    pub title: String,
    pub ink: Ink,
    /// One for each row.
    pub marks: Vec<Option<Mark>>,
}

pub struct Mark {
    pub estimate: f64,
    pub ci: Option<[f64; 2]>,
    pub link: Link,
}

/// Where a column is drawn.
struct Frame {
    left: f64,
    width: f64,
    top: f64,
    row: f64,
}

impl Intervals {
    fn marks(&self) -> impl Iterator<Item = &Mark> {
        self.columns.iter().flat_map(|column| column.marks.iter().flatten())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.marks().next().is_none()
    }

    /// Gives the height.
    pub(super) fn draw(&self, canvas: &mut Canvas) -> f64 {
        let columns: Vec<_> = self.columns.iter().filter(|column| column.marks.iter().any(Option::is_some)).collect();
        let is_phone = canvas.layout == Layout::Phone;
        let longest = self.rows.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let names = if is_phone { 0.0 } else { (LETTER * longest as f64 + 20.0).min(260.0) };
        let row = if is_phone {
            34.0
        } else if self.rows.len() > 16 {
            21.0
        } else {
            26.0
        };
        let mut top = 0.0;
        for band in columns.chunks(if is_phone { 1 } else { columns.len().max(1) }) {
            let step = (canvas.width - names) / band.len() as f64;
            let width = if band.len() > 1 { step - 16.0 } else { step };
            let titles: Vec<_> = band.iter().map(|column| wrap(&column.title, width)).collect();
            top += LINE * titles.iter().map(Vec::len).max().unwrap_or(0) as f64 + 6.0;
            for (at, (column, title)) in band.iter().zip(titles).enumerate() {
                let left = names + step * at as f64;
                for (line, text) in title.iter().rev().enumerate() {
                    canvas.text((left, top - 14.0 - LINE * line as f64), Style::Heading, Ink::Text, text);
                }
                self.draw_column(canvas, column, &Frame { left, width, top, row });
            }
            for (at, name) in self.rows.iter().enumerate() {
                let (y, room) = if is_phone { (9.0, canvas.width) } else { (row / 2.0, names - 12.0) };
                canvas.text((0.0, top + row * at as f64 + y), Style::Start, Ink::Text, &fit(name, room));
            }
            top += row * self.rows.len() as f64 + 32.0;
        }
        let dot = |is_filled| Key::Marker { ink: Ink::Quiet, is_filled };
        let has_intervals = self.marks().any(|mark| mark.ci.is_some());
        let keys = match self.reference {
            Some((_, name)) if has_intervals => vec![
                (Key::Dashes, name.into()),
                (dot(true), format!("95% interval leaves out {name}")),
                (dot(false), "it does not, or there is none".into()),
            ],
            Some((_, name)) => vec![(Key::Dashes, name.into()), (dot(false), "too few scenarios for intervals".into())],
            None if has_intervals => vec![(dot(true), "a line through a dot is its 95% interval".into())],
            None => return top - 8.0,
        };
        canvas.legend(top - 4.0, &keys)
    }

    /// The two ends of the scale, and the distance between its ticks.
    fn scale(&self, width: f64) -> (f64, f64, f64) {
        let most_ticks = (width / 42.0).clamp(2.0, 8.0);
        if self.unit == Unit::Share {
            return (
                0.0,
                1.0,
                if most_ticks >= 5.0 {
                    0.25
                } else if width > 105.0 {
                    0.5
                } else {
                    1.0
                },
            );
        }
        let ends = self.marks().flat_map(|mark| mark.ci.unwrap_or([mark.estimate; 2]));
        let (low, high) = ends.fold((-0.02_f64, 0.02_f64), |(low, high), end| (low.min(end), high.max(end)));
        let rounded = |step: f64| ((low / step).floor() * step, (high / step).ceil() * step, step);
        let scales = [0.02, 0.05, 0.1, 0.2, 0.25, 0.5].map(rounded);
        scales.into_iter().find(|(low, high, step)| (high - low) / step < most_ticks + 1.01).unwrap_or(rounded(1.0))
    }

    fn draw_column(&self, canvas: &mut Canvas, column: &Column, &Frame { left, width, top, row }: &Frame) {
        let (is_phone, track) = (canvas.layout == Layout::Phone, width - VALUE - 10.0);
        let (low, high, step) = self.scale(track);
        let x = |value: f64| left + 10.0 + track * (value - low) / (high - low);
        let middle = |at: usize| top + row * at as f64 + if is_phone { 24.0 } else { row / 2.0 };
        let bottom = top + row * self.rows.len() as f64;
        // On a phone a line down the whole column would cross the names.
        let rule = |canvas: &mut Canvas, value: f64, ink, stroke| {
            let pieces = (0..self.rows.len()).map(|at| (middle(at) - 7.0, middle(at) + 8.0));
            for (from, to) in if is_phone { pieces.collect() } else { vec![(top, bottom)] } {
                canvas.line(&[(x(value), from), (x(value), to)], ink, stroke);
            }
        };
        for tick in (0..=((high - low) / step).round() as usize).map(|tick| low + step * tick as f64) {
            rule(canvas, tick, Ink::Grid, Stroke::Thin);
            // Where labels would touch, every other one goes.
            if x(step) - x(0.0) > 32.0 || (tick / step).round() % 2.0 == 0.0 {
                canvas.text((x(tick), bottom + 11.0), Style::Middle, Ink::Quiet, &self.unit.value(tick));
            }
        }
        if let Some((value, _)) = self.reference {
            rule(canvas, value, Ink::Quiet, Stroke::Dashed);
        }
        for (at, (name, mark)) in self.rows.iter().zip(&column.marks).enumerate() {
            let y = middle(at);
            canvas.line(&[(x(low), y), (x(high), y)], Ink::Grid, Stroke::Thin);
            let Some(Mark { estimate, ci, link }) = mark else {
                canvas.text((left + width - 4.0, y), Style::End, Ink::Quiet, "–");
                continue;
            };
            let is_clear =
                self.reference.is_none_or(|(value, _)| ci.is_some_and(|[low, high]| low > value || high < value));
            if let Some([low, high]) = *ci {
                canvas.line(&[(x(low), y), (x(high), y)], column.ink, Stroke::Thick);
            }
            canvas.marker((x(*estimate), y), 3.8, column.ink, is_clear);
            let value = self.unit.value(*estimate);
            canvas.text((left + width - 4.0, y), Style::End, if is_clear { Ink::Text } else { Ink::Quiet }, &value);
            let interval = ci.map(|ci| format!(" ({})", self.unit.interval(ci))).unwrap_or_default();
            let tip = format!("{name}. {}: {value}{interval}", column.title);
            canvas.link((left, top + row * at as f64), (width, row), link, &tip);
        }
    }
}
