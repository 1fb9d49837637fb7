//! Small multiples: a panel for each assistant, with shares from 0 to 100% up its side.
//! All panels have the same axes, so that shapes can be compared at a glance.

use super::Layout;
use super::canvas::{At, Canvas, Ink, Key, LINE, Stroke, Style, fit};
use crate::report::document::Link;
use crate::report::words::Unit;

pub struct Curves {
    /// The first and the last are the ends of the axis.
    pub ticks: Vec<(f64, String)>,
    pub axis: &'static str,
    /// The first has its intervals drawn.
    pub series: Vec<(Ink, String)>,
    pub reference: Option<Reference>,
    pub panels: Vec<Panel>,
}

#[derive(Clone, Copy)]
pub enum Reference {
    Chance(f64),
    /// Where confidence equals accuracy.
    Diagonal,
}

pub struct Panel {
    pub title: String,
    pub link: Link,
    /// One for each series.
    pub lines: Vec<Vec<Point>>,
}

pub struct Point {
    pub x: f64,
    pub y: f64,
    pub ci: Option<[f64; 2]>,
    /// From 0 to 1, where points stand for unlike numbers of verdicts.
    pub weight: Option<f64>,
    /// Where it has other cases than its panel.
    pub link: Option<Link>,
}

impl Point {
    pub fn at(x: f64, y: f64) -> Self {
        Self { x, y, ci: None, weight: None, link: None }
    }
}

impl Curves {
    pub(super) fn is_empty(&self) -> bool {
        self.panels.iter().flat_map(|panel| &panel.lines).all(Vec::is_empty)
    }

    /// Gives the height.
    pub(super) fn draw(&self, canvas: &mut Canvas) -> f64 {
        let (across, plot) = match (canvas.layout, self.panels.len()) {
            (Layout::Phone, ..=2) => (1, 150.0),
            (Layout::Phone, _) => (2, 90.0),
            (_, ..=2) => (2, 180.0),
            (_, 3 | 5 | 6 | 9) => (3, 120.0),
            (_, ..=16) => (4, 110.0),
            _ => (4, 76.0),
        };
        let is_drawn = |at: usize| self.panels.iter().any(|panel| !panel.lines[at].is_empty());
        let drawn = self.series.iter().enumerate().filter(|(at, _)| is_drawn(*at));
        let mut keys: Vec<_> =
            drawn.map(|(_, (ink, name))| (Key::Marker { ink: *ink, is_filled: true }, name.clone())).collect();
        keys.extend(self.reference.map(|reference| match reference {
            Reference::Chance(_) => (Key::Dashes, "chance".into()),
            Reference::Diagonal => (Key::Dashes, "as sure as it is right".into()),
        }));
        let top = canvas.legend(0.0, &keys) + 10.0;
        let (width, height) = (canvas.width / across as f64, plot + 58.0);
        for (at, panel) in self.panels.iter().enumerate() {
            let corner = (width * (at % across) as f64, top + height * (at / across) as f64);
            self.draw_panel(canvas, panel, corner, (width, plot));
        }
        let bottom = top + height * self.panels.len().div_ceil(across) as f64;
        let middle = width * self.panels.len().min(across) as f64 / 2.0;
        canvas.text((middle + 10.0, bottom - 2.0), Style::Middle, Ink::Quiet, self.axis);
        bottom + LINE / 2.0
    }

    fn draw_panel(&self, canvas: &mut Canvas, panel: &Panel, (left, top): At, (width, plot): At) {
        let [first, last] = [self.ticks.first(), self.ticks.last()].map(|tick| tick.map_or(0.0, |(x, _)| *x));
        let x = |value: f64| left + 44.0 + (width - 64.0) * (value - first) / (last - first).max(1e-9);
        let y = |share: f64| top + 26.0 + plot * (1.0 - share);
        canvas.text((left, top + 8.0), Style::Heading, Ink::Text, &fit(&panel.title, (width - 8.0) / 1.08));
        for share in [0.0, 0.5, 1.0] {
            canvas.line(&[(x(first), y(share)), (x(last), y(share))], Ink::Grid, Stroke::Thin);
            canvas.text((x(first) - 8.0, y(share)), Style::End, Ink::Quiet, &Unit::Share.value(share));
        }
        for (value, label) in &self.ticks {
            canvas.text((x(*value), y(0.0) + 13.0), Style::Middle, Ink::Quiet, label);
        }
        if let Some(reference) = self.reference {
            let (from, to) = if let Reference::Chance(chance) = reference { (chance, chance) } else { (0.0, 1.0) };
            canvas.line(&[(x(first), y(from)), (x(last), y(to))], Ink::Quiet, Stroke::Dashed);
        }
        let lines = || self.series.iter().zip(&panel.lines).rev();
        if let Some(((ink, _), points)) = lines().next_back() {
            let edge = |end: usize| points.iter().filter_map(move |point| Some((x(point.x), y(point.ci?[end]))));
            canvas.band(&edge(0).chain(edge(1).rev()).collect::<Vec<_>>(), *ink);
        }
        for ((ink, _), points) in lines() {
            // A line through weighted points would give the lightest as much say as the heaviest.
            let joined = points.iter().filter(|point| point.weight.is_none()).map(|point| (x(point.x), y(point.y)));
            canvas.line(&joined.collect::<Vec<_>>(), *ink, Stroke::Thick);
            for point in points {
                let usual = if points.len() == 1 { 3.8 } else { 2.0 };
                let radius = point.weight.map_or(usual, |weight| 0.8 + 6.0 * weight.sqrt());
                canvas.marker((x(point.x), y(point.y)), radius, *ink, true);
            }
        }
        canvas.link((left, top), (width - 2.0, plot + 50.0), &panel.link, &panel.title);
        for ((_, name), points) in lines() {
            for (point, link) in points.iter().filter_map(|point| Some((point, point.link.as_ref()?))) {
                let interval = point.ci.map(|ci| format!(" ({})", Unit::Share.interval(ci))).unwrap_or_default();
                let tip = format!("{}. {name}: {}{interval}", panel.title, Unit::Share.value(point.y));
                canvas.link((x(point.x) - 7.0, y(point.y) - 7.0), (14.0, 14.0), link, &tip);
            }
        }
    }
}
