//! A panel for each market: its prices by day, the predictions with their intervals, and numbered news.

use super::canvas::{Canvas, Colour, Layout, LegendKey, Stroke, TextStyle, elide};
use crate::beliefs::time::date_of;

pub struct Timeline {
    pub title: String,
    /// The steps in order of time. There must be at least one.
    pub steps: Vec<Step>,
}

pub struct Step {
    /// The time, in seconds since the Unix epoch.
    pub t: f64,
    pub price: f64,
    pub predicted: f64,
    pub interval: [f64; 2],
    /// The number of the article behind this move, in the table under the chart.
    pub news: Option<usize>,
}

/// Draws the chart, and returns its height.
pub(super) fn draw(panels: &[Timeline], canvas: &mut Canvas) -> f64 {
    let keys = [(Colour::Text, "price"), (Colour::Blue, "nowcast, with its interval"), (Colour::Orange, "news")];
    let keys = keys.map(|(colour, name)| (LegendKey::Marker { colour, is_filled: true }, name.to_owned()));
    let top = canvas.legend(0.0, &keys) + 10.0;
    let plot_height = if canvas.layout == Layout::Phone { 110.0 } else { 150.0 };
    for (index, panel) in panels.iter().enumerate() {
        panel.draw(canvas, top + (plot_height + 76.0) * index as f64, plot_height);
    }
    top + (plot_height + 76.0) * panels.len() as f64
}

impl Timeline {
    fn draw(&self, canvas: &mut Canvas, top: f64, plot_height: f64) {
        let steps = &self.steps;
        let width = canvas.width;
        let first = steps[0].t;
        let last = steps[steps.len() - 1].t;
        let prices = || steps.iter().flat_map(|step| [step.price, step.interval[0], step.interval[1]]);
        // Both ends of the axis are an even number of cents, so that the middle grid line is a whole number of cents.
        let low = (prices().fold(1.0, f64::min) * 50.0).floor().min(49.0) / 50.0;
        let high = ((prices().fold(0.0, f64::max) * 50.0).ceil() / 50.0).max(low + 0.02);
        let x = |time: f64| 46.0 + (width - 58.0) * (time - first) / (last - first).max(1.0);
        let y = |price: f64| top + 40.0 + plot_height * (high - price) / (high - low);

        canvas.text((0.0, top + 8.0), TextStyle::Heading, Colour::Text, &elide(&self.title, width / 1.08));
        for price in [low, (low + high) / 2.0, high] {
            canvas.line(&[(x(first), y(price)), (width - 12.0, y(price))], Colour::Grid, Stroke::Thin);
            canvas.text((x(first) - 10.0, y(price)), TextStyle::End, Colour::Grey, &format!("{price:.2}"));
        }
        canvas.text((x(first), y(low) + 13.0), TextStyle::Start, Colour::Grey, &date_of(first));
        canvas.text((width - 12.0, y(low) + 13.0), TextStyle::End, Colour::Grey, &date_of(last));
        let edge = |end: usize| steps.iter().map(move |step| (x(step.t), y(step.interval[end])));
        canvas.band(&edge(0).chain(edge(1).rev()).collect::<Vec<_>>(), Colour::Blue);
        canvas.line(
            &steps.iter().map(|step| (x(step.t), y(step.price))).collect::<Vec<_>>(),
            Colour::Text,
            Stroke::Thick,
        );
        for step in steps {
            canvas.marker((x(step.t), y(step.predicted)), 1.4, Colour::Blue, true);
            if let Some(number) = step.news {
                canvas.line(&[(x(step.t), top + 36.0), (x(step.t), y(step.price))], Colour::Orange, Stroke::Dashed);
                canvas.marker((x(step.t), y(step.price)), 3.4, Colour::Orange, true);
                canvas.text((x(step.t), top + 28.0), TextStyle::Middle, Colour::Orange, &number.to_string());
            }
        }
    }
}
