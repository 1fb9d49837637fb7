//! Renders a table as LaTeX, for a paper. It needs the `booktabs` package.

use itertools::Itertools;

use super::tables::{Cell, Table};

pub fn render(table: &Table) -> String {
    // An interval goes under its value, and a heading is set one word to a line, which keeps the columns narrow.
    let cell = |cell: &Cell| match &cell.interval {
        Some(interval) => format!(r"\shortstack[r]{{{}\\\scriptsize {}}}", escape(&cell.text), escape(interval)),
        None => escape(&cell.text),
    };
    let heading = |text: &String| format!(r"\shortstack{{{}}}", text.split(' ').map(escape).join(r"\\"));
    let alignment: String = table.rows[0].iter().map(|cell| if cell.is_number { 'r' } else { 'l' }).collect();
    let mut lines = vec![
        format!("% {}. This needs \\usepackage{{booktabs}}.", table.caption),
        r"{\footnotesize\setlength{\tabcolsep}{3pt}".into(),
        format!(r"\begin{{tabular}}{{{alignment}}}"),
        r"\toprule".into(),
        table.header.iter().map(heading).join(" & ") + r" \\",
        r"\midrule".into(),
    ];
    lines.extend(table.rows.iter().map(|row| row.iter().map(cell).join(" & ") + r" \\"));
    lines.extend([r"\bottomrule".into(), "\\end{tabular}}\n".into()]);
    lines.join("\n")
}

pub(super) fn escape(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{c}"),
        '\\' => r"\textbackslash{}".into(),
        '~' => r"\textasciitilde{}".into(),
        '^' => r"\textasciicircum{}".into(),
        '<' => r"\textless{}".into(),
        '>' => r"\textgreater{}".into(),
        '|' => r"\textbar{}".into(),
        '–' => "--".into(),
        // At the start of a row, these would be read as an argument of the line break before it.
        '[' | '*' => format!("{{{c}}}"),
        _ if c.is_control() => " ".into(),
        _ => c.into(),
    });
    escaped.collect()
}
