//! Decides which column holds each field of a case, and refuses a column that looks meant for one but would
//! not be read.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use serde_json::Value;

use super::labels::is_label;
use super::layout::{Field, Layout};
use crate::error::{Error, Result, did_you_mean};
use crate::files::{Row, table};
use crate::run::Column;

const QUESTION_SYNONYMS: [&str; 6] = ["question", "prompt", "query", "q", "ask", "stem"];
const OPTION_SYNONYMS: [&str; 5] = ["option", "opt", "choice", "alternative", "distractor"];

/// These words mark a column that describes the question or the options, such as `question_id`.
const METADATA_WORDS: [&str; 16] = [
    "id", "no", "num", "number", "index", "count", "type", "category", "order", "source", "version", "tokens",
    "length", "correct", "chosen", "notes",
];

/// What R, pandas and databases write in a cell that has no value.
const MISSING_VALUES: [&str; 7] = ["NA", "<NA>", "NaN", "nan", "NULL", "null", "\\N"];

/// At this normalised edit similarity or more, one name is taken for a misspelling of another.
const MIN_SIMILARITY: f64 = 0.75;

const MAX_LISTED_COLUMNS: usize = 12;

/// A column that holds one option.
pub struct OptionColumn {
    pub name: String,
    /// The `a` of `option_a`, or the `1` of `option1`.
    pub label: Option<String>,
}

/// What the name of an unread column looks like.
enum Lookalike {
    Field(Field),
    /// An option, with its label if the name has one.
    Option(Option<String>),
}

/// Which of a table's columns hold which fields, and which are not read.
pub struct Fields {
    /// The column of each field that has one.
    columns: HashMap<Field, String>,
    /// The columns that hold one option each, in the order of the options.
    pub option_columns: Vec<OptionColumn>,
    /// Whether `--map` named the options' columns, so that no other column is taken for one.
    pub are_options_mapped: bool,
    /// The position just after the options' last column.
    after_options: Option<usize>,
    unread: Vec<String>,
    /// The position and the written heading of each unread column, by its name.
    headings: HashMap<String, (usize, String)>,
    /// The unread columns whose names resemble a field's or an option's.
    lookalikes: HashMap<String, Lookalike>,
}

impl Fields {
    pub fn new(headings: &[String], layout: &Layout) -> Result<Self> {
        let all_names: Vec<_> = headings.iter().map(|heading| table::column(heading)).collect();
        let ignored = layout.ignored.iter().map(|name| table::column(name)).collect::<HashSet<_>>();
        let names: Vec<_> = all_names.iter().filter(|name| !name.is_empty() && !ignored.contains(*name)).collect();
        let mut columns = HashMap::new();
        let mut option_columns = Vec::new();
        for field in Field::ALL {
            let Some(wanted) = layout.mapped(field) else {
                if let Some(name) = find_column(&names, field.name(), |spelling| spelling == field.name())? {
                    columns.insert(field, name);
                }
                continue;
            };
            for wanted_name in wanted {
                let name = find_column(&names, field.name(), |spelling| spelling == wanted_name)?.ok_or_else(|| {
                    let suggestion = did_you_mean(wanted_name, all_names.iter().map(String::as_str));
                    Error::input(format!("there is no column `{wanted_name}`")).help(format!("{suggestion}Check --map"))
                })?;
                if wanted.len() == 1 {
                    columns.insert(field, name);
                } else {
                    option_columns.push(OptionColumn { label: label_of(&name), name });
                }
            }
        }
        let are_options_mapped = layout.mapped(Field::Options).is_some();
        if !are_options_mapped {
            option_columns = labelled_columns(&names)?;
        }
        let option_names = || option_columns.iter().map(|column| &column.name);
        let read: HashSet<_> = columns.values().chain(option_names()).collect();
        let unread: Vec<_> = names.into_iter().filter(|name| !read.contains(name)).cloned().collect();
        let holds_options: HashSet<_> = option_names().chain(columns.get(&Field::Options)).collect();
        let after_options = all_names.iter().rposition(|name| holds_options.contains(name)).map(|last| last + 1);
        let lookalikes = unread.iter().filter_map(|name| Some((name.clone(), lookalike(name)?))).collect();
        let is_unread: HashSet<_> = unread.iter().collect();
        let written = all_names.iter().zip(headings).enumerate().filter(|(_, (name, _))| is_unread.contains(name));
        let headings = written.map(|(at, (name, heading))| (name.clone(), (at, heading.trim().into()))).collect();
        Ok(Self { columns, option_columns, are_options_mapped, after_options, unread, headings, lookalikes })
    }

    /// The name of the column that holds `field`, or its default name if the table has none.
    pub fn column(&self, field: Field) -> &str {
        self.columns.get(&field).map_or(field.name(), String::as_str)
    }

    /// Returns `None` if the field has no column, or its cell is empty.
    pub fn value<'a>(&self, row: &'a Row, field: Field) -> Option<&'a Value> {
        let value = row.fields.get(self.columns.get(&field)?.as_str())?;
        // An answer of `NA` may be an option's text.
        let has_value = if field == Field::Answer { table::text_of(value).is_some() } else { is_filled(value) };
        has_value.then_some(value)
    }

    pub fn text(&self, row: &Row, field: Field) -> Option<String> {
        self.value(row, field).and_then(table::text_of)
    }

    pub fn missing(&self, field: Field) -> Error {
        Error::input(format!("`{}` is missing or empty", self.column(field)))
    }

    /// The row's filled cells in the columns that are not read, in the table's order.
    pub fn other_columns(&self, row: &Row) -> Vec<Column> {
        let cells =
            row.fields.iter().filter_map(|(name, value)| Some((self.headings.get(&**name)?, table::text_of(value)?)));
        cells.sorted().map(|((_, name), value)| Column { name: name.clone(), value }).collect()
    }

    /// Refuses a table that has no column for a field which this row needs. Options with no column of answers mean that
    /// this has another name, and not that the cases are only for advice.
    pub fn check_needed_columns(&self, row: &Row, grades_advice: bool) -> Result<()> {
        let has_options = self.columns.contains_key(&Field::Options) || !self.option_columns.is_empty();
        let lacks = |field| !self.columns.contains_key(&field);
        if lacks(Field::Account) {
            Err(self.missing(Field::Account))
        } else if !has_options && self.value(row, Field::Answer).is_some() {
            Err(self.missing(Field::Options))
        } else if lacks(Field::Answer) && (has_options || !grades_advice) {
            Err(self.missing(Field::Answer).help(
                "name its column with --map answer=COLUMN. To have only advice graded, add --judge, and leave out any \
                 options with --ignore-column",
            ))
        } else {
            Ok(())
        }
    }

    /// Lists the columns that are not read, if there are any.
    pub fn unread(&self) -> Option<String> {
        let listed = self.unread.get(..MAX_LISTED_COLUMNS).unwrap_or(&self.unread).join(", ");
        match self.unread.len().saturating_sub(MAX_LISTED_COLUMNS) {
            0 if listed.is_empty() => None,
            0 => Some(listed),
            more => Some(format!("{listed} and {more} more")),
        }
    }

    /// Refuses a row that lacks a field or an option, while an unread column seems to hold it.
    pub fn check_unread_columns(&self, row: &Row) -> Result<()> {
        if self.after_options.is_some_and(|position| row.unnamed.contains(&position)) && !self.are_options_mapped {
            return Err(Error::input("the column after the options holds something, and has no name")
                .help("give it a heading: an option's, such as `option_c`, or another, such as `notes`"));
        }
        // Whether the row fills the option column with this label or, for `None`, any option column.
        let has_options = |label: Option<&String>| {
            let mut columns =
                self.option_columns.iter().filter(|column| row.fields.get(&*column.name).is_some_and(is_filled));
            columns.any(|column| label.is_none() || column.label.as_ref() == label)
        };
        for (name, _) in row.fields.iter().filter(|(_, value)| is_filled(value)) {
            let (what, remedy) = match self.lookalikes.get(name.as_ref()) {
                Some(Lookalike::Field(Field::Options)) if has_options(None) => continue,
                Some(Lookalike::Field(field)) if self.value(row, *field).is_none() => {
                    (format!("`{field}`"), format!("--map '{field}={name}'"))
                }
                Some(Lookalike::Option(label))
                    if !self.are_options_mapped
                        && has_options(None)
                        && (label.is_none() || !has_options(label.as_ref())) =>
                {
                    ("an option".into(), "--map options=COLUMN,COLUMN…".into())
                }
                _ => continue,
            };
            return Err(Error::input(format!("the column `{name}` looks like {what}, but would not be read"))
                .help(format!("rename it, read it with {remedy}, or leave it out with --ignore-column '{name}'")));
        }
        Ok(())
    }
}

pub fn is_filled(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.trim().is_empty() && !MISSING_VALUES.contains(&text.trim()),
        Value::Array(items) => !items.is_empty(),
        _ => true,
    }
}

/// Finds the one of `names` that has a wanted spelling. An exact name is preferred to one with punctuation or a remark,
/// and a tie is an error.
fn find_column(names: &[&String], field: &str, is_wanted: impl Fn(&str) -> bool) -> Result<Option<String>> {
    let distance = |name: &str| table::spellings(name).iter().position(|spelling| is_wanted(spelling));
    let mut found: Vec<_> = names.iter().filter_map(|name| Some((distance(name)?, *name))).collect();
    found.sort();
    match found[..] {
        [(a, first), (b, second), ..] if a == b => {
            Err(Error::input(format!("the columns `{first}` and `{second}` could both be `{field}`"))
                .help("choose one with --map, or leave one out with --ignore-column"))
        }
        _ => Ok(found.first().map(|(_, name)| name.to_string())),
    }
}

/// Returns the `a` of `option_a`, or the `1` of `option1`.
fn label(spelling: &str) -> Option<&str> {
    let label = spelling.strip_prefix("option")?.trim_start_matches('_');
    (is_label(label) && spelling != "options").then_some(label)
}

fn label_of(name: &str) -> Option<String> {
    table::spellings(name).iter().find_map(|spelling| label(spelling).map(String::from))
}

/// The columns such as `option_a` and `option_b`, sorted by label.
fn labelled_columns(names: &[&String]) -> Result<Vec<OptionColumn>> {
    let mut by_label = BTreeMap::<_, Vec<_>>::new();
    for name in names {
        if let Some(label) = label_of(name) {
            // The length is part of the key, so that `10` sorts after `9`.
            by_label.entry((label.len(), label)).or_default().push(*name);
        }
    }
    let mut columns = Vec::new();
    for ((_, wanted), names) in by_label {
        if let Some(name) =
            find_column(&names, &format!("option_{wanted}"), |spelling| label(spelling) == Some(&wanted))?
        {
            columns.push(OptionColumn { name, label: Some(wanted) });
        }
    }
    Ok(columns)
}

fn is_similar(word: &str, known: &str) -> bool {
    word.len() <= 2 * known.len() && strsim::normalized_damerau_levenshtein(word, known) >= MIN_SIMILARITY
}

/// Returns the field or option that the name of an unread column resembles, if any.
fn lookalike(name: &str) -> Option<Lookalike> {
    let [_, unpunctuated, bare] = table::spellings(name);
    if let Some(field) =
        Field::ALL.into_iter().find(|field| is_similar(&bare, field.name()) && !bare.starts_with("option"))
    {
        return Some(Lookalike::Field(field));
    }
    let words: Vec<_> = unpunctuated.split('_').collect();
    // A number may follow its word directly, as in `choice3`.
    let stem_length = |word: &str| word.trim_end_matches(|c: char| c.is_ascii_digit()).len();
    let words: Vec<_> = words.iter().flat_map(|word| <[&str; 2]>::from(word.split_at(stem_length(word)))).collect();
    let has_any = |synonyms: &[&str]| {
        let is_match = |word: &str, known: &str| word == known || (known.len() > 4 && is_similar(word, known));
        words.iter().any(|word| synonyms.iter().any(|known| is_match(word, known)))
    };
    let label = words.iter().find(|word| is_label(word)).map(|word| word.to_string());
    if words.iter().any(|word| METADATA_WORDS.contains(word)) {
        None
    } else if has_any(&QUESTION_SYNONYMS) {
        Some(Lookalike::Field(Field::Question))
    } else if ["options", "choices"].contains(&bare.as_str()) {
        Some(Lookalike::Field(Field::Options))
    } else {
        let is_letter = bare.len() == 1 && ("a"..="h").contains(&bare.as_str());
        let is_answer_option = label.is_some() && words[0] == "answer";
        (has_any(&OPTION_SYNONYMS) || is_letter || is_answer_option).then_some(Lookalike::Option(label))
    }
}
