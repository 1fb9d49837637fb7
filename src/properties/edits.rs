//! The strategy that damages a good file: it picks one of the samples, and makes one to three edits to it.

use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

/// What an edit may put into a text: the formats' syntax, awkward characters and extreme values.
#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "\"", "\"\"", "'", ",", ";", "\t", "\n", "\r", " ", ":", "/", "-", ".", "(", ")", "[", "]", "{", "}", "\\",
    "%", "$", "é", "İ", "\u{feff}", "\u{1f600}", "\0",
    "0", "-1", "9999", "65536", "1e999", "99999999999999999999", "NaN", "null", "[]",
];

/// The part of a text, at or around a position, that an edit changes.
#[derive(Debug, Clone, Copy)]
enum Extent {
    Bytes(usize),
    Word,
    BetweenQuotes,
    Line,
    RestOfText,
}

impl Extent {
    fn range(self, text: &str, position: usize) -> Range<usize> {
        let between = |is_edge: fn(char) -> bool| {
            let start = text[..position].trim_end_matches(|c| !is_edge(c)).len();
            start..text[position..].find(is_edge).map_or(text.len(), |offset| position + offset)
        };
        match self {
            Self::Bytes(count) => position..text.floor_char_boundary(position + count),
            Self::Word => between(|c| !c.is_alphanumeric()),
            Self::BetweenQuotes => between(|c| c == '"'),
            Self::Line => between(|c| c == '\n'),
            Self::RestOfText => position..text.len(),
        }
    }
}

#[derive(Debug, Clone, Copy)]
enum Edit {
    Delete(Extent),
    Replace(Extent, &'static str),
    Triple(Extent),
}

impl Edit {
    fn apply(self, text: &mut String, position: Index) {
        let (Self::Delete(extent) | Self::Replace(extent, _) | Self::Triple(extent)) = self;
        let range = extent.range(text, text.floor_char_boundary(position.index(text.len() + 1)));
        let replacement = match self {
            Self::Delete(_) => String::new(),
            Self::Replace(_, token) => token.into(),
            Self::Triple(_) => text[range.clone()].repeat(3),
        };
        text.replace_range(range, &replacement);
    }
}

fn edit() -> impl Strategy<Value = Edit> {
    let bytes = || select(&[0, 1, 4, 40][..]).prop_map(Extent::Bytes);
    prop_oneof![
        1 => bytes().prop_map(Edit::Delete),
        3 => (bytes(), select(TOKENS)).prop_map(|(extent, token)| Edit::Replace(extent, token)),
        3 => select(TOKENS).prop_map(|token| Edit::Replace(Extent::Word, token)),
        1 => select(TOKENS).prop_map(|token| Edit::Replace(Extent::BetweenQuotes, token)),
        1 => bytes().prop_map(Edit::Triple),
        3 => select(&[Extent::BetweenQuotes, Extent::Line, Extent::RestOfText][..]).prop_map(Edit::Delete),
    ]
}

pub fn edited(samples: &[&str]) -> impl Strategy<Value = String> + use<> {
    let samples: Vec<_> = samples.iter().map(|sample| sample.to_string()).collect();
    (select(samples), vec((edit(), any::<Index>()), 1..=3)).prop_map(|(mut text, edits)| {
        for (edit, position) in edits {
            edit.apply(&mut text, position);
        }
        text
    })
}
