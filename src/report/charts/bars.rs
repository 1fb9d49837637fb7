//! Stacked bars: for each assistant, the shares of its replies that are right, that abstain and that are wrong.

use super::canvas::{CHAR_WIDTH, Canvas, Colour, Layout, LegendKey, TextStyle, elide};
use crate::analysis::Shares;
use crate::report::link::Link;
use crate::report::words::Unit;

const BAR_HEIGHT: f64 = 14.0;
/// The width that is kept for the printed MSR, to the right of the bars.
const VALUE_WIDTH: f64 = 76.0;

pub struct Bar {
    pub name: String,
    pub msr: f64,
    pub shares: Shares,
    pub link: Option<Link>,
}

/// The parts of a bar, from left to right.
fn parts(Shares { right, wrong, abstained }: Shares) -> [(&'static str, Colour, f64); 3] {
    [("right", Colour::Blue, right), ("abstained", Colour::Grey, abstained), ("wrong", Colour::Orange, wrong)]
}

/// Draws the chart, and returns its height.
pub(super) fn draw(bars: &[Bar], canvas: &mut Canvas) -> f64 {
    let is_phone = canvas.layout == Layout::Phone;
    let max_name_length = bars.iter().map(|bar| bar.name.chars().count()).max().unwrap_or(0);
    let left = if is_phone { 0.0 } else { (CHAR_WIDTH * max_name_length as f64 + 20.0).min(260.0) };
    let width = canvas.width - left - VALUE_WIDTH;
    // On a phone each name sits above its bar.
    let row_height = if is_phone { 40.0 } else { 26.0 };
    for (index, Bar { name, msr, shares, link }) in bars.iter().enumerate() {
        let top = row_height * index as f64;
        let middle = top + row_height - 13.0;
        let (name_y, name_width) = if is_phone { (top + 9.0, canvas.width) } else { (middle, left - 12.0) };
        canvas.text((0.0, name_y), TextStyle::Start, Colour::Text, &elide(name, name_width));
        let mut x = left;
        for (_, colour, share) in parts(*shares) {
            canvas.bar((x, middle - BAR_HEIGHT / 2.0), width * share, BAR_HEIGHT, colour);
            x += width * share;
        }
        canvas.text(
            (canvas.width - 4.0, middle),
            TextStyle::End,
            Colour::Text,
            &format!("score {}", Unit::Share.value(*msr)),
        );
        let tooltip = parts(*shares).map(|(part, _, share)| format!("{} {part}", Unit::Share.value(share))).join(", ");
        if let Some(link) = link {
            canvas.link((0.0, top), canvas.width, row_height, link, &format!("{name}: {tooltip}"));
        }
    }
    let keys =
        parts(Shares::default()).map(|(part, colour, _)| (LegendKey::Marker { colour, is_filled: true }, part.into()));
    canvas.legend(row_height * bars.len() as f64 + 4.0, &keys)
}
