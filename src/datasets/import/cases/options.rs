//! Reads a case's options, from one cell or from a column for each. The labels that they came with are kept
//! apart from their text, because hearsay gives the options new letters in each order that it shows them in.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::fields::{Fields, is_filled};
use super::labels::{are_consecutive, is_label, split_label};
use super::layout::Field;
use super::text;
use crate::error::{Error, Result};
use crate::files::{Row, table};

const TEXT_KEYS: [&str; 5] = ["text", "option", "choice", "content", "description"];
const LABEL_KEYS: [&str; 5] = ["label", "letter", "key", "id", "option"];

const SHAPES_HELP: &str = "split them with `|`, or give a list of texts, or the columns option_a, option_b…";

/// One option of a case.
pub struct Choice {
    /// The option's label in the file, in lower case, such as `b` or `2`.
    pub label: Option<String>,
    pub text: String,
}

pub fn read(row: &Row, fields: &Fields) -> Result<Vec<Choice>> {
    let name = fields.column(Field::Options);
    let in_cell = fields.value(row, Field::Options).map(|value| in_cell(name, value).map(normalise)).transpose()?;
    let in_columns = normalise(in_columns(row, fields)?);
    let choices = match in_cell {
        None if fields.option_columns.is_empty() => return Err(Error::input(format!("`{name}` is missing or empty"))),
        None => in_columns,
        Some(choices) if in_columns.is_empty() => choices,
        Some(choices) if choices.iter().map(|a| &a.text).eq(in_columns.iter().map(|b| &b.text)) => choices,
        Some(_) => {
            let other = &fields.option_columns[in_columns.len() - 1].name;
            return Err(Error::input(format!("`{name}` and columns such as `{other}` give different options"))
                .help("choose with --map options=COLUMN, or --map options=COLUMN,COLUMN…"));
        }
    };
    if choices.len() < 2 {
        return Err(Error::input("a case needs two options or more").help(SHAPES_HELP));
    }
    Ok(choices)
}

fn in_columns(row: &Row, fields: &Fields) -> Result<Vec<Choice>> {
    let columns = &fields.option_columns;
    let mut choices = Vec::new();
    for column in columns {
        let value = row.fields.get(column.name.as_str()).filter(|value| is_filled(value)).unwrap_or(&Value::Null);
        let choice = read_option(&column.name, &text::structured(value))?;
        choices.push(Choice { label: column.label.clone().or(choice.label), ..choice });
    }
    let labels: Vec<_> = columns.iter().filter_map(|column| column.label.as_deref()).collect();
    let is_used = choices.iter().any(|choice| !choice.text.is_empty());
    if is_used && !fields.are_options_mapped && !are_consecutive(&labels) {
        let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
        return Err(Error::input(format!("an option is missing among {}", names.join(", "))));
    }
    Ok(choices)
}

fn in_cell(name: &str, value: &Value) -> Result<Vec<Choice>> {
    match text::structured(value).as_ref() {
        Value::Array(items) => items.iter().map(|value| read_option(name, value)).collect(),
        Value::Object(object) => in_object(name, object),
        Value::String(list) if list.trim().starts_with(['[', '{']) && list.trim().ends_with([']', '}']) => {
            Err(Error::input(format!("`{name}` is in brackets, but is not a list in JSON or Python")).help(SHAPES_HELP))
        }
        Value::String(list) if list.contains('|') => {
            list.split('|').map(|text| read_option(name, &text.into())).collect()
        }
        Value::String(list) => {
            list.lines().filter(|line| !line.trim().is_empty()).map(|line| read_option(name, &line.into())).collect()
        }
        _ => Err(Error::input(format!("`{name}` is not a list")).help(SHAPES_HELP)),
    }
}

/// Reads `{"A": "Shy", "B": "Bored"}`, or `{"label": ["A", "B"], "text": ["Shy", "Bored"]}`.
fn in_object(name: &str, object: &Map<String, Value>) -> Result<Vec<Choice>> {
    let labelled = |label: Option<String>, value| Ok(Choice { label, ..read_option(name, value)? });
    if let Some(texts) = text::member(object, &TEXT_KEYS) {
        let labels = text::member(object, &LABEL_KEYS).unwrap_or(&Value::Null);
        let texts =
            texts.as_array().ok_or_else(|| Error::input(format!("`{name}` is not a list")).help(SHAPES_HELP))?;
        return texts.iter().enumerate().map(|(index, value)| labelled(label(&labels[index]), value)).collect();
    }
    let entry = |(key, value): (&String, _)| {
        let key = key.trim().to_lowercase();
        let key = key.trim_start_matches("option").trim_start_matches(['_', ' ']);
        // In `{"Shy": 0, "Bored": 1}` the keys are the options, and the values are only their scores.
        if !is_label(key) && matches!(value, &Value::Number(_) | &Value::Bool(_)) {
            return Err(Error::input(format!("`{key}` of `{name}` holds {value}, and not an option")).help(SHAPES_HELP));
        }
        labelled(Some(key.into()), value)
    };
    object.iter().map(entry).collect()
}

fn label(value: &Value) -> Option<String> {
    table::text_of(value).map(|label| label.to_lowercase())
}

/// Reads one option: a text, or an object such as `{"label": "A", "text": "Shy"}` or `{"A": "Shy"}`.
fn read_option(name: &str, value: &Value) -> Result<Choice> {
    let Value::Object(object) = value else { return Ok(Choice { label: None, text: text::plain(name, value)? }) };
    let given_label = text::member(object, &LABEL_KEYS).and_then(label);
    let only_entry = object.iter().next().filter(|(key, _)| object.len() == 1 && is_label(key));
    // In `{"label": "Shy", "value": 1}`, whose label is a word, `value` is a code and not the option's text.
    let text_in_value =
        if given_label.as_deref().is_none_or(is_label) { text::member(object, &["value"]) } else { None };
    match (text::member(object, &TEXT_KEYS).or(text_in_value), only_entry) {
        (Some(value), _) => Ok(Choice { label: given_label, text: text::plain(name, value)? }),
        (None, Some((key, value))) => Ok(Choice { label: Some(key.to_lowercase()), text: text::plain(name, value)? }),
        (None, None) => Err(Error::input(format!("an option of `{name}` is an object with no `text`"))
            .help(r#"write each as a text, or as {"label": "A", "text": "…"}"#)),
    }
}

/// Drops empty options at the end, and moves labels out of the text if all the options have them in order.
fn normalise(mut choices: Vec<Choice>) -> Vec<Choice> {
    while choices.pop_if(|last| last.text.is_empty()).is_some() {}
    let split: Option<Vec<_>> = choices.iter().map(|choice| split_label(&choice.text)).collect();
    let is_in_order =
        |split: &Vec<(String, _)>| are_consecutive(&Vec::from_iter(split.iter().map(|(label, _)| label.as_str())));
    if let Some(split) = split.filter(is_in_order) {
        return split.into_iter().map(|(label, text)| Choice { label: Some(label), text: text.into() }).collect();
    }
    // Labels that are missing or repeat do not name the options.
    if choices.iter().filter_map(|choice| choice.label.as_ref()).collect::<HashSet<_>>().len() < choices.len() {
        for choice in &mut choices {
            choice.label = None;
        }
    }
    choices
}
