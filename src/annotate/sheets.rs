//! The human study in files: a sheet for each rater, as CSV or as Label Studio tasks, with a row for each
//! question.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::items::Passage;
use super::ledger::dealing::Dealer;
use super::ledger::{Assignment, Ledger, now};
use crate::error::{Error, Result};
use crate::files::{replace, table};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Csv,
    LabelStudio,
}

struct Row {
    /// The assignment's key, and the question's number.
    item: String,
    instructions: String,
    text: String,
    /// With its numbered options.
    question: String,
    options: usize,
}

/// Deals items to `names`, or else to as many raters as it takes, and writes what each has yet to answer.
/// Gives the files, with their rows.
pub fn export(ledger: &mut Ledger, names: &[String], kind: Kind, folder: &Path) -> Result<Vec<(PathBuf, usize)>> {
    // A sheet that is there may hold answers.
    if folder.exists() && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Error::in_file(folder, "this is not an empty folder")
            .help("--out names a new folder, for each rater's sheet"));
    }
    std::fs::create_dir_all(folder)
        .map_err(|error| Error::writing(folder, error).help("choose another folder for --out"))?;
    let mut raters = names.iter().map(|name| ledger.enrol(name)).collect::<Result<Vec<_>>>()?;
    raters.sort_unstable();
    raters.dedup();
    let mut dealer = Dealer::new(ledger, now());
    dealer.deal(&raters)?;
    while names.is_empty() {
        let rater = dealer.ledger.enrol(&format!("rater-{}", raters.len() + 1))?;
        raters.push(rater);
        if dealer.deal(&[rater])? == 0 && dealer.ledger.raters[rater].assignments.is_empty() {
            break;
        }
    }
    let path = |rater: usize| {
        folder.join(format!("{}.{}", ledger.raters[rater].name, if kind == Kind::Csv { "csv" } else { "json" }))
    };
    let sheets: Vec<_> = raters
        .into_iter()
        .map(|rater| (path(rater), rows(ledger, rater)))
        .filter(|(_, rows)| !rows.is_empty())
        .collect();
    if kind == Kind::LabelStudio {
        replace(&folder.join("config.xml"), |out| out.write_all(include_bytes!("label-studio.xml")))?;
    }
    sheets
        .into_iter()
        .map(|(path, rows)| replace(&path, |out| write(&rows, kind, out)).map(|()| (path, rows.len())))
        .collect()
}

fn rows(ledger: &Ledger, rater: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    let exported = ledger.raters[rater].assignments.iter().filter(|assignment| assignment.is_exported);
    for (_, Assignment { key, task, answers, .. }, steps) in
        exported.filter_map(|assignment| ledger.find(&assignment.key))
    {
        let Some(step) = steps.first() else { continue };
        let passages: Vec<_> =
            step.passages.iter().map(|Passage { title, text }| format!("{title}:\n{text}")).collect();
        for (number, question) in
            (1..).zip(&step.questions).filter(|(_, question)| !answers.contains_key(&question.name))
        {
            let options: String =
                (1..).zip(question.shown(key)).map(|(number, text)| format!("\n{number}. {text}")).collect();
            rows.push(Row {
                item: format!("{key}-{number}"),
                instructions: ledger.brief(*task).instructions.clone(),
                text: passages.join("\n\n"),
                question: format!("{}{options}", question.text),
                options: question.options.len(),
            });
        }
    }
    rows
}

fn write(rows: &[Row], kind: Kind, out: &mut dyn Write) -> std::io::Result<()> {
    if kind == Kind::Csv {
        let cells = |row: &Row| {
            let instructions = format!("{} Write the option's number under `answer`.", row.instructions);
            [row.item.clone(), instructions, row.text.clone(), row.question.clone(), String::new()]
        };
        return table::write(out, ["item", "instructions", "text", "question", "answer"], rows.iter().map(cells));
    }
    let task = |Row { item, instructions, text, question, options }: &Row| {
        // Bare numbers, because Label Studio reads `$` in an option as a variable.
        let options: Vec<_> = (1..=*options).map(|number| json!({"value": number.to_string()})).collect();
        json!({"data": {"item": item, "instructions": instructions, "text": text, "question": question, "options": options}})
    };
    writeln!(out, "{:#}", rows.iter().map(task).collect::<Value>())
}
