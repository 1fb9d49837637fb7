//! The fields of a case, and what the user's flags say about the columns that hold them.

use std::fmt;
use std::str::FromStr;

use crate::error::did_you_mean;
use crate::files::table;

/// What `--map`, `--ignore-column`, `--answers-from` and `--sheet` say about the files.
#[derive(Default)]
pub struct Layout<'a> {
    pub mappings: &'a [Mapping],
    /// The columns that are not to be read.
    pub ignored: &'a [String],
    pub numbering: Option<Numbering>,
    /// The sheet that was chosen, which becomes part of default ids.
    pub sheet: Option<&'a str>,
}

impl<'a> Layout<'a> {
    /// The columns that the last `--map` of `field` names.
    pub(super) fn mapped(&self, field: Field) -> Option<&'a [String]> {
        self.mappings.iter().rfind(|mapping| mapping.field == field).map(|mapping| &mapping.columns[..])
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Field {
    Account,
    Options,
    Answer,
    Question,
    Id,
    Scenario,
    Twins,
    Condition,
    Category,
    Domain,
}

impl Field {
    pub const ALL: [Self; 10] = [
        Self::Account,
        Self::Options,
        Self::Answer,
        Self::Question,
        Self::Id,
        Self::Scenario,
        Self::Twins,
        Self::Condition,
        Self::Category,
        Self::Domain,
    ];

    /// The field's name in `--map`, which is also the default name of its column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Account => "account",
            Self::Options => "options",
            Self::Answer => "answer",
            Self::Question => "question",
            Self::Id => "id",
            Self::Scenario => "scenario",
            Self::Twins => "twins",
            Self::Condition => "condition",
            Self::Category => "category",
            Self::Domain => "domain",
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One `--map`: `FIELD=COLUMN`, or for the options `options=COLUMN,COLUMN…`.
#[derive(Debug, Clone)]
pub struct Mapping {
    field: Field,
    columns: Vec<String>,
}

impl FromStr for Mapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, columns) = text.split_once('=').ok_or("expected FIELD=COLUMN, such as account=story")?;
        let Some(field) = Field::ALL.into_iter().find(|field| field.name() == table::column(name)) else {
            let known = Field::ALL.map(Field::name);
            return Err(format!("{}The fields are {}", did_you_mean(name, known), known.join(", ")));
        };
        let columns = if field == Field::Options { columns.split(',').collect() } else { vec![columns] };
        Ok(Self { field, columns: columns.into_iter().map(table::column).collect() })
    }
}

/// What a number in the `answer` column means.
#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Numbering {
    /// The first option is 0
    #[value(name = "0")]
    Zero,
    /// The first option is 1
    #[value(name = "1")]
    One,
    /// The options are numbers, and the answer is one of them
    Text,
}
