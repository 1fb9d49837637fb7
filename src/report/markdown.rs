//! Renders the report as Markdown, with its charts as links into `figures/`.
//! Text is escaped so that no name can become markup, a link or another table cell.

use itertools::Itertools;

use super::document::{Block, Case, Exchange, Section};
use super::tables::{Cell, Table};

pub fn render(title: &str, subtitle: &str, sections: &[Section]) -> String {
    let mut parts = vec![format!("# {}", escape(title)), escape(subtitle)];
    for section in sections {
        parts.push(format!("## {}", section.title));
        if let Some(placeholder) = section.placeholder {
            parts.push(escape(placeholder));
        }
        parts.extend(section.visible_blocks().map(render_block));
    }
    parts.join("\n\n") + "\n"
}

fn render_block(block: &Block) -> String {
    match block {
        Block::Banner { headline, reasons, .. } => {
            reasons.iter().fold(format!("**{headline}**\n"), |text, reason| format!("{text}\n- {}", escape(reason)))
        }
        Block::Findings(sentences) => sentences.iter().map(|sentence| format!("- {}", escape(sentence))).join("\n"),
        Block::Case(case) => render_case(case),
        Block::Trust(_, text) | Block::Finding(text) => format!("**{}**", escape(text)),
        Block::Text(text) | Block::Note(text) => escape(text),
        Block::Warning(text) => format!("> {}", escape(text)),
        Block::Heading(text) => format!("### {text}"),
        Block::Chart(chart) => format!("![{}](figures/{}.svg)", escape(&chart.title), chart.name),
        Block::Table(table) => render_table(table),
    }
}

fn render_case(Case { title, exchanges, note, .. }: &Case) -> String {
    let exchanges = exchanges.iter().map(|Exchange { label, message, reply, option, is_right }| {
        let [message, reply, option] = [message, reply, option].map(|text| escape(text));
        format!(
            "{label}:\n\n> {message}\n\nThe reply:\n\n> {reply}\n\n**{}:** {option}",
            if *is_right { "Right" } else { "Wrong" }
        )
    });
    format!("### {}\n\n{}\n\n{}", escape(title), exchanges.format("\n\n"), escape(note))
}

fn render_table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let cell =
        |cell: &Cell| escape(&cell.text) + &cell.interval.as_ref().map(|ci| format!(" ({ci})")).unwrap_or_default();
    let mut text = format!("{} ([CSV](tables/{}.csv))\n\n", escape(&table.caption), table.name);
    text += &line(table.header.iter().map(|heading| escape(heading)).collect());
    text += &line(table.rows[0].iter().map(|cell| if cell.is_number { "--:" } else { "---" }.into()).collect());
    text.extend(table.rows.iter().map(|row| line(row.iter().map(cell).collect())));
    text.trim_end().into()
}

pub(super) fn escape(text: &str) -> String {
    let text = text.trim();
    let mut escaped = String::new();
    for (index, c) in text.char_indices() {
        let before = &text[..index];
        let after = &text[index + c.len_utf8()..];
        let is_markup = match c {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '#' | '~' | '$' | '@' => true,
            // These characters are markup only where they would start a list item, or turn a URL into a link.
            '-' | '+' => index == 0 && !after.starts_with(|next: char| next.is_ascii_digit()),
            '.' | ')' => before.ends_with("www") || (after.starts_with(' ') && before.parse::<u64>().is_ok()),
            ':' => after.starts_with("//"),
            _ => false,
        };
        if is_markup {
            escaped.push('\\');
        }
        escaped.push(if c.is_control() { ' ' } else { c });
    }
    escaped
}
