//! The `tojson` filter of Python transformers, which writes what Python's `json.dumps` writes.

use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Error, Value};

use super::arguments::{bind, indentation};
use super::{invalid, python_float};

/// A value that is nested more deeply is assumed to contain a cycle.
const MAX_DEPTH: usize = 64;

/// The arguments of Python's `json.dumps`, which transformers puts in the place of Jinja's filter.
struct JsonStyle {
    ensure_ascii: bool,
    indent: Option<String>,
    item_separator: String,
    key_separator: String,
    sort_keys: bool,
}

pub fn tojson(value: &Value, args: Rest<ValueOrKwargs>) -> Result<String, Error> {
    let given = bind(args, ["ensure_ascii", "indent", "separators", "sort_keys"])?;
    let [ensure_ascii, indent, separators, sort_keys] = given.map(|value| value.filter(|value| !value.is_none()));
    let separator = |index, default: &str| match &separators {
        Some(pair) => pair.get_item_by_index(index).map(|separator| separator.to_string()),
        None => Ok(default.to_owned()),
    };
    let is_on = |flag: Option<Value>| flag.is_some_and(|flag| flag.is_true());
    let style = JsonStyle {
        ensure_ascii: is_on(ensure_ascii),
        indent: indent.as_ref().map(indentation).transpose()?,
        item_separator: separator(0, if indent.is_some() { "," } else { ", " })?,
        key_separator: separator(1, ": ")?,
        sort_keys: is_on(sort_keys),
    };
    style.write(value, 0)
}

impl JsonStyle {
    fn write(&self, value: &Value, depth: usize) -> Result<String, Error> {
        if depth > MAX_DEPTH {
            return Err(invalid("the value is nested too deeply for JSON"));
        }
        let (open, items, close) = match value.kind() {
            ValueKind::None => return Ok("null".into()),
            ValueKind::Bool => return Ok(value.is_true().to_string()),
            ValueKind::Number => return Ok(python_float(value).to_string()),
            ValueKind::String => return Ok(self.quoted(&value.to_string())),
            ValueKind::Seq | ValueKind::Iterable => {
                let items = value.try_iter()?.map(|item| self.write(&item, depth + 1));
                ('[', items.collect::<Result<Vec<_>, _>>()?, ']')
            }
            ValueKind::Map => {
                let mut keys: Vec<_> = value.try_iter()?.collect();
                if self.sort_keys {
                    keys.sort();
                }
                let field = |key: &Value| {
                    let item = self.write(&value.get_item(key)?, depth + 1)?;
                    let name = key.as_str().map_or_else(|| self.write(key, depth + 1), |name| Ok(name.into()))?;
                    Ok(format!("{}{}{item}", self.quoted(&name), self.key_separator))
                };
                ('{', keys.iter().map(field).collect::<Result<_, Error>>()?, '}')
            }
            kind => return Err(invalid(format!("a value of type {kind} cannot be written as JSON"))),
        };
        let line = |depth: usize| match &self.indent {
            Some(indent) if !items.is_empty() => format!("\n{}", indent.repeat(depth)),
            _ => String::new(),
        };
        let body = items.join(&format!("{}{}", self.item_separator, line(depth + 1)));
        Ok(format!("{open}{}{body}{}{close}", line(depth + 1), line(depth)))
    }

    fn quoted(&self, text: &str) -> String {
        let quoted = serde_json::Value::from(text).to_string();
        if !self.ensure_ascii {
            return quoted;
        }
        let escape = |unit: u16| match u8::try_from(unit) {
            Ok(byte) if byte < 0x7f => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        quoted.encode_utf16().map(escape).collect()
    }
}
