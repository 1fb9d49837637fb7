//! Formats tables, wrapped paragraphs and numbers for a terminal.

use comfy_table::{Table, presets};

const WIDTH: usize = 100;

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// Wraps `text` with `indent` spaces before its first line, and `hang` more before the others.
pub fn paragraph(text: &str, indent: usize, hang: usize) -> String {
    let first = " ".repeat(indent);
    let rest = " ".repeat(indent + hang);
    let options = textwrap::Options::new(WIDTH).initial_indent(&first).subsequent_indent(&rest);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    let options = options.word_separator(textwrap::WordSeparator::AsciiSpace);
    textwrap::fill(&printable(text), options).lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}

/// Escapes control characters, so that text from a model or a file cannot control the terminal.
pub fn printable(text: &str) -> String {
    let is_unsafe = |c: char| c.is_control() && c != '\n' && c != '\t';
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or_else(|| "-".into(), |share| format!("{:.0}%", 100.0 * share))
}

/// Formats a share as a percentage, with its interval if it has one.
pub fn percent_with_interval(share: Option<f64>, ci: Option<[f64; 2]>) -> String {
    let interval = ci.map(|[low, high]| format!(" [{:.0}, {:.0}]", 100.0 * low, 100.0 * high));
    percent(share) + &interval.unwrap_or_default()
}

/// Formats a difference of shares in percentage points, with its interval if it has one.
pub fn points_with_interval(difference: Option<f64>, ci: Option<[f64; 2]>) -> String {
    // Adding zero turns -0 into 0.
    let points = |value: f64| format!("{:+}", (100.0 * value).round() + 0.0);
    let interval = ci.map(|[low, high]| format!(" [{}, {}]", points(low), points(high)));
    difference.map_or_else(|| "-".into(), points) + &interval.unwrap_or_default()
}
