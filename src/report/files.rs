//! Writes a report's files: the page, the Markdown, and a file for each table and chart.
//! Each file is replaced atomically, so a reader never sees half of one.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use super::document::{Block, Section};
use super::{html, latex, markdown, sections};
use crate::analysis::Analysis;
use crate::error::{Error, Result};
use crate::files::replace;
use crate::run::Run;

pub const PAGE: &str = "report.html";

/// Writes report.html, report.md, `tables/*` and `figures/*.svg` into `folder`.
pub fn write(run: &Run, analysis: &Analysis, folder: &Path) -> Result<()> {
    let sections = sections::all(analysis, &run.plan()?);
    let title = sections::title(analysis);
    let subtitle = sections::subtitle(analysis);
    write_charts_and_tables(&sections, folder)?;
    let text = markdown::render(title, &subtitle, &sections);
    replace(&folder.join("report.md"), |out| out.write_all(text.as_bytes()))?;
    let page = html::Page::new(run, analysis, title, &subtitle, &sections, folder)?;
    replace(&folder.join(PAGE), |out| page.write(out))
}

/// Writes each chart and table that is shown, and deletes any earlier file of one that is not.
pub(super) fn write_charts_and_tables(sections: &[Section], folder: &Path) -> Result<()> {
    for section in sections {
        for block in &section.blocks {
            match block {
                Block::Chart(chart) => {
                    let path = folder.join(format!("figures/{}.svg", chart.name));
                    match &chart.svg {
                        Some(svg) if section.shows(block) => {
                            replace(&path, |out| out.write_all(svg.for_file.as_bytes()))?;
                        }
                        _ => remove_if_present(&path)?,
                    }
                }
                Block::Table(table) => {
                    let path = folder.join(format!("tables/{}.csv", table.name));
                    if section.shows(block) {
                        replace(&path, |out| table.write_csv(out))?;
                    } else {
                        remove_if_present(&path)?;
                    }
                    match path.with_extension("tex") {
                        _ if !table.has_latex => {}
                        path if section.shows(block) => {
                            replace(&path, |out| out.write_all(latex::render(table).as_bytes()))?
                        }
                        path => remove_if_present(&path)?,
                    }
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn remove_if_present(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::writing(path, error)),
        _ => Ok(()),
    }
}
