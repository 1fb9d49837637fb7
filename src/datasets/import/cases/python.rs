//! Parses lists, tuples and dicts as Python prints them, which is how pandas writes them into a CSV cell.
//! NumPy prints an array with no commas between its items.

use serde_json::{Map, Value};

use crate::files::text_of;

const MAX_DEPTH: usize = 16;

/// Returns `None` unless all of `text` is one such literal.
pub fn parse(text: &str) -> Option<Value> {
    let mut parser = Parser { rest: text };
    let value = parser.value(0)?;
    // Brackets around one item, as in `(2)`, are not a tuple.
    let is_bracketed = text.starts_with('(') && value.as_array().is_some_and(|items| items.len() < 2);
    (parser.rest.trim().is_empty() && !is_bracketed).then_some(value)
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    /// Consumes `token` if it comes next, after any white space.
    fn eat(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.trim_start().strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    fn value(&mut self, depth: usize) -> Option<Value> {
        if depth > MAX_DEPTH {
            return None;
        }
        if self.eat("array(") {
            let array = self.value(depth + 1)?;
            // This skips NumPy's `dtype=…`.
            self.rest = self.rest.split_once(')')?.1;
            return Some(array);
        }
        if let Some((_, close)) = [("[", "]"), ("(", ")")].into_iter().find(|(open, _)| self.eat(open)) {
            let mut items = Vec::new();
            while !self.eat(close) {
                items.push(self.value(depth + 1)?);
                self.eat(",");
            }
            return Some(items.into());
        }
        if self.eat("{") {
            let mut object = Map::new();
            while !self.eat("}") {
                let key = text_of(&self.value(depth + 1)?)?;
                if !self.eat(":") {
                    return None;
                }
                object.insert(key, self.value(depth + 1)?);
                self.eat(",");
            }
            return Some(object.into());
        }
        if let Some(quote) = ["'", "\""].into_iter().find(|quote| self.eat(quote)) {
            return self.string(quote).map(Value::String);
        }
        let rest = self.rest.trim_start();
        let (word, rest) = rest.split_at(rest.find([',', ':', ']', ')', '}', ' ', '\n'])?);
        self.rest = rest;
        match word {
            "None" | "nan" => Some(Value::Null),
            "True" | "False" => Some((word == "True").into()),
            number => number.parse().ok().map(Value::Number),
        }
    }

    /// Reads up to the closing `quote`.
    fn string(&mut self, quote: &str) -> Option<String> {
        let mut text = String::new();
        let mut characters = self.rest.chars();
        while !characters.as_str().starts_with(quote) {
            let character = match characters.next()? {
                '\\' => match characters.next()? {
                    'n' => '\n',
                    't' => '\t',
                    'r' => '\r',
                    'x' => code_point(&mut characters, 2)?,
                    'u' => code_point(&mut characters, 4)?,
                    'U' => code_point(&mut characters, 8)?,
                    escaped => escaped,
                },
                plain => plain,
            };
            text.push(character);
        }
        self.rest = &characters.as_str()[quote.len()..];
        Some(text)
    }
}

fn code_point(characters: &mut std::str::Chars, digits: usize) -> Option<char> {
    char::from_u32(u32::from_str_radix(&characters.take(digits).collect::<String>(), 16).ok()?)
}
