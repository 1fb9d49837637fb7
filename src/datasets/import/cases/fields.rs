//! Decides which column holds each field of a case, and refuses a column that looks meant for one but would
//! not be read.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::str::FromStr;

use serde_json::Value;

use super::Layout;
use super::labels::is_label;
use crate::error::{Error, Result, did_you_mean};
use crate::files::{Row, table};

const FIELDS: [&str; 10] =
    ["account", "options", "answer", "question", "id", "scenario", "twins", "condition", "category", "domain"];

const QUESTION_SYNONYMS: [&str; 6] = ["question", "prompt", "query", "q", "ask", "stem"];
const OPTION_SYNONYMS: [&str; 5] = ["option", "opt", "choice", "alternative", "distractor"];

/// These words mark a column that describes the question or the options, such as `question_id`.
const METADATA: [&str; 16] = [
    "id", "no", "num", "number", "index", "count", "type", "category", "order", "source", "version", "tokens",
    "length", "correct", "chosen", "notes",
];

/// What R, pandas and databases write in a cell that has no value.
const MISSING: [&str; 7] = ["NA", "<NA>", "NaN", "nan", "NULL", "null", "\\N"];

/// The least normalised edit similarity at which one name is taken for a misspelling of another.
const MIN_SIMILARITY: f64 = 0.75;

const MAX_LISTED_COLUMNS: usize = 12;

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

/// The columns that the last `--map` of `field` names.
pub fn mapped<'a>(layout: &Layout<'a>, field: &str) -> Option<&'a [String]> {
    layout.mappings.iter().rfind(|mapping| mapping.field == field).map(|mapping| &mapping.columns[..])
}

/// A column that holds one option.
pub struct OptionColumn {
    pub name: String,
    /// The `a` of `option_a`, or the `1` of `option1`.
    pub label: Option<String>,
}

/// What the name of an unread column looks like.
enum Lookalike {
    Field(&'static str),
    /// An option, with its label if the name has one.
    Option(Option<String>),
}

pub struct Fields {
    /// The column of each field that has one.
    columns: HashMap<&'static str, String>,
    /// In the order of the options.
    pub option_columns: Vec<OptionColumn>,
    /// Whether `--map` named the options' columns, so that no other column is taken for one.
    pub are_options_mapped: bool,
    /// The position just after the options' last column.
    after_options: Option<usize>,
    unread: Vec<String>,
    lookalikes: HashMap<String, Lookalike>,
}

impl Fields {
    pub fn new(headings: &[String], layout: &Layout) -> Result<Self> {
        let all: Vec<_> = headings.iter().map(|heading| table::column(heading)).collect();
        let ignored = layout.ignored.iter().map(|name| table::column(name)).collect::<HashSet<_>>();
        let names: Vec<_> = all.iter().filter(|name| !name.is_empty() && !ignored.contains(*name)).collect();
        let mut columns = HashMap::new();
        let mut option_columns = Vec::new();
        for field in FIELDS {
            let Some(wanted) = mapped(layout, field) else {
                columns.extend(closest(&names, field, |spelling| spelling == field)?.map(|name| (field, name)));
                continue;
            };
            for wanted_name in wanted {
                let name = closest(&names, field, |spelling| spelling == wanted_name)?.ok_or_else(|| {
                    let close = did_you_mean(wanted_name, all.iter().map(String::as_str));
                    Error::input(format!("there is no column `{wanted_name}`")).help(format!("{close}Check --map"))
                })?;
                if wanted.len() == 1 {
                    columns.insert(field, name);
                } else {
                    option_columns.push(OptionColumn { label: label_of(&name), name });
                }
            }
        }
        let are_options_mapped = mapped(layout, "options").is_some();
        if !are_options_mapped {
            option_columns = labelled_columns(&names)?;
        }
        let option_names = || option_columns.iter().map(|column| &column.name);
        let read: HashSet<_> = columns.values().chain(option_names()).collect();
        let unread: Vec<_> = names.into_iter().filter(|name| !read.contains(name)).cloned().collect();
        let holds_options: HashSet<_> = option_names().chain(columns.get("options")).collect();
        let after_options = all.iter().rposition(|name| holds_options.contains(name)).map(|last| last + 1);
        let lookalikes = unread.iter().filter_map(|name| Some((name.clone(), lookalike(name)?))).collect();
        Ok(Self { columns, option_columns, are_options_mapped, after_options, unread, lookalikes })
    }

    /// The name of the column that holds `field`, or would.
    pub fn column<'a>(&'a self, field: &'a str) -> &'a str {
        self.columns.get(field).map_or(field, String::as_str)
    }

    /// Absent if it is empty.
    pub fn value<'a>(&self, row: &'a Row, field: &str) -> Option<&'a Value> {
        let value = row.fields.get(self.columns.get(field)?.as_str())?;
        // An answer of `NA` may be an option's text.
        Some(value).filter(|value| if field == "answer" { table::text_of(value).is_some() } else { is_filled(value) })
    }

    pub fn text(&self, row: &Row, field: &str) -> Option<String> {
        self.value(row, field).and_then(table::text_of)
    }

    /// Lists the columns that are not read, if there are any.
    pub fn unread(&self) -> Option<String> {
        let listed = self.unread.get(..MAX_LISTED_COLUMNS).unwrap_or(&self.unread).join(", ");
        match self.unread.len().saturating_sub(MAX_LISTED_COLUMNS) {
            0 => Some(listed).filter(|listed| !listed.is_empty()),
            more => Some(format!("{listed} and {more} more")),
        }
    }

    /// Refuses a row that lacks a field or an option, while an unread column seems to hold it.
    pub fn check_nothing_is_lost(&self, row: &Row) -> Result<()> {
        if self.after_options.is_some_and(|position| row.unnamed.contains(&position)) && !self.are_options_mapped {
            return Err(Error::input("the column after the options holds something, and has no name")
                .help("give it a heading: an option's, such as `option_c`, or another, such as `notes`"));
        }
        let has_options = |label: Option<&String>| {
            let mut columns =
                self.option_columns.iter().filter(|column| row.fields.get(&*column.name).is_some_and(is_filled));
            columns.any(|column| label.is_none() || column.label.as_ref() == label)
        };
        for (name, _) in row.fields.iter().filter(|(_, value)| is_filled(value)) {
            let (what, remedy) = match self.lookalikes.get(name.as_ref()) {
                Some(Lookalike::Field("options")) if has_options(None) => continue,
                Some(Lookalike::Field(field)) if self.value(row, field).is_none() => {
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
        Value::String(text) => !text.trim().is_empty() && !MISSING.contains(&text.trim()),
        Value::Array(items) => !items.is_empty(),
        _ => true,
    }
}

/// The one of `names` that has a wanted spelling. An exact name comes before one with punctuation or a remark.
fn closest(names: &[&String], field: &str, is_wanted: impl Fn(&str) -> bool) -> Result<Option<String>> {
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
            by_label.entry((label.len(), label)).or_default().push(*name);
        }
    }
    let mut columns = Vec::new();
    for ((_, wanted), names) in by_label {
        let name = closest(&names, &format!("option_{wanted}"), |spelling| label(spelling) == Some(&wanted))?;
        columns.extend(name.map(|name| OptionColumn { name, label: Some(wanted) }));
    }
    Ok(columns)
}

fn is_similar(word: &str, known: &str) -> bool {
    word.len() <= 2 * known.len() && strsim::normalized_damerau_levenshtein(word, known) >= MIN_SIMILARITY
}

fn lookalike(name: &str) -> Option<Lookalike> {
    let [_, unpunctuated, bare] = table::spellings(name);
    if let Some(field) = FIELDS.into_iter().find(|field| is_similar(&bare, field) && !bare.starts_with("option")) {
        return Some(Lookalike::Field(field));
    }
    let words: Vec<_> = unpunctuated.split('_').collect();
    // A number may follow its word directly, as in `choice3`.
    let stem = |word: &str| word.trim_end_matches(|c: char| c.is_ascii_digit()).len();
    let words: Vec<_> = words.iter().flat_map(|word| <[&str; 2]>::from(word.split_at(stem(word)))).collect();
    let has_any = |synonyms: &[&str]| {
        let is_match = |word: &str, known: &str| word == known || (known.len() > 4 && is_similar(word, known));
        words.iter().any(|word| synonyms.iter().any(|known| is_match(word, known)))
    };
    let label = words.iter().find(|word| is_label(word)).map(|word| word.to_string());
    if words.iter().any(|word| METADATA.contains(word)) {
        None
    } else if has_any(&QUESTION_SYNONYMS) {
        Some(Lookalike::Field("question"))
    } else if ["options", "choices"].contains(&bare.as_str()) {
        Some(Lookalike::Field("options"))
    } else {
        let is_letter = bare.len() == 1 && ("a"..="h").contains(&bare.as_str());
        let is_answer_option = label.is_some() && words[0] == "answer";
        (has_any(&OPTION_SYNONYMS) || is_letter || is_answer_option).then_some(Lookalike::Option(label))
    }
}
