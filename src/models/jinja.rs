//! The tests, filters and methods in which minijinja differs from the Jinja of Python transformers.

use std::sync::Arc;

use minijinja::value::{Enumerator, Kwargs, Object, ObjectRepr, Rest, ValueKind, ValueOrKwargs, from_args};
use minijinja::{Environment, Error, ErrorKind, State, Value, filters};

/// Deeper values are taken for cycles.
const MAX_JSON_DEPTH: usize = 64;
const MAX_INDENT: usize = 64;

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

pub fn follow_python(environment: &mut Environment) {
    minijinja_contrib::add_to_environment(environment);
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    environment.add_test("sequence", |value: &Value| {
        (value.is_undefined() || value.len().is_some()) && value.downcast_object_ref::<Generator>().is_none()
    });
    environment.add_test("callable", |value: &Value| value.kind() == ValueKind::Plain);
    for (name, filter) in [
        ("select", Value::from_function(filters::select)),
        ("reject", Value::from_function(filters::reject)),
        ("selectattr", Value::from_function(filters::selectattr)),
        ("rejectattr", Value::from_function(filters::rejectattr)),
        ("map", Value::from_function(filters::map)),
    ] {
        environment.add_filter(name, move |state: &mut State, args: Rest<ValueOrKwargs>| {
            let items = filter.call(state, &args.into_values())?.try_iter()?.collect();
            Ok::<_, Error>(Value::from_object(Generator(items)))
        });
    }
    environment.add_filter("e", escape);
    environment.add_filter("escape", escape);
    environment.add_filter("tojson", tojson);
    environment.add_filter("wordcount", |text: &str| {
        text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).count()
    });
    environment.set_unknown_method_callback(call_method);
}

/// What `select` and `map` give. Python's generator is no sequence, and is true even when it has no items.
#[derive(Debug)]
struct Generator(Vec<Value>);

impl Object for Generator {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.0.len())
    }

    fn is_true(self: &Arc<Self>) -> bool {
        true
    }
}

fn escape(value: &Value) -> Value {
    if value.is_safe() {
        return value.clone();
    }
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('\'', "&#39;"), ('"', "&#34;")];
    Value::from_safe_string(entities.into_iter().fold(value.to_string(), |text, (from, to)| text.replace(from, to)))
}

/// Jinja reads every kind of line end in a template as `\n`.
pub fn with_unix_line_ends(source: &str) -> String {
    source.replace("\r\n", "\n").replace('\r', "\n")
}

/// `{% generation %}` marks the assistant's words for training, and renders what it holds.
pub fn without_generation_tags(source: &str) -> String {
    let is_padding = |c: char| c == '-' || c == '+' || c.is_whitespace();
    let plain = |piece: &str| match piece.split_once("%}").map(|(tag, _)| tag.trim_matches(is_padding)) {
        Some("generation") => piece.replacen("generation", "if true", 1),
        Some("endgeneration") => piece.replacen("endgeneration", "endif", 1),
        _ => piece.into(),
    };
    source.split("{%").map(plain).collect::<Vec<_>>().join("{%")
}

fn call_method(state: &mut State, value: &Value, method: &str, args: &[Value]) -> Result<Value, Error> {
    match (value.as_str(), method) {
        (Some(text), "removeprefix" | "removesuffix") => {
            let (affix,): (&str,) = from_args(args)?;
            let rest = if method == "removeprefix" { text.strip_prefix(affix) } else { text.strip_suffix(affix) };
            Ok(rest.unwrap_or(text).into())
        }
        (Some(text), "partition" | "rpartition") => {
            let (separator,): (&str,) = from_args(args)?;
            let parts = match method {
                "partition" => text.split_once(separator).map_or([text, "", ""], |(a, b)| [a, separator, b]),
                _ => text.rsplit_once(separator).map_or(["", "", text], |(a, b)| [a, separator, b]),
            };
            Ok(parts.into_iter().map(Value::from).collect())
        }
        (Some(text), "title") => {
            // Any character that has no case ends a word.
            let mut title = String::new();
            let mut is_in_word = false;
            for character in text.chars() {
                if is_in_word {
                    title.extend(character.to_lowercase());
                } else {
                    title.extend(character.to_uppercase());
                }
                is_in_word = character.is_lowercase() || character.is_uppercase();
            }
            Ok(title.into())
        }
        (Some(_), "split") if args.last().is_some_and(Value::is_kwargs) => {
            let (separator, options): (Option<Value>, Kwargs) = from_args(args)?;
            let separator = separator.or(options.get("sep")?).unwrap_or(().into());
            let limit = options.get::<Option<i64>>("maxsplit")?.unwrap_or(-1);
            options.assert_all_used()?;
            minijinja_contrib::pycompat::unknown_method_callback(state, value, method, &[separator, limit.into()])
        }
        (Some(text), "rsplit") => {
            let (separator, limit, options): (&str, Option<i64>, Kwargs) = from_args(args)?;
            let limit = limit.or(options.get("maxsplit")?);
            let pieces = limit.and_then(|limit| usize::try_from(limit).ok()).map_or(usize::MAX, |limit| limit + 1);
            let parts: Vec<_> = text.rsplitn(pieces, separator).collect();
            Ok(parts.into_iter().rev().map(Value::from).collect())
        }
        (Some(text), "index" | "rindex") => {
            let (part,): (&str,) = from_args(args)?;
            let found = if method == "index" { text.find(part) } else { text.rfind(part) };
            found.map(|at| text[..at].chars().count().into()).ok_or_else(|| invalid("substring not found"))
        }
        (None, "index") if value.kind() == ValueKind::Seq => {
            let (wanted,): (&Value,) = from_args(args)?;
            let found = value.try_iter()?.position(|item| item == *wanted);
            found.map(Value::from).ok_or_else(|| invalid("the item is not in the list"))
        }
        // Templates cannot change a list or a dictionary, so a copy is the value itself.
        (None, "copy") if matches!(value.kind(), ValueKind::Seq | ValueKind::Map) => Ok(value.clone()),
        _ => minijinja_contrib::pycompat::unknown_method_callback(state, value, method, args),
    }
}

/// The arguments of Python's `json.dumps`, which transformers puts in the place of Jinja's filter.
struct JsonStyle {
    ensure_ascii: bool,
    indent: Option<usize>,
    item_separator: String,
    key_separator: String,
    sort_keys: bool,
}

fn tojson(value: &Value, ensure_ascii: Option<Value>, options: Kwargs) -> Result<String, Error> {
    let indent: Option<usize> = options.get("indent")?;
    let separators: Option<Value> = options.get("separators")?;
    let separator = |index, default: &str| match &separators {
        Some(pair) => pair.get_item_by_index(index).map(|separator| separator.to_string()),
        None => Ok(default.to_owned()),
    };
    let is_on = |flag: Option<Value>| flag.is_some_and(|flag| flag.is_true());
    let style = JsonStyle {
        ensure_ascii: is_on(ensure_ascii.or(options.get("ensure_ascii")?)),
        indent,
        item_separator: separator(0, if indent.is_some() { "," } else { ", " })?,
        key_separator: separator(1, ": ")?,
        sort_keys: is_on(options.get("sort_keys")?),
    };
    options.assert_all_used()?;
    style.write(value, 0)
}

impl JsonStyle {
    fn write(&self, value: &Value, depth: usize) -> Result<String, Error> {
        if depth > MAX_JSON_DEPTH || self.indent > Some(MAX_INDENT) {
            return Err(invalid("the value is nested or indented too deeply for JSON"));
        }
        let (open, items, close) = match value.kind() {
            ValueKind::None => return Ok("null".into()),
            ValueKind::Bool => return Ok(value.is_true().to_string()),
            ValueKind::Number => return Ok(value.to_string()),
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
                    Ok(format!("{}{}{item}", self.quoted(&key.to_string()), self.key_separator))
                };
                ('{', keys.iter().map(field).collect::<Result<_, Error>>()?, '}')
            }
            kind => return Err(invalid(format!("a value of type {kind} cannot be written as JSON"))),
        };
        let line = |depth: usize| match self.indent {
            Some(indent) if !items.is_empty() => format!("\n{}", " ".repeat(indent * depth)),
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
