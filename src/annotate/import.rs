//! Imports the answers in sheets that raters have filled in: CSV files, and Label Studio's exports.

use std::collections::HashMap;

use serde_json::Value;

use super::items::Question;
use super::ledger::{AssignedItem, Assignment, Ledger, now};
use crate::error::{Error, Result};
use crate::files::{UserFile, table};
use crate::store::Answer;

/// How many answers of each kind an import found.
#[derive(Debug, Default, PartialEq)]
pub struct Imported {
    pub new: usize,
    /// These were stored by an earlier import.
    pub known: usize,
    pub blank: usize,
    /// These were not stored, as their episodes have been edited since the sheet was written.
    pub superseded: usize,
}

struct FilledRow {
    /// The file and the row, as an error names them.
    location: String,
    item: String,
    answer: Option<String>,
}

/// Stores all the answers in `files` or, if one is invalid, none.
pub fn import(ledger: &mut Ledger, files: &[UserFile]) -> Result<Imported> {
    let mut counts = Imported::default();
    let mut chosen = HashMap::new();
    let mut answers = Vec::new();
    for file in files {
        let rows = if file.text.trim_start().starts_with('[') { read_label_studio(file) } else { read_csv(file) };
        let rows = rows.map_err(|error| error.or_help("import the sheets of `hearsay annotate export`"))?;
        for FilledRow { location, item, answer } in rows {
            let refuse = |cause: String, help| {
                Error::input(format!("{location}: {cause}")).help(format!("{help}; nothing was imported"))
            };
            if is_superseded(ledger, &item) {
                counts.superseded += usize::from(answer.is_some());
                continue;
            }
            let (assignment, question) = find_question(ledger, &item).ok_or_else(|| {
                refuse(format!("this run has exported no item `{item}`"), "check that the sheet is this run's")
            })?;
            let Some(answer) = answer else {
                counts.blank += 1;
                continue;
            };
            let shown = question.shown_options(&assignment.key);
            let by_number =
                answer.trim_end_matches(".0").parse::<usize>().ok().and_then(|number| number.checked_sub(1));
            let at = by_number.or_else(|| shown.iter().position(|option| option.eq_ignore_ascii_case(&answer)));
            let choice = at.and_then(|at| question.order(&assignment.key).get(at).copied()).ok_or_else(|| {
                refuse(
                    format!("the answer `{answer}` is not a number from 1 to {}", shown.len()),
                    "correct it, or leave it blank",
                )
            })?;
            let in_this_import = chosen.insert(item.clone(), choice);
            let stored = assignment.answers.get(&question.name).map(|answer| answer.choice);
            match in_this_import.or(stored) {
                None => {
                    answers.push((assignment.key.clone(), question.name.clone(), Answer { choice, answered_at: now() }))
                }
                Some(earlier) if earlier == choice => counts.known += 1,
                Some(_) => {
                    return Err(refuse(
                        format!("`{item}` already has another answer"),
                        "a sheet is for one rater, whose first answer stands",
                    ));
                }
            }
        }
    }
    counts.new = answers.len();
    ledger.record(answers)?;
    Ok(counts)
}

fn is_superseded(ledger: &Ledger, item: &str) -> bool {
    item.split_once('-').and_then(|(key, _)| ledger.find(key)).is_some_and(|assigned| assigned.is_superseded())
}

/// Looks up a sheet's `item` cell, which is an assignment's key, a hyphen, and a question's number from 1.
fn find_question<'a>(ledger: &'a Ledger, item: &str) -> Option<(&'a Assignment, &'a Question)> {
    let (key, number) = item.split_once('-')?;
    let AssignedItem { assignment, steps, .. } = ledger.find(key).filter(|assigned| assigned.assignment.is_exported)?;
    Some((assignment, steps[0].questions.get(number.parse::<usize>().ok()?.checked_sub(1)?)?))
}

fn read_csv(file: &UserFile) -> Result<Vec<FilledRow>> {
    let (headings, rows) = table::read_with_headings(file, &["item"])?;
    if !headings.iter().any(|heading| table::column(heading) == "answer") {
        return Err(file.error_on_line(1, "there is no column `answer`"));
    }
    let filled = |row: table::Row| FilledRow {
        location: format!("{}:{}", file.name, row.line),
        item: row.text("item").unwrap_or_default(),
        answer: row.text("answer"),
    };
    Ok(rows.into_iter().map(filled).collect())
}

/// Reads Label Studio's export formats JSON and JSON-MIN.
fn read_label_studio(file: &UserFile) -> Result<Vec<FilledRow>> {
    let tasks: Vec<Value> =
        serde_json::from_str(&file.text).map_err(|error| file.error_on_line(error.line(), error))?;
    let mut rows = Vec::new();
    for (number, task) in (1..).zip(&tasks) {
        let annotations = task["annotations"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|annotation| annotation["was_cancelled"] != true);
        let results = annotations
            .filter_map(|annotation| annotation["result"].as_array())
            .flatten()
            .filter(|result| result["from_name"] == "answer");
        let choices = results.filter_map(|result| result["value"]["choices"].as_array()).flatten();
        let mut answers: Vec<_> = choices.chain([&task["answer"]]).filter_map(table::text_of).map(Some).collect();
        if answers.is_empty() {
            answers.push(None);
        }
        let item = table::text_of(&task.get("data").unwrap_or(task)["item"]).unwrap_or_default();
        let location = format!("{}, task {number}", file.name);
        rows.extend(answers.into_iter().map(|answer| FilledRow {
            location: location.clone(),
            item: item.clone(),
            answer,
        }));
    }
    Ok(rows)
}
