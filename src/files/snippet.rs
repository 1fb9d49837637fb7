//! Quotes the line of a file that an error is about, with carets under the part that is at fault.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// The renderer cuts a longer line around the carets.
const MAX_COLUMNS: usize = 100;

/// The renderer is given at most this much of the line on each side of the fault, so that a huge line costs little.
const MAX_CONTEXT_BYTES: usize = 4 * MAX_COLUMNS;

/// Only the start of a longer fault gets carets. The renderer would cut it too, but can panic on wide characters there.
const MAX_UNDERLINED_BYTES: usize = 40;

/// Renders the line of `text` on which the bytes `span` start, under the number `line_number`. The span may lie past
/// the end of the text, or inside a character. ASCII control characters are shown as symbols.
pub fn render(text: &str, span: Range<usize>, line_number: usize) -> String {
    let start = text.floor_char_boundary(span.start);
    let before = &text[text.ceil_char_boundary(start.saturating_sub(MAX_CONTEXT_BYTES))..start];
    let before = before.rsplit('\n').next().unwrap_or_default();
    let after = &text[start..text.floor_char_boundary(start + MAX_CONTEXT_BYTES)];
    let after = after.split('\n').next().unwrap_or_default();
    let underlined = after.floor_char_boundary(span.end.saturating_sub(start).min(MAX_UNDERLINED_BYTES));

    let carets = AnnotationKind::Primary.span(before.len()..before.len() + underlined);
    let snippet = Snippet::source(format!("{before}{after}")).line_start(line_number).annotation(carets);
    Renderer::plain().term_width(MAX_COLUMNS).render(&[Group::with_level(Level::ERROR).element(snippet)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_carets_stand_under_the_first_line_of_the_fault() {
        assert_eq!(render("a = 1\né = [2,\n3]\n", 11..17, 2), "  |\n2 | é = [2,\n  |     ^^^");
    }

    #[test]
    fn a_long_line_is_cut_around_the_fault() {
        let padding = "x".repeat(1 << 20);
        let quoted = render(&format!("{padding}fault{padding}"), padding.len()..padding.len() + 5, 1);
        let lines: Vec<_> = quoted.lines().collect();
        assert!(lines[1].starts_with("1 | ...x") && lines[1].ends_with("x...") && lines[1].len() <= MAX_COLUMNS);
        assert_eq!(lines[1].find("fault").unwrap(), lines[2].find("^^^^^").unwrap());
    }

    #[test]
    fn an_escape_sequence_is_shown_and_not_sent_to_the_terminal() {
        assert_eq!(render("\x1b[2J", 0..1, 1), "  |\n1 | ␛[2J\n  | ^");
    }
}
