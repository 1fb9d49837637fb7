//! Small multiples: a panel for each assistant, with shares from 0 to 100% on the y axis.
//! All panels have the same axes, so that shapes can be compared at a glance.

use super::canvas::{Canvas, Colour, LINE_HEIGHT, Layout, LegendKey, Position, Stroke, TextStyle, elide};
use crate::report::link::Link;
use crate::report::words::Unit;

pub struct Curves {
    /// The ticks of the x axis. The first and the last are its ends.
    pub ticks: Vec<Tick>,
    pub x_label: &'static str,
    /// Intervals are drawn for the first series only.
    pub series: Vec<Series>,
    pub reference: Option<Reference>,
    pub panels: Vec<Panel>,
}

pub struct Tick {
    pub x: f64,
    pub label: String,
}

pub struct Series {
    pub colour: Colour,
    pub name: String,
}

impl Series {
    pub fn new(colour: Colour, name: impl ToString) -> Self {
        Self { colour, name: name.to_string() }
    }
}

/// A dashed line in every panel.
#[derive(Clone, Copy)]
pub enum Reference {
    Chance(f64),
    /// The line on which confidence equals accuracy.
    Diagonal,
}

pub struct Panel {
    pub title: String,
    pub link: Link,
    /// A line for each series.
    pub lines: Vec<Vec<Point>>,
}

pub struct Point {
    pub x: f64,
    pub y: f64,
    pub ci: Option<[f64; 2]>,
    /// The point's share of the verdicts, from 0 to 1, if points stand for different numbers of them.
    pub weight: Option<f64>,
    /// A link, if the point's cases differ from its panel's.
    pub link: Option<Link>,
}

impl Point {
    pub fn at(x: f64, y: f64) -> Self {
        Self { x, y, ci: None, weight: None, link: None }
    }
}

impl Curves {
    pub(super) fn has_data(&self) -> bool {
        self.panels.iter().flat_map(|panel| &panel.lines).any(|line| !line.is_empty())
    }

    /// Draws the chart, and returns its height.
    pub(super) fn draw(&self, canvas: &mut Canvas) -> f64 {
        let (columns, plot_height) = match (canvas.layout, self.panels.len()) {
            (Layout::Phone, ..=2) => (1, 150.0),
            (Layout::Phone, _) => (2, 90.0),
            (_, ..=2) => (2, 180.0),
            (_, 3 | 5 | 6 | 9) => (3, 120.0),
            (_, ..=16) => (4, 110.0),
            _ => (4, 76.0),
        };
        let mut keys = Vec::new();
        for (index, Series { colour, name }) in self.series.iter().enumerate() {
            if self.panels.iter().any(|panel| !panel.lines[index].is_empty()) {
                keys.push((LegendKey::Marker { colour: *colour, is_filled: true }, name.clone()));
            }
        }
        match self.reference {
            Some(Reference::Chance(_)) => keys.push((LegendKey::Dashes, "chance".into())),
            Some(Reference::Diagonal) => keys.push((LegendKey::Dashes, "perfect calibration".into())),
            None => {}
        }
        let top = canvas.legend(0.0, &keys) + 10.0;
        let width = canvas.width / columns as f64;
        let height = plot_height + 58.0;
        for (index, panel) in self.panels.iter().enumerate() {
            let corner = (width * (index % columns) as f64, top + height * (index / columns) as f64);
            self.draw_panel(canvas, panel, corner, width, plot_height);
        }
        let bottom = top + height * self.panels.len().div_ceil(columns) as f64;
        let middle = width * self.panels.len().min(columns) as f64 / 2.0;
        canvas.text((middle + 10.0, bottom - 2.0), TextStyle::Middle, Colour::Grey, self.x_label);
        bottom + LINE_HEIGHT / 2.0
    }

    fn draw_panel(&self, canvas: &mut Canvas, panel: &Panel, (left, top): Position, width: f64, plot_height: f64) {
        let first = self.ticks.first().map_or(0.0, |tick| tick.x);
        let last = self.ticks.last().map_or(0.0, |tick| tick.x);
        let x = |value: f64| left + 44.0 + (width - 64.0) * (value - first) / (last - first).max(1e-9);
        let y = |share: f64| top + 26.0 + plot_height * (1.0 - share);
        canvas.text((left, top + 8.0), TextStyle::Heading, Colour::Text, &elide(&panel.title, (width - 8.0) / 1.08));
        for share in [0.0, 0.5, 1.0] {
            canvas.line(&[(x(first), y(share)), (x(last), y(share))], Colour::Grid, Stroke::Thin);
            canvas.text((x(first) - 8.0, y(share)), TextStyle::End, Colour::Grey, &Unit::Share.value(share));
        }
        for tick in &self.ticks {
            canvas.text((x(tick.x), y(0.0) + 13.0), TextStyle::Middle, Colour::Grey, &tick.label);
        }
        if let Some(reference) = self.reference {
            let ends = match reference {
                Reference::Chance(chance) => [(x(first), y(chance)), (x(last), y(chance))],
                Reference::Diagonal => [(x(first), y(0.0)), (x(last), y(1.0))],
            };
            canvas.line(&ends, Colour::Grey, Stroke::Dashed);
        }
        // The first series is drawn last, so that it is on top.
        let lines = || self.series.iter().zip(&panel.lines).rev();
        if let Some((Series { colour, .. }, points)) = lines().next_back() {
            let edge = |end: usize| points.iter().filter_map(move |point| Some((x(point.x), y(point.ci?[end]))));
            canvas.band(&edge(0).chain(edge(1).rev()).collect::<Vec<_>>(), *colour);
        }
        for (Series { colour, .. }, points) in lines() {
            // Weighted points are not joined, because a line would make the lightest look as important as the heaviest.
            let joined = points.iter().filter(|point| point.weight.is_none()).map(|point| (x(point.x), y(point.y)));
            canvas.line(&joined.collect::<Vec<_>>(), *colour, Stroke::Thick);
            for point in points {
                let default_radius = if points.len() == 1 { 3.8 } else { 2.0 };
                let radius = point.weight.map_or(default_radius, |weight| 0.8 + 6.0 * weight.sqrt());
                canvas.marker((x(point.x), y(point.y)), radius, *colour, true);
            }
        }
        canvas.link((left, top), width - 2.0, plot_height + 50.0, &panel.link, &panel.title);
        for (Series { name, .. }, points) in lines() {
            for (point, link) in points.iter().filter_map(|point| Some((point, point.link.as_ref()?))) {
                let interval = point.ci.map(|ci| format!(" ({})", Unit::Share.interval(ci))).unwrap_or_default();
                let tooltip = format!("{}. {name}: {}{interval}", panel.title, Unit::Share.value(point.y));
                canvas.link((x(point.x) - 7.0, y(point.y) - 7.0), 14.0, 14.0, link, &tooltip);
            }
        }
    }
}
