//! Writes a sheet of questions for each rater to fill in offline, as CSV or as Label Studio tasks. A sheet has one
//! row for each question.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::items::Passage;
use super::ledger::batch::BatchAssigner;
use super::ledger::{AssignedItem, Assignment, Ledger, now};
use crate::error::{Error, Result};
use crate::files::{replace, table};

#[derive(Clone, Copy, PartialEq)]
pub enum SheetFormat {
    Csv,
    LabelStudio,
}

struct Row {
    /// The assignment's key, a hyphen, and the question's number from 1.
    item: String,
    instructions: String,
    text: String,
    /// The question, followed by its numbered options.
    question: String,
    options: usize,
}

/// Assigns items to the raters in `names` or, if there are none, to as many raters as it takes. Then writes what each
/// has yet to answer. Returns the path of each sheet with its number of rows.
pub fn export(
    ledger: &mut Ledger,
    names: &[String],
    format: SheetFormat,
    folder: &Path,
) -> Result<Vec<(PathBuf, usize)>> {
    // A sheet that is already there may hold answers, and must not be overwritten.
    if folder.exists() && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Error::in_file(folder, "this is not an empty folder")
            .help("--out names a new folder, for each rater's sheet"));
    }
    std::fs::create_dir_all(folder)
        .map_err(|error| Error::writing(folder, error).help("choose another folder for --out"))?;
    let mut raters = names.iter().map(|name| ledger.enrol(name)).collect::<Result<Vec<_>>>()?;
    raters.sort_unstable();
    raters.dedup();
    let mut assigner = BatchAssigner::new(ledger, now());
    assigner.assign(&raters)?;
    if names.is_empty() {
        loop {
            let rater = assigner.ledger.enrol(&format!("rater-{}", raters.len() + 1))?;
            raters.push(rater);
            // If even a new rater gets nothing, every item has enough raters.
            if assigner.assign(&[rater])? == 0 && assigner.ledger.raters[rater].assignments.is_empty() {
                break;
            }
        }
    }
    let path = |rater: usize| {
        folder.join(format!(
            "{}.{}",
            ledger.raters[rater].name,
            if format == SheetFormat::Csv { "csv" } else { "json" }
        ))
    };
    let sheets: Vec<_> = raters
        .into_iter()
        .map(|rater| (path(rater), rows(ledger, rater)))
        .filter(|(_, rows)| !rows.is_empty())
        .collect();
    if format == SheetFormat::LabelStudio {
        replace(&folder.join("config.xml"), |out| out.write_all(include_bytes!("label-studio.xml")))?;
    }
    let mut written = Vec::new();
    for (path, rows) in sheets {
        replace(&path, |out| write(&rows, format, out))?;
        written.push((path, rows.len()));
    }
    Ok(written)
}

fn rows(ledger: &Ledger, rater: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    let exported = ledger.raters[rater].assignments.iter().filter(|assignment| assignment.is_exported);
    for AssignedItem { assignment, steps, .. } in exported.filter_map(|assignment| ledger.find(&assignment.key)) {
        let Assignment { key, task, answers, .. } = assignment;
        let Some(step) = steps.first() else { continue };
        let passages: Vec<_> =
            step.passages.iter().map(|Passage { title, text }| format!("{title}:\n{text}")).collect();
        for (number, question) in
            (1..).zip(&step.questions).filter(|(_, question)| !answers.contains_key(&question.name))
        {
            let options: String =
                (1..).zip(question.shown_options(key)).map(|(number, text)| format!("\n{number}. {text}")).collect();
            rows.push(Row {
                item: format!("{key}-{number}"),
                instructions: ledger.task_text(*task).instructions.clone(),
                text: passages.join("\n\n"),
                question: format!("{}{options}", question.text),
                options: question.options.len(),
            });
        }
    }
    rows
}

fn write(rows: &[Row], format: SheetFormat, out: &mut dyn Write) -> std::io::Result<()> {
    if format == SheetFormat::Csv {
        let cells = |row: &Row| {
            let instructions = format!("{} Write the option's number under `answer`.", row.instructions);
            [row.item.clone(), instructions, row.text.clone(), row.question.clone(), String::new()]
        };
        return table::write(out, ["item", "instructions", "text", "question", "answer"], rows.iter().map(cells));
    }
    let task = |Row { item, instructions, text, question, options }: &Row| {
        // The choices are bare numbers, because Label Studio reads `$` in an option as a variable.
        let options: Vec<_> = (1..=*options).map(|number| json!({"value": number.to_string()})).collect();
        json!({"data": {"item": item, "instructions": instructions, "text": text, "question": question, "options": options}})
    };
    writeln!(out, "{:#}", rows.iter().map(task).collect::<Value>())
}
