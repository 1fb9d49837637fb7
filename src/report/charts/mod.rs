//! Charts as SVG, in three forms: estimates with intervals, small multiples of curves, and prices over time.
//! One drawing serves the page, where its marks are links, and a file that stands alone.

mod canvas;
mod curves;
mod intervals;
pub mod timelines;

use self::canvas::Canvas;
pub use self::canvas::Ink;
pub use self::curves::{Curves, Panel, Point, Reference};
pub use self::intervals::{Column, Intervals, Mark};
pub use self::timelines::{Step, Timeline};
use super::document::Block;

pub struct Chart {
    /// Of its file.
    pub name: &'static str,
    pub title: String,
    plot: Plot,
}

enum Plot {
    Intervals(Intervals),
    Curves(Curves),
    Timelines(Vec<Timeline>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Page,
    Phone,
    /// With its title and a white ground, and no links.
    File,
}

impl Intervals {
    pub fn chart(self, name: &'static str, title: impl ToString) -> Block {
        Block::Chart(Chart { name, title: title.to_string(), plot: Plot::Intervals(self) })
    }
}

impl Curves {
    pub fn chart(self, name: &'static str, title: impl ToString) -> Block {
        Block::Chart(Chart { name, title: title.to_string(), plot: Plot::Curves(self) })
    }
}

pub fn timelines(name: &'static str, title: impl ToString, panels: Vec<Timeline>) -> Block {
    Block::Chart(Chart { name, title: title.to_string(), plot: Plot::Timelines(panels) })
}

impl Chart {
    pub fn is_empty(&self) -> bool {
        match &self.plot {
            Plot::Intervals(plot) => plot.is_empty(),
            Plot::Curves(plot) => plot.is_empty(),
            Plot::Timelines(panels) => panels.is_empty(),
        }
    }

    pub fn svg(&self, layout: Layout) -> String {
        let mut canvas = Canvas::new(layout);
        let height = match &self.plot {
            Plot::Intervals(plot) => plot.draw(&mut canvas),
            Plot::Curves(plot) => plot.draw(&mut canvas),
            Plot::Timelines(panels) => timelines::draw(panels, &mut canvas),
        };
        canvas.finish(&self.title, height)
    }
}
