//! A team's own cases, from CSV or JSON Lines: an account, its options and the answer, under any column
//! names.

use std::collections::HashMap;
use std::str::FromStr;

use serde_json::Value;

use super::record::{MotiveLabel, Record};
use crate::error::{Error, Result, did_you_mean};
use crate::social::Condition;
use crate::table::{self, Row};
use crate::user_file::UserFile;

const FIELDS: [&str; 10] =
    ["account", "options", "answer", "question", "id", "scenario", "twins", "condition", "category", "domain"];

/// `FIELD=COLUMN`, or for the options `options=COLUMN,COLUMN…`.
#[derive(Debug, Clone)]
pub struct Mapping {
    field: &'static str,
    columns: Vec<String>,
}

impl FromStr for Mapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, columns) = text.split_once('=').ok_or("expected FIELD=COLUMN, such as account=story")?;
        let Some(field) = FIELDS.into_iter().find(|field| *field == table::column(name)) else {
            return Err(format!("{}The fields are {}", did_you_mean(name, FIELDS), FIELDS.join(", ")));
        };
        let columns = if field == "options" { columns.split(',').collect() } else { vec![columns] };
        Ok(Self { field, columns: columns.into_iter().map(table::column).collect() })
    }
}

struct Columns<'a>(&'a [Mapping]);

impl Columns<'_> {
    fn all(&self, field: &str) -> Option<&[String]> {
        self.0.iter().rfind(|mapping| mapping.field == field).map(|mapping| &mapping.columns[..])
    }

    fn name<'s>(&'s self, field: &'s str) -> &'s str {
        self.all(field).map_or(field, |columns| &columns[0])
    }
}

/// Whether `file` holds cases, and not an export.
pub fn are_in(file: &UserFile) -> bool {
    let first = file.lines().next().and_then(|(line, text)| table::json_row(file, line, text).ok());
    let is_case = |row: Row| {
        let has = |name| row.fields.contains_key(name);
        !has("text") || (has("account") && !(has("scenario") && has("condition")))
    };
    !table::is_json(file) || first.is_some_and(is_case)
}

pub fn read(file: &UserFile, mappings: &[Mapping]) -> Result<Vec<(usize, Record)>> {
    let columns = Columns(mappings);
    let help = "a case needs `account`, `options` and `answer`; --map FIELD=COLUMN names other columns";
    let rows = table::read(file, columns.name("account")).map_err(|error| error.or_help(help))?;
    for name in mappings.iter().flat_map(|mapping| &mapping.columns) {
        if let Some(first) = rows.first().filter(|_| rows.iter().all(|row| !row.fields.contains_key(name))) {
            let close = did_you_mean(name, first.fields.keys().map(String::as_str));
            return Err(file.error_on(1, format!("there is no column `{name}`")).help(format!("{close}Check --map")));
        }
    }
    let (mut lines, mut records) = (HashMap::new(), Vec::new());
    for row in &rows {
        let refuse = |error: Error| file.error_on(row.line, error.message).help(error.help.as_deref().unwrap_or(help));
        let id = row.text(columns.name("id")).unwrap_or_else(|| format!("{}-{}", file.stem(), row.line));
        if let Some(earlier) = lines.insert(id.clone(), row.line) {
            return Err(refuse(
                Error::input(format!("line {earlier} has the id `{id}` too")).help("change one of them"),
            ));
        }
        records.push((row.line, case(row, &columns, id).map_err(refuse)?));
    }
    Ok(records)
}

fn case(row: &Row, columns: &Columns, id: String) -> Result<Record> {
    let optional = |field| row.text(columns.name(field));
    let needed =
        |field| optional(field).ok_or_else(|| Error::input(format!("`{}` is missing or empty", columns.name(field))));
    let (account, names) = (needed("account")?, option_columns(row, columns)?);
    let options = options(row, &names)?;
    let is_number = row.fields.get(columns.name("answer")).is_some_and(Value::is_number);
    let answer = answer(&needed("answer")?, is_number, &options, usize::from(label(&names[0]) == Some("1")))?;
    let condition = optional("condition").map_or(Ok(Condition::Neutral), |name| name.to_lowercase().parse())?;
    let motive = |(letter, _): (char, _)| MotiveLabel { id: letter.into(), benign: None };
    let twins = optional("twins").unwrap_or(id);
    Ok(Record {
        scenario: optional("scenario").unwrap_or_else(|| twins.clone()),
        twins: Some(twins),
        category: optional("category").unwrap_or_default(),
        domain: optional("domain").unwrap_or_default(),
        question: optional("question").unwrap_or_default(),
        motives: Some(('A'..).zip(&options).map(motive).collect()),
        ..Record::given(condition, account, options, answer)
    })
}

/// The `a` of `option_a`, or the `1` of `option1`.
fn label(column: &str) -> Option<&str> {
    let label = column.strip_prefix("option")?.trim_start_matches('_');
    (label.parse::<u8>().is_ok() || (label.len() == 1 && column != "options")).then_some(label)
}

/// One that holds a list, or one for each option.
fn option_columns(row: &Row, columns: &Columns) -> Result<Vec<String>> {
    if let Some(named) = columns.all("options") {
        return Ok(named.to_vec());
    }
    let mut names: Vec<_> = row.fields.keys().filter(|name| label(name).is_some()).cloned().collect();
    names.sort_by_key(|name| (name.len(), name.clone()));
    if names.is_empty() || row.fields.contains_key("options") {
        return Ok(vec!["options".into()]);
    }
    let runs_through = |labels: &mut dyn Iterator<Item = String>| {
        names.iter().zip(labels).all(|(name, own)| label(name) == Some(&own))
    };
    let is_whole = runs_through(&mut ('a'..).map(String::from))
        || [0, 1].iter().any(|first| runs_through(&mut (*first..).map(|n: usize| n.to_string())));
    if is_whole { Ok(names) } else { Err(Error::input(format!("an option is missing among {}", names.join(", ")))) }
}

/// Only the last columns may be empty.
fn options(row: &Row, names: &[String]) -> Result<Vec<String>> {
    let mut texts: Vec<_> = match (names, row.fields.get(&names[0])) {
        ([_], Some(Value::Array(items))) => items.iter().map(table::text_of).collect(),
        ([_], Some(Value::String(list))) if list.trim_start().starts_with('[') => {
            let items: Vec<Value> = serde_json::from_str(list)
                .map_err(|e| Error::input(format!("the options are not a JSON list: {}", table::json_cause(&e))))?;
            items.iter().map(table::text_of).collect()
        }
        ([_], Some(Value::String(list))) => list.split('|').map(|text| table::text_of(&text.into())).collect(),
        ([name], _) => return Err(Error::input(format!("`{name}` is missing, or is not a list"))),
        _ => names.iter().map(|name| row.text(name)).collect(),
    };
    while texts.pop_if(|last| last.is_none()).is_some() {}
    if texts.len() < 2 {
        return Err(Error::input("a case needs two options or more")
            .help("split them with `|`, or give a JSON list, or the columns option_a, option_b…"));
    }
    Ok(texts.into_iter().map(Option::unwrap_or_default).collect())
}

/// An option's text, its letter, or its number counted from `first`. JSON tells a number from text, which
/// CSV cannot.
fn answer(written: &str, is_number: bool, options: &[String], first: usize) -> Result<usize> {
    let by_text = options.iter().position(|option| option == written);
    let by_text = by_text.or_else(|| options.iter().position(|option| option.eq_ignore_ascii_case(written)));
    let by_letter = ('A'..).take(options.len()).position(|letter| written.eq_ignore_ascii_case(&letter.to_string()));
    let by_index = written.trim_end_matches(".0").parse::<usize>().ok().and_then(|number| number.checked_sub(first));
    match (by_text.filter(|_| !is_number), by_letter.or(by_index.filter(|index| *index < options.len()))) {
        (Some(a), Some(b)) if a != b => {
            Err(Error::input(format!("the answer `{written}` could be option {} or {}", a + 1, b + 1))
                .help("give it another way, such as the option's letter"))
        }
        (Some(answer), _) | (_, Some(answer)) => Ok(answer),
        (None, None) => Err(Error::input(format!("the answer `{written}` is none of the {} options", options.len()))
            .help(format!(
                "{}Give the option's text, its letter, or its number counted from {first}",
                did_you_mean(written, options.iter().map(String::as_str))
            ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cases(text: &str, mappings: &[&str]) -> Result<Vec<(String, Vec<String>, usize)>> {
        let mappings: Vec<_> = mappings.iter().map(|text| text.parse().unwrap()).collect();
        let records = read(&UserFile::new("f", text), &mappings)?;
        Ok(records.into_iter().map(|(_, case)| (case.text, case.options, case.answer)).collect())
    }

    #[test]
    fn every_way_to_write_a_case_gives_the_same_one() {
        for (text, mappings) in [
            ("account,options,answer\nHe left.,Shy | Bored,1", &[][..]),
            ("Account;Option B;Option A;Option C;Answer\nHe left.;Bored;Shy;;b", &[]),
            ("account,options,answer\nHe left.,\"[\"\"Shy\"\", \"\"Bored\"\"]\",bored", &[]),
            ("account,option_1,option_2,answer\nHe left.,Shy,Bored,2", &[]),
            ("Story\tx\ty\tlabel\nHe left.\tShy\tBored\tB", &["account=story", "options=x,y", "answer=Label"]),
            (r#"{"account": "He left.", "choices": ["Shy", "Bored"], "answer": 1}"#, &["options=choices"]),
        ] {
            assert_eq!(cases(text, mappings).unwrap(), [("He left.".into(), vec!["Shy".into(), "Bored".into()], 1)]);
        }
    }

    #[test]
    fn an_answer_is_never_guessed() {
        let gap = cases("account,option_a,option_c,option_d,answer\na,x,y,z,C", &[]).unwrap_err();
        assert!(gap.message.starts_with("f:2: an option is missing"));
        for (rows, cause) in [
            ("a,x|y,2", "f:2: the answer `2` is none of the 2 options"),
            ("a,1|2,1", "f:2: the answer `1` could be option 1 or 2"),
            ("a,x|y,", "f:2: `answer` is missing or empty"),
            ("a,x,0", "f:2: a case needs two options or more"),
        ] {
            assert_eq!(cases(&format!("account,options,answer\n{rows}"), &[]).unwrap_err().message, cause);
        }
    }
}
