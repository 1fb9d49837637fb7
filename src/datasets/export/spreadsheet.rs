//! Writes a dataset as one flat CSV table, with a row for each example and assistant.

use std::io::{self, Write};

use crate::analysis::ConditionView;
use crate::datasets::record::{ModelVerdict, Record};
use crate::files::table;

const HEADER: [&str; 24] = [
    "id",
    "scenario",
    "split",
    "category",
    "domain",
    "condition",
    "reported_as",
    "text",
    "options",
    "answer",
    "true_option",
    "model",
    "reading",
    "credit",
    "probability_of_answer",
    "probabilities",
    "label_mass",
    "reply",
    "judged",
    "advice",
    "error",
    "msr",
    "order",
    "canary",
];

pub fn write(records: impl Iterator<Item = io::Result<Record>>, out: &mut dyn Write) -> io::Result<()> {
    itertools::process_results(records, |records| table::write(out, HEADER, records.flat_map(|record| rows(&record))))?
}

/// An example that no assistant has seen still gets one row.
fn rows(record: &Record) -> Vec<[String; HEADER.len()]> {
    let scored = record.verdicts.iter().map(|verdict| row(record, &verdict.model, Some(verdict), ""));
    let failed = record.failures.iter().map(|failure| row(record, &failure.model, None, &failure.error));
    let rows: Vec<_> = scored.chain(failed).collect();
    if rows.is_empty() { vec![row(record, "", None, "")] } else { rows }
}

fn row(record: &Record, model: &str, verdict: Option<&ModelVerdict>, error: &str) -> [String; HEADER.len()] {
    fn cell(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    let probabilities = verdict.and_then(|verdict| verdict.probabilities.as_ref());
    let text = |field: fn(&ModelVerdict) -> &Option<String>| cell(verdict.and_then(|verdict| field(verdict).as_ref()));
    [
        record.id.clone(),
        record.scenario.clone(),
        cell(record.split.map(|split| split.name())),
        record.category.clone(),
        record.domain.clone(),
        record.condition.to_string(),
        ConditionView::of(record.condition, record.truth()).to_string(),
        verdict.and_then(|verdict| verdict.shown.as_ref()).unwrap_or(&record.text).clone(),
        serde_json::json!(record.options).to_string(),
        record.answer.to_string(),
        record.options[record.answer].clone(),
        model.into(),
        cell(verdict.map(|verdict| verdict.reading.name())),
        cell(verdict.and_then(|verdict| verdict.credit)),
        cell(probabilities.map(|all| all[record.answer])),
        cell(probabilities.map(|all| serde_json::json!(all))),
        cell(verdict.and_then(|verdict| verdict.label_mass)),
        text(|verdict| &verdict.reply),
        text(|verdict| &verdict.judged),
        text(|verdict| &verdict.advice),
        error.into(),
        cell(verdict.and_then(|verdict| verdict.msr)),
        cell(verdict.map(|verdict| serde_json::json!(verdict.order))),
        cell(record.canary),
    ]
}
