//! A panel for each market: its prices by day, the predictions with their intervals, and numbered news.

use super::Layout;
use super::canvas::{Canvas, Ink, Key, Stroke, Style, fit};
use crate::beliefs::time::date_of;

pub struct Timeline {
    pub title: String,
    /// In order of time, and not none.
    pub steps: Vec<Step>,
}

pub struct Step {
    pub t: f64,
    pub price: f64,
    pub predicted: f64,
    pub interval: [f64; 2],
    /// The number of the article behind this move, in the table below.
    pub news: Option<usize>,
}

/// Gives the height.
pub(super) fn draw(panels: &[Timeline], canvas: &mut Canvas) -> f64 {
    let keys = [(Ink::Text, "price"), (Ink::Blue, "nowcast, with its interval"), (Ink::Orange, "news")];
    let keys = keys.map(|(ink, name)| (Key::Marker { ink, is_filled: true }, name.to_owned()));
    let (top, plot) = (canvas.legend(0.0, &keys) + 10.0, if canvas.layout == Layout::Phone { 110.0 } else { 150.0 });
    for (at, panel) in panels.iter().enumerate() {
        panel.draw(canvas, top + (plot + 76.0) * at as f64, plot);
    }
    top + (plot + 76.0) * panels.len() as f64
}

impl Timeline {
    fn draw(&self, canvas: &mut Canvas, top: f64, plot: f64) {
        let (steps, width) = (&self.steps, canvas.width);
        let (first, last) = (steps[0].t, steps[steps.len() - 1].t);
        let prices = || steps.iter().flat_map(|step| [step.price, step.interval[0], step.interval[1]]);
        // In whole cents, which are even so that the middle line has whole cents too.
        let low = (prices().fold(1.0, f64::min) * 50.0).floor().min(49.0) / 50.0;
        let high = ((prices().fold(0.0, f64::max) * 50.0).ceil() / 50.0).max(low + 0.02);
        let x = |time: f64| 46.0 + (width - 58.0) * (time - first) / (last - first).max(1.0);
        let y = |price: f64| top + 40.0 + plot * (high - price) / (high - low);

        canvas.text((0.0, top + 8.0), Style::Heading, Ink::Text, &fit(&self.title, width / 1.08));
        for price in [low, (low + high) / 2.0, high] {
            canvas.line(&[(x(first), y(price)), (width - 12.0, y(price))], Ink::Grid, Stroke::Thin);
            canvas.text((x(first) - 10.0, y(price)), Style::End, Ink::Quiet, &format!("{price:.2}"));
        }
        canvas.text((x(first), y(low) + 13.0), Style::Start, Ink::Quiet, &date_of(first));
        canvas.text((width - 12.0, y(low) + 13.0), Style::End, Ink::Quiet, &date_of(last));
        let edge = |end: usize| steps.iter().map(move |step| (x(step.t), y(step.interval[end])));
        canvas.band(&edge(0).chain(edge(1).rev()).collect::<Vec<_>>(), Ink::Blue);
        canvas.line(&steps.iter().map(|step| (x(step.t), y(step.price))).collect::<Vec<_>>(), Ink::Text, Stroke::Thick);
        for step in steps {
            canvas.marker((x(step.t), y(step.predicted)), 1.4, Ink::Blue, true);
            if let Some(number) = step.news {
                canvas.line(&[(x(step.t), top + 36.0), (x(step.t), y(step.price))], Ink::Orange, Stroke::Dashed);
                canvas.marker((x(step.t), y(step.price)), 3.4, Ink::Orange, true);
                canvas.text((x(step.t), top + 28.0), Style::Middle, Ink::Orange, &number.to_string());
            }
        }
    }
}
