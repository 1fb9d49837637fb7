//! Writes a report's files: the page, the Markdown, and a file for each table and chart.
//! Each replaces the old one in a single step, so a reader never meets half a file.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use super::charts::Layout;
use super::document::{Block, Section};
use super::{html, markdown, sections};
use crate::analysis::Analysis;
use crate::error::{Error, Result};
use crate::files::replace;
use crate::run::Run;

pub const PAGE: &str = "report.html";

/// Into `folder`: report.html, report.md, tables/*.csv and figures/*.svg.
pub fn write(run: &Run, analysis: &Analysis, folder: &Path) -> Result<()> {
    let (sections, subtitle) = (sections::all(analysis, &run.plan()?), sections::subtitle(analysis));
    write_companions(&sections, folder)?;
    let text = markdown::render(sections::TITLE, &subtitle, &sections);
    replace(&folder.join("report.md"), |out| out.write_all(text.as_bytes()))?;
    let page = html::Page::new(run, analysis, &subtitle, &sections, folder)?;
    replace(&folder.join(PAGE), |out| page.write(out))
}

pub(super) fn write_companions(sections: &[Section], folder: &Path) -> Result<()> {
    for (section, block) in sections.iter().flat_map(|section| section.blocks.iter().map(move |block| (section, block)))
    {
        let path = folder.join(match block {
            Block::Chart(chart) => format!("figures/{}.svg", chart.name),
            Block::Table(table) => format!("tables/{}.csv", table.name),
            _ => continue,
        });
        match block {
            Block::Chart(chart) if section.shows(block) => {
                replace(&path, |out| out.write_all(chart.svg(Layout::File).as_bytes()))?;
            }
            Block::Table(table) if section.shows(block) => replace(&path, |out| table.write_csv(out))?,
            _ => match fs::remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(Error::writing(&path, error)),
                _ => {}
            },
        }
    }
    Ok(())
}
