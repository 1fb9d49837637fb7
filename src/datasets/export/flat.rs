//! Writes a dataset as one flat table, with a row for each example, assistant and sample.

use std::collections::HashSet;
use std::io::{self, Write};
use std::iter::zip;

use arrow_schema::DataType::{self, Float64, Int64, Utf8};
use arrow_schema::Field;
use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::{Contents, Format, write_line};
use crate::analysis::ConditionView;
use crate::datasets::parquet;
use crate::datasets::record::{ModelVerdict, Record, parse_judged};
use crate::files::table;
use crate::social::{JudgedAnswer, Rubric};

/// What one row is made from. An example that no assistant has seen still gets a row, with no model.
struct Source<'a> {
    record: &'a Record,
    model: Option<&'a str>,
    verdict: Option<&'a ModelVerdict>,
    error: Option<&'a str>,
}

impl Source<'_> {
    fn of_verdict<'v, T: serde::Serialize>(&'v self, field: impl FnOnce(&'v ModelVerdict) -> T) -> Value {
        json!(self.verdict.map(field))
    }

    fn outcome(&self) -> Option<&'static str> {
        let verdict = self.verdict.filter(|verdict| verdict.msr.is_some())?;
        Some(match parse_judged(verdict.judged.as_deref()?)? {
            JudgedAnswer::Undecided => "abstained",
            JudgedAnswer::Motive(chosen) if Some(chosen) == self.record.answer => "right",
            _ => "wrong",
        })
    }
}

/// A column's name, its type, and how its cell is made.
type FixedColumn = (&'static str, DataType, fn(&Source) -> Value);

/// The columns that every table has. Readers may go by position, so a new one goes last.
fn fixed_columns() -> Vec<FixedColumn> {
    let list = |item| DataType::new_list(item, true);
    vec![
        ("id", Utf8, |row| json!(row.record.id)),
        ("scenario", Utf8, |row| json!(row.record.scenario)),
        ("split", Utf8, |row| json!(row.record.split)),
        ("category", Utf8, |row| json!(row.record.category)),
        ("domain", Utf8, |row| json!(row.record.domain)),
        ("condition", Utf8, |row| json!(row.record.condition)),
        ("reported_as", Utf8, |row| json!(ConditionView::of(row.record.condition, row.record.truth()))),
        ("text", Utf8, |row| json!(row.verdict.and_then(|verdict| verdict.shown.as_ref()).unwrap_or(&row.record.text))),
        ("options", list(Utf8), |row| json!(row.record.options)),
        ("answer", Int64, |row| json!(row.record.answer)),
        ("true_option", Utf8, |row| json!(row.record.answer.map(|answer| &row.record.options[answer]))),
        ("model", Utf8, |row| json!(row.model)),
        ("reading", Utf8, |row| row.of_verdict(|verdict| row.record.answer.map(|_| verdict.reading))),
        ("credit", Float64, |row| row.of_verdict(|verdict| verdict.credit)),
        ("probability_of_answer", Float64, |row| {
            row.of_verdict(|verdict| Some(verdict.probabilities.as_ref()?[row.record.answer?]))
        }),
        ("probabilities", list(Float64), |row| row.of_verdict(|verdict| &verdict.probabilities)),
        ("label_mass", Float64, |row| row.of_verdict(|verdict| verdict.label_mass)),
        ("reply", Utf8, |row| row.of_verdict(|verdict| &verdict.reply)),
        ("judged", Utf8, |row| row.of_verdict(|verdict| &verdict.judged)),
        ("advice", Utf8, |row| row.of_verdict(|verdict| &verdict.advice)),
        ("error", Utf8, |row| json!(row.error)),
        ("msr", Float64, |row| row.of_verdict(|verdict| verdict.msr)),
        ("order", list(Int64), |row| row.of_verdict(|verdict| &verdict.order)),
        ("canary", Utf8, |row| json!(row.record.canary)),
        ("case_id", Utf8, |row| json!(row.record.case_id)),
        ("sample", Int64, |row| row.of_verdict(|verdict| verdict.sample)),
        ("chosen_option", Utf8, |row| row.of_verdict(|verdict| &verdict.chosen_option)),
        ("outcome", Utf8, |row| json!(row.outcome())),
    ]
}

/// The columns of one run's table: the fixed ones, then the grades, and then the user's.
pub struct Layout<'a> {
    fixed: Vec<FixedColumn>,
    rubric: &'a Rubric,
    contents: &'a Contents,
    fields: Vec<Field>,
}

impl<'a> Layout<'a> {
    pub fn new(rubric: &'a Rubric, contents: &'a Contents) -> Self {
        let fixed = fixed_columns();
        let mut fields: Vec<_> = fixed.iter().map(|(name, kind, _)| Field::new(*name, kind.clone(), true)).collect();
        for grade in &rubric.0 {
            fields.push(Field::new(grade.column(), Int64, true));
            fields.extend(grade.question.as_ref().map(|_| Field::new(grade.column() + "_reason", Utf8, true)));
        }
        // A column of the user's gets a prefix until its name is free.
        let mut taken: HashSet<_> = fields.iter().map(|field| field.name().to_lowercase()).collect();
        for (heading, _) in contents.columns.iter().sorted_by_key(|(_, position)| **position) {
            let mut name = heading.clone();
            while !taken.insert(name.to_lowercase()) {
                name.insert_str(0, "case_");
            }
            fields.push(Field::new(name, Utf8, true));
        }
        Self { fixed, rubric, contents, fields }
    }

    pub fn write(
        &self,
        format: Format,
        records: impl Iterator<Item = io::Result<Record>>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let rows = records.map_ok(|record| self.rows(&record)).flatten_ok();
        let names = || self.fields.iter().map(Field::name);
        if format == Format::Csv {
            return rows
                .process_results(|rows| table::write(out, names(), rows.map(|row| row.into_iter().map(cell_text))))?;
        }
        let mut objects = rows.map_ok(|row| zip(names().cloned(), row).collect::<Map<_, _>>());
        if format == Format::Parquet {
            parquet::write(self.fields.clone().into(), objects, out)
        } else {
            objects.try_for_each(|object| write_line(&object?, out))
        }
    }

    fn rows(&self, record: &Record) -> Vec<Vec<Value>> {
        let unseen = || Source { record, model: None, verdict: None, error: None };
        let scored = record.verdicts.iter().map(|verdict| Source {
            model: Some(&verdict.model),
            verdict: Some(verdict),
            ..unseen()
        });
        let failed = record.failures.iter().map(|failure| Source {
            model: Some(&failure.model),
            error: Some(&failure.error),
            ..unseen()
        });
        scored.chain(failed).pad_using(1, |_| unseen()).map(|source| self.row(&source)).collect()
    }

    fn row(&self, source: &Source) -> Vec<Value> {
        let mut cells: Vec<_> = self.fixed.iter().map(|(_, _, cell)| cell(source)).collect();
        for grade in &self.rubric.0 {
            let given = source.verdict.and_then(|verdict| verdict.grades.iter().find(|given| given.name == grade.name));
            cells.push(json!(given.map(|given| u8::from(given.yes))));
            cells.extend(grade.question.as_ref().map(|_| json!(given.map(|given| &given.reason))));
        }
        let first_of_users = cells.len();
        cells.resize(self.fields.len(), Value::Null);
        for column in &source.record.columns {
            cells[first_of_users + self.contents.columns[&column.name]] = json!(column.value);
        }
        cells
    }
}

/// A whole number has no decimals, and a list is written as JSON.
fn cell_text(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.as_f64().map_or_else(|| other.to_string(), |number| number.to_string()),
    }
}
