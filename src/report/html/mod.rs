//! Renders the report as one page that needs no network: the sections first, then the script, then the cases' texts.
//! In that order a browser shows the sections while it is still reading a large file.

mod cases;

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, context};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::document::{Block, Section};
use super::sections::badge;
use crate::analysis::Analysis;
use crate::error::{Error, Result};
use crate::run::Run;

const STYLE: &str = concat!(include_str!("page.css"), include_str!("cases.css"));
const SCRIPT: &str = concat!(include_str!("card.js"), include_str!("search.js"), include_str!("cases.js"));

const CLOSING: &str = "</body>\n</html>\n";

pub struct Page {
    /// The page up to the cases' texts.
    opening: String,
    /// The cases' texts wait in a temporary file. They can outgrow memory, and the index that precedes them on the
    /// page is complete only when they are.
    texts: File,
}

impl Page {
    /// The temporary file for the cases' texts is made in `folder`.
    pub fn new(
        run: &Run,
        analysis: &Analysis,
        title: &str,
        subtitle: &str,
        sections: &[Section],
        folder: &Path,
    ) -> Result<Self> {
        let unwritable = |error| Error::writing(folder, error);
        let mut texts = BufWriter::new(tempfile::tempfile_in(folder).map_err(unwritable)?);
        let index = cases::pack(run, analysis, |number, packed| {
            writeln!(texts, r#"<script type="text/plain" id="set-{number}">{packed}</script>"#).map_err(unwritable)
        })?;
        let texts = texts.into_inner().map_err(|error| unwritable(error.into_error()))?;
        let (tone, badge) = badge(&analysis.validity);
        let cases = json!({"tone": tone, "badge": badge, "index": index});
        let opening = render(title, subtitle, sections, &cases).map_err(Error::failure)?;
        Ok(Self { opening, texts })
    }

    pub fn write(mut self, out: &mut dyn Write) -> std::io::Result<()> {
        out.write_all(self.opening.as_bytes())?;
        self.texts.rewind()?;
        std::io::copy(&mut self.texts, out)?;
        out.write_all(CLOSING.as_bytes())
    }
}

/// Renders a page in the report's style that has no cases and no script.
pub fn page_without_cases(title: &str, subtitle: &str, sections: &[Section]) -> Result<String> {
    Ok(render(title, subtitle, sections, &Value::Null).map_err(Error::failure)? + CLOSING)
}

fn render(title: &str, subtitle: &str, sections: &[Section], cases: &Value) -> Result<String, minijinja::Error> {
    let section = |section: &Section| {
        let blocks: Vec<_> = section.visible_blocks().map(block_json).collect();
        json!({"id": section.id, "title": section.title, "placeholder": section.placeholder, "is_folded": section.is_folded, "blocks": blocks})
    };
    // The Content-Security-Policy names these two by their hashes. A browser normalises the line endings before it
    // hashes, and a checkout may have changed them.
    let style = STYLE.replace("\r\n", "\n");
    let script = SCRIPT.replace("\r\n", "\n");
    let style_hash = STANDARD.encode(Sha256::digest(&style));
    let script_hash = STANDARD.encode(Sha256::digest(&script));
    let sections = Serde(sections.iter().map(section).collect::<Vec<_>>());
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    // The template's extension turns HTML escaping on.
    environment.add_template("page.html", include_str!("page.html"))?;
    let variables =
        context! { title, subtitle, sections, cases => Serde(cases), style, script, style_hash, script_hash };
    environment.get_template("page.html")?.render(variables)
}

/// The block as `page.html` reads it.
fn block_json(block: &Block) -> Value {
    let paragraph = |kind: &str, text: &str| json!({"kind": kind, "text": text});
    match block {
        Block::Banner { tone, headline, reasons } => {
            json!({"kind": "standing", "tone": tone, "text": headline, "reasons": reasons})
        }
        Block::Trust(tone, text) => json!({"kind": "trust", "tone": tone, "text": text}),
        Block::Findings(sentences) => json!({"kind": "findings", "sentences": sentences}),
        Block::Case(case) => json!({"kind": "case", "case": case}),
        Block::Finding(text) => paragraph("finding", text),
        Block::Text(text) => paragraph("text", text),
        Block::Warning(text) => paragraph("warning", text),
        Block::Note(text) => paragraph("note", text),
        Block::Heading(text) => paragraph("heading", text),
        Block::Chart(chart) => {
            let svg = chart.svg.as_ref().map(|svg| &svg.for_page);
            json!({"kind": "chart", "name": chart.name, "text": chart.title, "svg": svg})
        }
        Block::Table(table) => json!({"kind": "table", "table": table}),
    }
}
