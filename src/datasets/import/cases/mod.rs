//! A team's own cases, from a table: an account, its options and the answer, under any column names.
//! What could be meant in two ways is refused, with the flag that settles it.

mod answers;
mod fields;
mod labels;
mod options;
mod python;
#[cfg(test)]
mod tests;
mod text;

use std::collections::HashMap;

use self::answers::Answer;
pub use self::answers::Numbering;
use self::fields::Fields;
pub use self::fields::Mapping;
use crate::datasets::record::{MotiveLabel, Record, Records};
use crate::error::{Error, Result};
use crate::files::{Row, UserFile, table};
use crate::social::Condition;

const HELP: &str = "a case needs `account`, `options` and `answer`; --map FIELD=COLUMN names other columns";

/// What the user says about the files.
#[derive(Default)]
pub struct Layout<'a> {
    pub mappings: &'a [Mapping],
    /// Columns that are not to be read.
    pub ignored: &'a [String],
    pub numbering: Option<Numbering>,
    /// The sheet that was chosen, which becomes part of default ids.
    pub sheet: Option<&'a str>,
}

/// Whether `file` holds cases, and not an export.
pub fn are_in(file: &UserFile) -> bool {
    let first = file.lines().next().and_then(|(line, text)| table::json_row(file, line, text).ok());
    let is_case = |row: Row| {
        let has = |name: &str| row.fields.contains_key(name);
        !has("text") || (has("account") && !(has("scenario") && has("condition")))
    };
    !table::is_json(file) || first.is_some_and(is_case)
}

/// Gives each case with its line, and adds to `notes` what was inferred or left unread. The file is read twice,
/// since it takes all its answers to tell what a number means.
pub fn read<'a>(file: &'a UserFile, layout: &Layout, notes: &mut Vec<String>) -> Result<Records<'a>> {
    let account = fields::mapped(layout, "account").map_or("account", |columns| &columns[0]);
    let stream = || table::stream(file, &[account]).map_err(|error| error.or_help(HELP));
    let locate = |line, error: Error| file.error_on(line, error.message).help(error.help.as_deref().unwrap_or(HELP));
    let (headings, rows) = stream()?;
    let fields = Fields::new(&headings, layout).map_err(|error| locate(1, error))?;
    let stem = layout.sheet.iter().fold(file.stem(), |stem, sheet| format!("{stem}-{}", table::column(sheet)));
    let id_of =
        move |row: &Row, fields: &Fields| fields.text(row, "id").unwrap_or_else(|| format!("{stem}-{}", row.line));
    let mut lines = HashMap::new();
    let mut answers = Vec::new();
    for row in rows {
        let row = row.map_err(|error| error.or_help(HELP))?;
        let id = id_of(&row, &fields);
        if let Some(earlier) = lines.insert(id.clone(), row.line) {
            let cause = format!("line {earlier} has the id `{id}` too");
            return Err(file.error_on(row.line, cause).help("change one of them"));
        }
        let (_, answer) = case(&row, &fields, id).map_err(|error| locate(row.line, error))?;
        answers.push((row.line, answer));
    }
    let answers = answers::settle(file, &answers, layout.numbering, notes)?;
    notes.extend(fields.unread().map(|names| format!("{}: these columns are not read: {names}", file.name)));
    Ok(Box::new(stream()?.1.zip(answers).map(move |(row, answer)| {
        let row = row?;
        let (record, _) = case(&row, &fields, id_of(&row, &fields))?;
        Ok((row.line, Record { answer, ..record }))
    })))
}

/// The record's `answer` is set later.
fn case(row: &Row, fields: &Fields, id: String) -> Result<(Record, Answer)> {
    fields.check_nothing_is_lost(row)?;
    let missing = |field| Error::input(format!("`{}` is missing or empty", fields.column(field)));
    let prose = |field| fields.value(row, field).map(|value| text::prose(fields.column(field), value)).transpose();
    let account = prose("account")?.ok_or_else(|| missing("account"))?;
    let choices = options::read(row, fields)?;
    let answer = Answer::read(fields.value(row, "answer").ok_or_else(|| missing("answer"))?, &choices)?;
    let optional = |field| fields.text(row, field);
    let condition = optional("condition").map_or(Ok(Condition::Neutral), |name| name.to_lowercase().parse())?;
    let motive = |(letter, _): (char, _)| MotiveLabel { id: letter.into(), benign: None };
    let twins = optional("twins").unwrap_or(id);
    let record = Record {
        scenario: optional("scenario").unwrap_or_else(|| twins.clone()),
        is_single: optional("twins").is_none(),
        twins: Some(twins),
        category: optional("category").unwrap_or_default(),
        domain: optional("domain").unwrap_or_default(),
        question: prose("question")?.unwrap_or_default(),
        motives: Some(('A'..).zip(&choices).map(motive).collect()),
        ..Record::given(condition, account, choices.into_iter().map(|choice| choice.text).collect(), 0)
    };
    Ok((record, answer))
}
