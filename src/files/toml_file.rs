//! Parses a user's TOML file, and reports all of its mistakes at once. serde stops at the first, so each one is mended
//! in the parsed tree, and the tree is then deserialised again.

use std::ops::Range;

use itertools::Itertools;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::user_file::{MAX_ERRORS, UserFile};
use crate::error::{Error, Result, closest, did_serde_mean, quoted_names};

/// The limit is far above real use.
const MAX_TOML_BYTES: usize = 4 << 20;

const HELP: &str = "correct that line; docs/scenarios.md, docs/studies.md and docs/models.md describe the formats";

impl UserFile {
    /// Parses TOML whose top-level `version` key must be from 1 to `version`.
    pub fn parse_toml<T: DeserializeOwned>(&self, version: u32) -> Result<T> {
        let (value, errors) = self.parse_toml_leniently(version)?;
        self.refuse(errors).map(|()| value)
    }

    /// Works as [`Self::parse_toml`] does, but returns the errors of unknown keys beside the value. The caller adds
    /// those of its own checks, and passes them all to [`Self::refuse`].
    pub fn parse_toml_leniently<T: DeserializeOwned>(&self, version: u32) -> Result<(T, Vec<Error>)> {
        if self.text.len() > MAX_TOML_BYTES {
            let cause =
                format!("{}: this is over the limit of {} MiB for a TOML file", self.name, MAX_TOML_BYTES >> 20);
            return Err(Error::input(cause).help("check the name"));
        }
        let (mut tree, syntax_errors) = DeTable::parse_recoverable(&self.text);
        // One slip, such as a missing quote, can raise several errors on its line.
        let line = |error: &&toml::de::Error| self.line_at(error.span().unwrap_or_default().start);
        self.refuse(syntax_errors.iter().take(MAX_ERRORS).unique_by(line).map(|error| self.toml_error(error)))?;
        // The version is checked first, because a newer file would otherwise fail on some key that it added.
        self.check_version(&tree, version)?;

        let mut errors = Vec::new();
        let mut stand_ins = Vec::new();
        while errors.len() <= MAX_ERRORS {
            let error = match T::deserialize(Deserializer::from(tree.clone())) {
                Ok(value) if stand_ins.is_empty() => return Ok((value, errors)),
                Ok(_) => break,
                Err(error) => error,
            };
            let span = error.span().unwrap_or_default();
            // A stand-in is one of a few guesses at a valid value, and its failure is not the user's mistake.
            let attempt = stand_ins.iter().filter(|other| **other == span).count();
            if attempt == 0 {
                errors.push(self.toml_error(&error));
            }
            let mended = match Mistake::of(error.message()) {
                Mistake::UnknownKey { meant } => rename_key(tree.get_mut(), &span, meant),
                Mistake::MissingKey(key) => {
                    // No text has a span past the end of the file, so this one identifies the stand-in.
                    let unique = self.text.len() + stand_ins.len() + 1;
                    stand_ins.push(unique..unique);
                    add_key(&mut tree, &span, key, unique..unique)
                }
                Mistake::Value => {
                    stand_ins.push(span.clone());
                    stand_in(attempt).is_some_and(|value| replace_value(tree.get_mut(), &span, value))
                }
            };
            if !mended {
                break;
            }
        }
        Err(self.refuse(errors).expect_err("the loop ends only after an error"))
    }

    fn check_version(&self, tree: &Spanned<DeTable>, version: u32) -> Result<()> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            version: Option<Spanned<u32>>,
        }
        let parsed = <Versioned as serde::Deserialize>::deserialize(Deserializer::from(tree.clone()));
        match parsed.map_err(|error| self.toml_error(&error))?.version {
            Some(found) if (1..=version).contains(found.get_ref()) => Ok(()),
            Some(found) => Err(self
                .error_at(found.span(), format!("format version {found} is not one that this hearsay reads"))
                .help(format!("this hearsay reads up to version {version}; a newer file needs a newer hearsay"))),
            None => Err(Error::input(format!("{}:1: the `version` key is missing", self.name))
                .help(format!("start the file with `version = {version}`"))),
        }
    }

    fn toml_error(&self, error: &toml::de::Error) -> Error {
        let message = error.message();
        let located = self.error_at(error.span().unwrap_or_default(), message);
        match did_serde_mean(message) {
            Some(suggestion) => located.help(format!("{suggestion}Correct or remove it")),
            None => located.help(HELP),
        }
    }
}

enum Mistake<'a> {
    UnknownKey { meant: Option<&'a str> },
    MissingKey(&'a str),
    Value,
}

impl<'a> Mistake<'a> {
    fn of(message: &'a str) -> Self {
        let mut names = quoted_names(message);
        match names.next() {
            Some(key) if message.starts_with("unknown field") => Self::UnknownKey { meant: closest(key, names) },
            Some(key) if message.starts_with("missing field") => Self::MissingKey(key),
            _ => Self::Value,
        }
    }
}

/// The values that are tried in turn in place of a bad or missing one, so that the rest of the file can be checked.
/// The last, `None`, takes an item out of its list.
fn stand_in(attempt: usize) -> Option<Option<DeValue<'static>>> {
    let parsed = |text| DeValue::parse(text).ok().map(Spanned::into_inner);
    ["''", "2", "1", "true", "[]", ""].get(attempt).map(|text| parsed(text))
}

/// Calls `mend` on the table and on each table inside it, until one call returns true.
fn in_any_table<'i>(table: &mut DeTable<'i>, mend: &mut impl FnMut(&mut DeTable<'i>) -> bool) -> bool {
    mend(table)
        || table.iter_mut().flat_map(|(_, value)| items(value)).any(|item| match item.get_mut() {
            DeValue::Table(inner) => in_any_table(inner, mend),
            _ => false,
        })
}

/// The items of a list, or else the value itself.
fn items<'a, 'i>(value: &'a mut Spanned<DeValue<'i>>) -> &'a mut [Spanned<DeValue<'i>>] {
    if !value.get_ref().is_array() {
        return std::slice::from_mut(value);
    }
    if let DeValue::Array(items) = value.get_mut() { items } else { &mut [] }
}

/// Gives the key at `span` the name `meant`. It removes the key instead if there is no such name, or if that is taken.
fn rename_key(tree: &mut DeTable, span: &Range<usize>, meant: Option<&str>) -> bool {
    in_any_table(tree, &mut |table| {
        let Some(key) = table.keys().find(|key| key.span() == *span).cloned() else { return false };
        let value = table.remove(&key);
        if let Some((meant, value)) = meant.filter(|meant| !table.contains_key(*meant)).zip(value) {
            table.insert(Spanned::new(key.span(), meant.to_owned().into()), value);
        }
        true
    })
}

/// Adds `key`, with the first stand-in at `value_span`, to the table at `span`.
fn add_key(tree: &mut Spanned<DeTable>, span: &Range<usize>, key: &str, value_span: Range<usize>) -> bool {
    let add = |table: &mut DeTable| {
        let value = Spanned::new(value_span.clone(), DeValue::String("".into()));
        table.insert(Spanned::new(value_span.clone(), key.to_owned().into()), value).is_none()
    };
    let is_added = in_any_table(tree.get_mut(), &mut |table| {
        let found = table.iter_mut().flat_map(|(_, value)| items(value)).find(|item| item.span() == *span);
        found.is_some_and(|item| if let DeValue::Table(table) = item.get_mut() { add(table) } else { false })
    });
    is_added || (tree.span() == *span && add(tree.get_mut()))
}

/// Replaces the value at `span`. With `None`, it removes that value from its list.
fn replace_value<'i>(tree: &mut DeTable<'i>, span: &Range<usize>, new: Option<DeValue<'i>>) -> bool {
    in_any_table(tree, &mut |table| {
        table.iter_mut().any(|(_, value)| {
            let position = items(value).iter().position(|item| item.span() == *span);
            match (&new, position) {
                (Some(new), _) if value.span() == *span => *value.get_mut() = new.clone(),
                (Some(new), Some(position)) => *items(value)[position].get_mut() = new.clone(),
                (None, Some(_)) if value.span() != *span => {
                    let others = items(value).iter().filter(|item| item.span() != *span).cloned().collect();
                    *value.get_mut() = DeValue::Array(others);
                }
                _ => return false,
            }
            true
        })
    })
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    #[expect(dead_code, reason = "only the errors are read")]
    struct Shelf {
        version: u32,
        title: String,
        width: u32,
        sides: Vec<Side>,
        books: Vec<Book>,
    }

    #[derive(Debug, Deserialize)]
    enum Side {
        Left,
    }

    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    #[expect(dead_code, reason = "only the errors are read")]
    struct Book {
        author: String,
        is_read: bool,
    }

    fn lines_of_errors(text: &str) -> Vec<usize> {
        let message = UserFile::new("f", text).parse_toml::<Shelf>(1).unwrap_err().message;
        message.lines().filter_map(|line| line.strip_prefix("- f:")?.split(':').next()?.parse().ok()).sorted().collect()
    }

    #[test]
    fn each_mistake_is_reported_once_and_causes_no_other() {
        let text = "version = 1\ntitel = 'a'\nwidth = 'wide'\nsides = ['Up',\n'Left',\n'Down']\nzzz = 1\n\
                    [[books]]\nauthor = 'b'\n[[books]]\nis_read = 3\n";
        assert_eq!(lines_of_errors(text), [2, 3, 4, 6, 7, 8, 10, 11]);
        assert_eq!(lines_of_errors("version = 1\ntitle = 'a\nwidth = 1\nsides = = []\n"), [2, 4]);
    }
}
