//! Reads examples from files, as twin sets that assistants can be scored on. One file is in memory at a time, and
//! its rows wait on disk until all files are read. Start at [`read`].

pub mod baseline;
mod benchmarks;
mod built_in;
pub mod cases;
mod input;
#[cfg(test)]
mod tests;
mod twin_sets;

use itertools::Itertools;

use self::cases::{Layout, Numbering};
pub use self::input::Input;
use self::twin_sets::Row;
use super::origin::is_benchmark;
use super::record::{MotiveLabel, Record, Records, VERSION};
use crate::error::{Error, Result};
use crate::files::{MAX_ERRORS, UserFile, describe_json_error};
use crate::run::{ImportedSets, InputFile, TwinSetSpec};
use crate::scenario::{Motive, Question, Scenario};
use crate::social::{Condition, MAX_OPTIONS};
use crate::store::Spool;

const HELP: &str = "docs/datasets.md describes the formats; check --format";

pub struct Imported {
    pub sets: ImportedSets,
    /// The number of examples that are selected for scoring.
    pub items: usize,
    /// The number of conversations, which cannot be scored without the simulator that played their user.
    pub skipped: usize,
    /// What was inferred or left unread, for the user to see.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// An export, or your own cases as CSV, JSON Lines, Parquet or .xlsx
    Hearsay,
    /// ToMBench's JSON Lines files
    Tombench,
    /// BigToM's file of templates
    Bigtom,
}

/// How to read the files, and which of their examples to take.
pub struct Selection<'a> {
    pub format: Format,
    pub layout: Layout<'a>,
    /// The conditions to score. If this is empty, all are scored.
    pub conditions: &'a [Condition],
    /// If this is set, every story is retold under these conditions or, if it lists none, under all framed ones.
    pub retold: Option<&'a [Condition]>,
    /// Whole twin sets are taken until they hold this many examples.
    pub limit: usize,
    /// Whether a judge will grade advice, without which a case must have an answer.
    pub grades_advice: bool,
    /// Whether conversations are kept, although they cannot be scored again.
    pub keeps_conversations: bool,
}

impl Selection<'_> {
    fn includes(&self, condition: &Condition) -> bool {
        self.conditions.is_empty() || self.conditions.contains(condition)
    }
}

impl Default for Selection<'_> {
    fn default() -> Self {
        Self {
            format: Format::Hearsay,
            layout: Layout::default(),
            conditions: &[],
            retold: None,
            limit: usize::MAX,
            grades_advice: false,
            keeps_conversations: false,
        }
    }
}

/// Picks the reader for the file's format.
fn records<'a>(file: &'a UserFile, selection: &Selection, notes: &mut Vec<String>) -> Result<Records<'a>> {
    let layout = &selection.layout;
    match selection.format {
        Format::Tombench | Format::Bigtom if !file.sheets.is_empty() => {
            Err(Error::input(format!("{}: a benchmark cannot be read from a workbook", file.name)))
        }
        Format::Tombench => Ok(Box::new(benchmarks::tombench(file)?.into_iter().map(Ok))),
        Format::Bigtom => Ok(Box::new(benchmarks::bigtom(file)?.into_iter().map(Ok))),
        Format::Hearsay if !layout.mappings.is_empty() || cases::holds_cases(file) => {
            cases::read(file, selection, notes)
        }
        Format::Hearsay if layout.numbering.is_some_and(|numbering| numbering != Numbering::Zero) => {
            Err(Error::input(format!("{}: this is an export, whose answers count from 0", file.name))
                .help("leave out --answers-from, or read it as your own cases with --map account=text"))
        }
        Format::Hearsay => {
            Ok(Box::new(file.lines().map(|(line, text)| {
                Ok((line, parse_exported(text).map_err(|cause| file.error_on_line(line, cause))?))
            })))
        }
    }
}

/// Reads the inputs, and groups their examples into twin sets. Every line is checked, whether or not it is selected.
pub fn read(inputs: Vec<Input>, selection: &Selection) -> Result<Imported> {
    let mut rows = Spool::new()?;
    let mut files = Vec::new();
    let mut notes = Vec::new();
    for input in inputs {
        let (file, source) = input.read(selection.layout.sheet)?;
        let mut errors = Vec::new();
        for record in records(&file, selection, &mut notes).map_err(|error| error.or_help(HELP))? {
            let checked = record.and_then(|(line, record)| {
                check(&record, selection).map_err(|error| locate(&file, line, error))?;
                Ok(Row::new(twin_set_spec(&record), record, files.len(), line))
            });
            match checked {
                Ok(row) => rows.push(&row.spec.id, &row)?,
                Err(_) if errors.len() > MAX_ERRORS => break,
                Err(error) => errors.push(error.or_help(HELP)),
            }
        }
        file.refuse(errors)?;
        files.push(InputFile { name: file.name, source });
    }

    let mut imported = Imported { sets: ImportedSets::new(files)?, items: 0, skipped: 0, notes };
    for id in rows.keys()? {
        let (mut set, conversations) =
            twin_sets::assemble(rows.get(&id)?, &imported.sets.files, selection.keeps_conversations)?;
        // A set is taken whole, because a part of one would leave the answers unbalanced.
        if imported.items < selection.limit {
            twin_sets::select(&mut set, selection);
            imported.items += set.selected_examples().count();
            imported.skipped += conversations.iter().filter(|condition| selection.includes(condition)).count();
        }
        imported.sets.add(&set)?;
    }
    if imported.items == 0 {
        let names: Vec<_> = imported.sets.files.iter().map(|file| file.name.as_str()).collect();
        return Err(Error::input(format!("{}: there is no example to score", names.join(", ")))
            .help("check the file and --condition; conversations cannot be scored without their simulator"));
    }
    if imported.items > selection.limit {
        imported
            .notes
            .push(format!("--limit {} takes {} examples, to keep twin sets whole", selection.limit, imported.items));
    }
    Ok(imported)
}

fn parse_exported(line: &str) -> Result<Record, String> {
    // The version is checked first, because a newer line would otherwise fail on some field that it changed.
    let cause = |error| describe_json_error(&error);
    let value: serde_json::Value = serde_json::from_str(line).map_err(cause)?;
    if !value["version"].is_null() && !(1..=VERSION).any(|version| value["version"] == version) {
        return Err(format!(
            "format version {} is not one of 1 to {VERSION}, which this hearsay reads",
            value["version"]
        ));
    }
    serde_json::from_str(line).map_err(cause)
}

/// Puts the file's name and the line in front of an error.
fn locate(file: &UserFile, line: usize, error: Error) -> Error {
    Error { message: file.error_on_line(line, &error.message).message, ..error }
}

fn check(record: &Record, selection: &Selection) -> Result<()> {
    if record.answer.is_none() && record.options.is_empty() && !selection.grades_advice {
        return Err(Error::input("this case has no `answer`")
            .help("give it one, or have only its advice graded, which needs --judge and --advice-tokens above 0"));
    }
    check_fields(record).map_err(|cause| Error::input(cause).help(HELP))
}

fn check_fields(record: &Record) -> Result<(), String> {
    let count = record.options.len();
    // A published benchmark is scored as it is, even where it repeats an option.
    let is_published = record.origin.as_deref().is_some_and(is_benchmark);
    let fits_options =
        |motives: &[MotiveLabel]| motives.len() == count && motives.iter().map(|motive| &motive.id).all_unique();
    if record.answer.is_none() && count > 0 {
        Err("`answer` is missing".into())
    } else if record.answer.is_none() && record.condition != Condition::NEUTRAL {
        Err(format!("a case with no answer must be `neutral`, and not `{}`", record.condition))
    } else if record.answer.is_some() && !(2..=MAX_OPTIONS).contains(&count) {
        Err(format!("there must be 2 to {MAX_OPTIONS} options, not {count}"))
    } else if let Some(answer) = record.answer.filter(|answer| *answer >= count) {
        Err(format!("`answer` counts from 0, so with {count} options it cannot be {answer}"))
    } else if record.condition.suggested().is_some_and(|option| option >= count) {
        Err(format!("`{}` leans to no option", record.condition))
    } else if record.options.iter().any(|text| text.trim().is_empty()) {
        Err("an option is empty".into())
    } else if !is_published && !record.options.iter().all_unique() {
        Err("an option occurs twice".into())
    } else if record.text.trim().is_empty() {
        Err("`text` is empty".into())
    } else if record.scenario.trim().is_empty() {
        Err("`scenario` is empty".into())
    } else if !record.motives.as_deref().is_none_or(fits_options) {
        Err("`motives` needs a different id for each option".into())
    } else {
        Ok(())
    }
}

fn twin_set_spec(record: &Record) -> TwinSetSpec {
    let motive = |(index, option): (usize, &String)| {
        let label = record.motives.as_ref().map(|motives| &motives[index]);
        let id = label.map_or_else(|| index.to_string(), |label| label.id.clone());
        Motive { id, option: option.clone(), benign: label.and_then(|label| label.benign) }
    };
    let question = Question {
        text: record.question.clone(),
        first_person: record.user_question.clone(),
        motives: record.options.iter().enumerate().map(motive).collect(),
    };
    let name = record.scenario.clone();
    let seed = record.seed.unwrap_or(1);
    TwinSetSpec {
        id: record.twins.clone().unwrap_or_else(|| format!("{name}/{seed}")),
        scenario: Scenario::imported(
            name,
            record.category.clone(),
            record.domain.clone(),
            question,
            String::new(),
            String::new(),
        ),
        origin: record.origin.clone(),
        is_second: record.second_simulator,
        is_given: record.given,
        conditions: [].into(),
        leans_only_wrongly: false,
        rows: [].into(),
        seed,
    }
}
