//! Draws charts as SVG, in four forms: estimates with intervals, stacked bars, small multiples of curves, and prices over time.
//! The same code draws a chart for the page, where its marks are links, for a phone, and for a standalone file.

mod bars;
mod canvas;
mod curves;
mod intervals;
pub mod timelines;

pub use self::bars::Bar;
pub use self::canvas::Colour;
use self::canvas::{Canvas, Layout};
pub use self::curves::{Curves, Panel, Point, Reference, Series, Tick};
pub use self::intervals::{Column, Intervals, Mark, ReferenceLine};
pub use self::timelines::{Step, Timeline};
use super::document::{Block, Chart, ChartSvg};

impl Intervals {
    pub fn chart(self, name: &'static str, title: impl ToString) -> Block {
        chart(name, title.to_string(), self.has_data(), |canvas| self.draw(canvas))
    }
}

impl Curves {
    pub fn chart(self, name: &'static str, title: impl ToString) -> Block {
        chart(name, title.to_string(), self.has_data(), |canvas| self.draw(canvas))
    }
}

pub fn stacked_bars(name: &'static str, title: impl ToString, bars: &[Bar]) -> Block {
    chart(name, title.to_string(), !bars.is_empty(), |canvas| bars::draw(bars, canvas))
}

pub fn timelines(name: &'static str, title: impl ToString, panels: Vec<Timeline>) -> Block {
    chart(name, title.to_string(), !panels.is_empty(), |canvas| timelines::draw(&panels, canvas))
}

/// Draws a chart in every layout, if it has data. `draw` returns the height of what it drew.
fn chart(name: &'static str, title: String, has_data: bool, draw: impl Fn(&mut Canvas) -> f64) -> Block {
    let svg = |layout| {
        let mut canvas = Canvas::new(layout);
        let height = draw(&mut canvas);
        canvas.finish(&title, height)
    };
    let svg =
        has_data.then(|| ChartSvg { for_page: svg(Layout::Page) + &svg(Layout::Phone), for_file: svg(Layout::File) });
    Block::Chart(Chart { name, title, svg })
}
