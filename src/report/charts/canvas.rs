//! The few SVG shapes that charts are made of, with all text escaped.
//! Colours are set as attributes, which every SVG viewer supports. The page's CSS overrides them by class.

use crate::report::link::Link;

/// An `(x, y)` position in pixels, with y running down.
pub type Position = (f64, f64);

const FONT_SIZE: f64 = 12.5;
/// A generous estimate of a sans-serif character's mean width. Text cannot be measured here.
pub const CHAR_WIDTH: f64 = 6.6;
pub const LINE_HEIGHT: f64 = 16.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Page,
    Phone,
    /// A standalone file, which has a title and a white background, and no links.
    File,
}

/// The hues are from the Okabe-Ito palette, which is safe for colour blindness. Each also has its own marker shape.
#[derive(Clone, Copy, PartialEq)]
pub enum Colour {
    Text,
    Grey,
    Grid,
    Blue,
    Orange,
    Green,
}

impl Colour {
    fn attributes(self) -> String {
        let (class, hex) = match self {
            Self::Text => ("ink", "#1f2328"),
            Self::Grey => ("quiet", "#626a73"),
            Self::Grid => ("grid", "#e4e4e0"),
            Self::Blue => ("blue", "#0072b2"),
            Self::Orange => ("orange", "#d55e00"),
            Self::Green => ("green", "#009e73"),
        };
        format!(r#"class="{class}" color="{hex}""#)
    }
}

#[derive(Clone, Copy)]
pub enum TextStyle {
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
pub enum LegendKey {
    Marker { colour: Colour, is_filled: bool },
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

    pub fn text(&mut self, (x, y): Position, style: TextStyle, colour: Colour, text: &str) {
        let style = match style {
            TextStyle::Start => "",
            TextStyle::Middle => r#" text-anchor="middle""#,
            TextStyle::End => r#" text-anchor="end""#,
            TextStyle::Heading => r#" font-weight="600""#,
        };
        let colour = colour.attributes();
        let text = escape(text);
        // SVG places text by its baseline, and `y` is the middle of the line.
        let y = y + 0.35 * FONT_SIZE;
        self.body += &format!(r#"<text x="{x:.1}" y="{y:.1}" {colour} fill="currentColor"{style}>{text}</text>"#);
    }

    pub fn line(&mut self, points: &[Position], colour: Colour, stroke: Stroke) {
        let stroke = match stroke {
            Stroke::Thin => "",
            Stroke::Dashed => r#" stroke-dasharray="3 3""#,
            Stroke::Thick => r#" stroke-width="2" stroke-linecap="round" stroke-linejoin="round""#,
        };
        let points = path(points);
        let colour = colour.attributes();
        self.body += &format!(r#"<polyline points="{points}" {colour} fill="none" stroke="currentColor"{stroke}/>"#);
    }

    pub fn band(&mut self, outline: &[Position], colour: Colour) {
        let points = path(outline);
        let colour = colour.attributes();
        self.body += &format!(r#"<polygon points="{points}" {colour} fill="currentColor" fill-opacity=".14"/>"#);
    }

    pub fn bar(&mut self, (x, y): Position, width: f64, height: f64, colour: Colour) {
        let points = path(&[(x, y), (x + width, y), (x + width, y + height), (x, y + height)]);
        self.body += &format!(r#"<polygon points="{points}" {} fill="currentColor"/>"#, colour.attributes());
    }

    pub fn marker(&mut self, (x, y): Position, radius: f64, colour: Colour, is_filled: bool) {
        let polygon = |corners: &[Position]| {
            let corners: Vec<_> = corners.iter().map(|(dx, dy)| (x + dx * radius, y + dy * radius)).collect();
            format!(r#"polygon points="{}""#, path(&corners))
        };
        let shape = match colour {
            Colour::Orange => polygon(&[(-0.9, -0.9), (0.9, -0.9), (0.9, 0.9), (-0.9, 0.9)]),
            Colour::Green => polygon(&[(0.0, -1.1), (1.1, 0.8), (-1.1, 0.8)]),
            _ => format!(r#"circle cx="{x:.1}" cy="{y:.1}" r="{radius:.1}""#),
        };
        let colour = colour.attributes();
        let fill = if is_filled { "currentColor" } else { "white" };
        self.body += &format!(r#"<{shape} {colour} fill="{fill}" stroke="currentColor" stroke-width="1.5"/>"#);
    }

    /// Makes a rectangle of the drawing a link, with a tooltip. A standalone file has no links.
    pub fn link(&mut self, (x, y): Position, width: f64, height: f64, link: &Link, tooltip: &str) {
        if self.layout != Layout::File {
            let area = format!(r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" rx="4"/>"#);
            self.body += &format!(r#"<a href="{}"><title>{}</title>{area}</a>"#, escape(link.href()), escape(tooltip));
        }
    }

    /// Draws a legend, and returns the y of its lower edge.
    pub fn legend(&mut self, top: f64, keys: &[(LegendKey, String)]) -> f64 {
        let mut x = 0.0;
        let mut y = top + 9.0;
        for (key, label) in keys {
            let width = 42.0 + 0.88 * CHAR_WIDTH * label.chars().count() as f64;
            if x > 0.0 && x + width > self.width {
                x = 0.0;
                y += 19.0;
            }
            match *key {
                LegendKey::Marker { colour, is_filled } => self.marker((x + 7.0, y), 3.6, colour, is_filled),
                LegendKey::Dashes => self.line(&[(x, y), (x + 15.0, y)], Colour::Grey, Stroke::Dashed),
            }
            self.text((x + 20.0, y), TextStyle::Start, Colour::Grey, label);
            x += width;
        }
        y + 11.0
    }

    pub fn finish(self, title: &str, height: f64) -> String {
        let Self { layout, width, body } = self;
        let title = escape(title);
        let height = height.ceil();
        let font = format!(r#"font-family="Helvetica, Arial, sans-serif" font-size="{FONT_SIZE}""#);
        if layout != Layout::File {
            let class = if layout == Layout::Phone { "narrow" } else { "wide" };
            return format!(
                r#"<svg class="{class}" viewBox="0 0 {width} {height}" role="group" aria-label="{title}" {font}>{body}</svg>"#
            );
        }
        let width = width + 40.0;
        let height = height + 68.0;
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

/// Cuts the middle out of a name that is wider than `width`. Both ends stay, because they tell assistants apart.
pub fn elide(text: &str, width: f64) -> String {
    let letters: Vec<_> = text.chars().collect();
    let max_letters = (width / CHAR_WIDTH).max(3.0) as usize;
    if letters.len() <= max_letters {
        return text.into();
    }
    let tail = 2 * max_letters / 3;
    letters[..max_letters - tail - 1].iter().chain(&['…']).chain(&letters[letters.len() - tail..]).collect()
}

pub fn wrap(text: &str, width: f64) -> Vec<String> {
    textwrap::wrap(text, (width / (1.05 * CHAR_WIDTH)) as usize).into_iter().map(String::from).collect()
}

fn path(points: &[Position]) -> String {
    points.iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect::<Vec<_>>().join(" ")
}

/// Escapes text for XML. Control characters become spaces, because XML cannot represent most of them.
fn escape(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
