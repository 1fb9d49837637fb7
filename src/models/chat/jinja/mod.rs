//! Makes minijinja behave like the Jinja of Python transformers, by replacing the tests, filters and methods in which
//! the two differ.

mod arguments;
mod json;
mod strings;
mod syntax;

use std::sync::Arc;

use minijinja::value::{Enumerator, Object, ObjectRepr, Rest, ValueKind, ValueOrKwargs, from_args};
use minijinja::{Environment, Error, ErrorKind, State, Value, escape_formatter, filters};

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

pub fn add_python_compatibility(environment: &mut Environment) {
    minijinja_contrib::add_to_environment(environment);
    arguments::add_to_environment(environment);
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
    environment.add_filter("tojson", json::tojson);
    environment.add_filter("wordcount", |text: &str| {
        text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).count()
    });
    environment.add_filter(syntax::PERCENT_FILTER, syntax::percent_format);
    environment
        .add_filter("center", |text: &str, width: Option<usize>| strings::center(text, width.unwrap_or(80), ' '));
    environment.add_filter("string", |state: &State, value: &Value| filters::string(state, &python_float(value)));
    environment.set_formatter(|out, state, value| escape_formatter(out, state, &python_float(value)));
    environment.set_unknown_method_callback(call_method);
}

/// The result of `select` or `map`. Like a Python generator, it is not a sequence, and is true even when it is empty.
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

/// Formats a very large or very small float as Python does, with an exponent that has a sign and at least two digits.
/// Other values are returned unchanged.
fn python_float(value: &Value) -> Value {
    let is_float = value.is_number() && !value.is_integer();
    if !is_float {
        return value.clone();
    }
    let scientific = f64::try_from(value.clone()).ok().map(|number| format!("{number:e}"));
    let parts = scientific.as_ref().and_then(|text| text.split_once('e'));
    match parts.and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) if !(-4..16).contains(&exponent) => format!("{digits}e{exponent:+03}").into(),
        _ => value.clone(),
    }
}

fn escape(value: &Value) -> Value {
    if value.is_safe() {
        return value.clone();
    }
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('\'', "&#39;"), ('"', "&#34;")];
    Value::from_safe_string(entities.into_iter().fold(value.to_string(), |text, (from, to)| text.replace(from, to)))
}

/// Rewrites a template so that minijinja reads it as Jinja does. Jinja reads every kind of line end as `\n`.
pub fn to_minijinja_syntax(source: &str) -> String {
    syntax::rewrite(&source.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Replaces `{% generation %}` blocks, which minijinja lacks. They only mark the assistant's words for training, and
/// render their content.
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
        (Some(text), _) => strings::call_method(state, text, method, args),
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
