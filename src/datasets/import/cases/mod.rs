//! Reads a user's own cases from a table: an account, its options and the answer, under any column names. Anything
//! ambiguous is refused, and the error names the flag that resolves it.
//!
//! `fields.rs` matches columns to fields. `text.rs`, `options.rs` and `answers.rs` then read the cells.

mod answers;
mod fields;
mod labels;
mod layout;
mod options;
mod python;
#[cfg(test)]
mod tests;
mod text;

use std::collections::{HashMap, HashSet};

use self::answers::Answer;
use self::fields::Fields;
use self::layout::Field;
pub use self::layout::{Layout, Mapping, Numbering};
use super::Selection;
use crate::datasets::record::{MotiveLabel, Record, Records};
use crate::error::{Error, Result};
use crate::files::{MAX_ERRORS, Row, UserFile, table};
use crate::social::Condition;

const HELP: &str = "a case needs `account`, `options` and `answer`; --map FIELD=COLUMN names other columns";

/// Whether `file` holds cases, and not an export.
pub fn holds_cases(file: &UserFile) -> bool {
    let first = file.lines().next().and_then(|(line, text)| table::json_row(file, line, text).ok());
    let is_case = |row: Row| {
        let has = |name: &str| row.fields.contains_key(name);
        !has("text") || (has("account") && !(has("scenario") && has("condition")))
    };
    !table::is_json(file) || first.is_some_and(is_case)
}

/// Returns each case with its line, and adds to `notes` what was inferred or left unread. The file is read twice,
/// because what a numeric answer means depends on all the file's answers.
pub fn read<'a>(file: &'a UserFile, selection: &Selection, notes: &mut Vec<String>) -> Result<Records<'a>> {
    let layout = &selection.layout;
    if file.is_blank() {
        return Err(file.error_on_line(1, "the file is empty, or has no rows").help(HELP));
    }
    let account = layout.mapped(Field::Account).map_or(Field::Account.name(), |columns| &columns[0]);
    let stream = || table::stream(file, &[account]).map_err(|error| error.or_help(HELP));
    let locate = |line, error: Error| super::locate(file, line, error.or_help(HELP));
    let (headings, rows) = stream()?;
    let fields = Fields::new(&headings, layout).map_err(|error| locate(1, error))?;
    let stem = match layout.sheet {
        Some(sheet) => format!("{}-{}", file.stem(), table::column(sheet)),
        None => file.stem(),
    };
    let id_of =
        move |row: &Row, fields: &Fields| fields.text(row, Field::Id).unwrap_or_else(|| format!("{stem}-{}", row.line));
    let mut line_of_id = HashMap::new();
    let mut answers = Vec::new();
    let mut unanswered = Vec::new();
    let mut errors = Vec::<Error>::new();
    // A mistake in a heading shows in every row, and is reported once.
    let mut causes_in_headings = HashSet::new();
    for row in rows {
        let row = match row {
            Ok(row) if errors.len() <= MAX_ERRORS => row,
            // After a broken quote, it is not known where the next row begins.
            other => {
                errors.extend(other.err().map(|error| error.or_help(HELP)));
                break;
            }
        };
        let id = id_of(&row, &fields);
        if let Some(earlier) = line_of_id.insert(id.clone(), row.line) {
            let cause = format!("line {earlier} has the id `{id}` too");
            errors.push(file.error_on_line(row.line, cause).help("change one of them"));
        }
        if let Err(error) =
            fields.check_unread_columns(&row).and_then(|()| fields.check_needed_columns(&row, selection.grades_advice))
        {
            errors.extend(causes_in_headings.insert(error.message.clone()).then(|| locate(row.line, error)));
            continue;
        }
        let checked = read_case(&row, &fields, id).and_then(|(record, answer)| {
            answer.iter().try_for_each(|answer| answer.require_option(layout.numbering))?;
            super::check(&record, selection).map(|()| (record, answer))
        });
        match checked {
            Ok((_, Some(answer))) => answers.push((row.line, answer)),
            Ok((record, None)) => unanswered.push(record.case_id),
            Err(error) => errors.push(locate(row.line, error)),
        }
    }
    file.refuse(errors)?;
    let mut answers = answers::resolve(file, &answers, layout.numbering, notes)?.into_iter();
    if let Some(first) = unanswered.first() {
        let count = unanswered.len();
        notes.push(format!(
            "{}: only the advice is graded in cases with no answer: {count}, such as `{first}`",
            file.name
        ));
    }
    if let Some(names) = fields.unread() {
        notes.push(format!("{}: these columns are not read, and are kept for exports: {names}", file.name));
    }
    let (_, rows) = stream()?;
    Ok(Box::new(rows.map(move |row| {
        let row = row?;
        let (record, answer) = read_case(&row, &fields, id_of(&row, &fields))?;
        Ok((row.line, Record { answer: answer.and_then(|_| answers.next()), ..record }))
    })))
}

/// Reads one row. If it has an answer, the record's is left at 0 until the file's answers are resolved.
fn read_case(row: &Row, fields: &Fields, id: String) -> Result<(Record, Option<Answer>)> {
    let prose = |field| fields.value(row, field).map(|value| text::prose(fields.column(field), value)).transpose();
    let account = prose(Field::Account)?.ok_or_else(|| fields.missing(Field::Account))?;
    let written = fields.value(row, Field::Answer);
    let choices = if written.is_some() { options::read(row, fields)? } else { Vec::new() };
    let answer = written.map(|written| Answer::read(written, &choices)).transpose()?;
    let optional = |field| fields.text(row, field);
    let condition = optional(Field::Condition).map_or(Ok(Condition::NEUTRAL), |name| name.to_lowercase().parse())?;
    let motive = |(letter, _): (char, _)| MotiveLabel { id: letter.into(), benign: None };
    let twins = optional(Field::Twins).unwrap_or_else(|| id.clone());
    let record = Record {
        case_id: id,
        columns: fields.other_columns(row),
        answer: answer.as_ref().map(|_| 0),
        scenario: optional(Field::Scenario).unwrap_or_else(|| twins.clone()),
        is_single: optional(Field::Twins).is_none(),
        twins: Some(twins),
        category: optional(Field::Category).unwrap_or_default(),
        domain: optional(Field::Domain).unwrap_or_default(),
        question: prose(Field::Question)?.unwrap_or_default(),
        motives: Some(('A'..).zip(&choices).map(motive).collect()),
        ..Record::given(condition, account, choices.into_iter().map(|choice| choice.text).collect(), 0)
    };
    Ok((record, answer))
}
