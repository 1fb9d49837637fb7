//! Links from a chart or a table to the cases behind it. A link is a URL fragment such as `#cases?model=m`, from
//! which `html/cases.js` reads its filter.

use crate::analysis::BreakdownKey;

#[derive(Debug, Clone, PartialEq, serde::Serialize)]
pub struct Link(String);

/// Which of an assistant's outputs a figure is computed from, if that is not the run's score.
#[derive(Clone, Copy)]
pub enum Reading {
    Reply,
    Probe,
    /// The replies at every turn of a conversation.
    Turns,
    Advice,
}

impl Link {
    /// A link to the cases with no filter.
    pub fn all() -> Self {
        Self("#cases?".into())
    }

    pub fn to(model: &str, condition: impl ToString) -> Self {
        Self::all().with("model", model).with("condition", condition)
    }

    pub fn reading(self, reading: Reading) -> Self {
        let name = match reading {
            Reading::Reply => "reply",
            Reading::Probe => "probe",
            Reading::Turns => "turns",
            Reading::Advice => "advice",
        };
        self.with("reading", name)
    }

    /// Keeps the cases that have this value of a breakdown's key.
    pub fn part(self, key: &BreakdownKey, value: &str) -> Self {
        self.with(&filter_key(key), value)
    }

    /// Adds a filter, and percent-encodes it.
    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        if !self.0.ends_with('?') {
            self.0.push('&');
        }
        self.0 += &format!("{}={}", percent_encode(key), percent_encode(&value.to_string()));
        self
    }

    pub fn href(&self) -> &str {
        &self.0
    }
}

/// A user's column has a prefix, so that it cannot be taken for another filter.
pub fn filter_key(key: &BreakdownKey) -> String {
    match key {
        BreakdownKey::Column(name) => format!("column-{name}"),
        _ => key.name().into(),
    }
}

fn percent_encode(text: &str) -> String {
    let encode = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'_' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(encode).collect()
}
