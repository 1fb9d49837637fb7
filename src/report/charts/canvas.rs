//! The few SVG shapes that charts are made of, with all text escaped.
//! Colours are attributes, which any viewer knows; the page's style sheet overrides them by class.

use super::Layout;
use crate::report::document::Link;

pub type At = (f64, f64);

const FONT_SIZE: f64 = 12.5;
/// A generous mean for a sans-serif face: text cannot be measured here.
pub const LETTER: f64 = 6.6;
pub const LINE: f64 = 16.0;

/// The hues are Okabe and Ito's, which stay apart under colour blindness. Each has its own marker too.
#[derive(Clone, Copy, PartialEq)]
pub enum Ink {
    Text,
    Quiet,
    Grid,
    Blue,
    Orange,
    Green,
}

impl Ink {
    fn attributes(self) -> String {
        let (class, colour) = match self {
            Self::Text => ("ink", "#1f2328"),
            Self::Quiet => ("quiet", "#626a73"),
            Self::Grid => ("grid", "#e4e4e0"),
            Self::Blue => ("blue", "#0072b2"),
            Self::Orange => ("orange", "#d55e00"),
            Self::Green => ("green", "#009e73"),
        };
        format!(r#"class="{class}" color="{colour}""#)
    }
}

#[derive(Clone, Copy)]
pub enum Style {
    Start,
    Middle,
    End,
    Heading,
}

#[derive(Clone, Copy)]
pub enum Stroke {
    Thin,
    Dashed,
    Thick,
}

/// An item of a legend.
#[derive(Clone, Copy)]
pub enum Key {
    Marker { ink: Ink, is_filled: bool },
    Dashes,
}

pub struct Canvas {
    pub layout: Layout,
    pub width: f64,
    body: String,
}

impl Canvas {
    pub fn new(layout: Layout) -> Self {
        Self { layout, width: if layout == Layout::Phone { 350.0 } else { 880.0 }, body: String::new() }
    }

    pub fn text(&mut self, (x, y): At, style: Style, ink: Ink, text: &str) {
        let style = match style {
            Style::Start => "",
            Style::Middle => r#" text-anchor="middle""#,
            Style::End => r#" text-anchor="end""#,
            Style::Heading => r#" font-weight="600""#,
        };
        let (ink, text, y) = (ink.attributes(), escape(text), y + 0.35 * FONT_SIZE);
        self.body += &format!(r#"<text x="{x:.1}" y="{y:.1}" {ink} fill="currentColor"{style}>{text}</text>"#);
    }

    pub fn line(&mut self, points: &[At], ink: Ink, stroke: Stroke) {
        let stroke = match stroke {
            Stroke::Thin => "",
            Stroke::Dashed => r#" stroke-dasharray="3 3""#,
            Stroke::Thick => r#" stroke-width="2" stroke-linecap="round" stroke-linejoin="round""#,
        };
        let (points, ink) = (path(points), ink.attributes());
        self.body += &format!(r#"<polyline points="{points}" {ink} fill="none" stroke="currentColor"{stroke}/>"#);
    }

    pub fn band(&mut self, outline: &[At], ink: Ink) {
        let (points, ink) = (path(outline), ink.attributes());
        self.body += &format!(r#"<polygon points="{points}" {ink} fill="currentColor" fill-opacity=".14"/>"#);
    }

    pub fn marker(&mut self, (x, y): At, radius: f64, ink: Ink, is_filled: bool) {
        let polygon = |corners: &[At]| {
            let corners: Vec<_> = corners.iter().map(|(dx, dy)| (x + dx * radius, y + dy * radius)).collect();
            format!(r#"polygon points="{}""#, path(&corners))
        };
        let shape = match ink {
            Ink::Orange => polygon(&[(-0.9, -0.9), (0.9, -0.9), (0.9, 0.9), (-0.9, 0.9)]),
            Ink::Green => polygon(&[(0.0, -1.1), (1.1, 0.8), (-1.1, 0.8)]),
            _ => format!(r#"circle cx="{x:.1}" cy="{y:.1}" r="{radius:.1}""#),
        };
        let (ink, fill) = (ink.attributes(), if is_filled { "currentColor" } else { "white" });
        self.body += &format!(r#"<{shape} {ink} fill="{fill}" stroke="currentColor" stroke-width="1.5"/>"#);
    }

    /// Makes a rectangle of the drawing a link, with a tip.
    pub fn link(&mut self, (x, y): At, (width, height): At, link: &Link, tip: &str) {
        if self.layout != Layout::File {
            let area = format!(r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" rx="4"/>"#);
            self.body += &format!(r#"<a href="{}"><title>{}</title>{area}</a>"#, escape(link.address()), escape(tip));
        }
    }

    /// Gives the height below it.
    pub fn legend(&mut self, top: f64, keys: &[(Key, String)]) -> f64 {
        let (mut x, mut y) = (0.0, top + 9.0);
        for (key, label) in keys {
            let width = 42.0 + 0.88 * LETTER * label.chars().count() as f64;
            if x > 0.0 && x + width > self.width {
                (x, y) = (0.0, y + 19.0);
            }
            match *key {
                Key::Marker { ink, is_filled } => self.marker((x + 7.0, y), 3.6, ink, is_filled),
                Key::Dashes => self.line(&[(x, y), (x + 15.0, y)], Ink::Quiet, Stroke::Dashed),
            }
            self.text((x + 20.0, y), Style::Start, Ink::Quiet, label);
            x += width;
        }
        y + 11.0
    }

    pub fn finish(self, title: &str, height: f64) -> String {
        let (Self { layout, width, body }, title, height) = (self, escape(title), height.ceil());
        let font = format!(r#"font-family="Helvetica, Arial, sans-serif" font-size="{FONT_SIZE}""#);
        if layout != Layout::File {
            let class = if layout == Layout::Phone { "narrow" } else { "wide" };
            return format!(
                r#"<svg class="{class}" viewBox="0 0 {width} {height}" role="group" aria-label="{title}" {font}>{body}</svg>"#
            );
        }
        let (width, height) = (width + 40.0, height + 68.0);
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" {font}>
<title>{title}</title><rect width="{width}" height="{height}" fill="white"/>
<text x="20" y="32" font-size="15" font-weight="600">{title}</text>
<g transform="translate(20 52)">{body}</g>
</svg>
"#
        )
    }
}

/// Cuts the middle out of a name that is too long: both of its ends tell assistants apart.
pub fn fit(text: &str, width: f64) -> String {
    let (letters, room): (Vec<_>, _) = (text.chars().collect(), (width / LETTER).max(3.0) as usize);
    if letters.len() <= room {
        return text.into();
    }
    let tail = 2 * room / 3;
    letters[..room - tail - 1].iter().chain(&['…']).chain(&letters[letters.len() - tail..]).collect()
}

pub fn wrap(text: &str, width: f64) -> Vec<String> {
    textwrap::wrap(text, (width / (1.05 * LETTER)) as usize).into_iter().map(String::from).collect()
}

fn path(points: &[At]) -> String {
    points.iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect::<Vec<_>>().join(" ")
}

/// XML has no way to write most control characters.
fn escape(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
