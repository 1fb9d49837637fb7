//! The filters and functions whose arguments or defaults differ between Jinja and minijinja.

use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Environment, Error, State, Value, filters, functions};
use minijinja_contrib::pycompat::unknown_method_callback;

use super::invalid;

const MAX_INDENT: usize = 64;

type Arguments = Rest<ValueOrKwargs>;

pub fn add_to_environment(environment: &mut Environment) {
    environment.add_filter("d", default);
    environment.add_filter("default", default);
    environment.add_filter("indent", indent);
    environment.add_filter("replace", replace);
    environment.add_filter("truncate", truncate);
    environment.add_filter("int", |state: &mut State, value: Value, args: Arguments| {
        let [default, base] = bind(args, ["default", "base"])?;
        let args = [trimmed(value), default.unwrap_or(0.into()), base.unwrap_or(10.into())];
        Value::from_function(filters::int).call(state, &args)
    });
    environment.add_filter("float", |state: &mut State, value: Value, args: Arguments| {
        let [default] = bind(args, ["default"])?;
        Value::from_function(filters::float).call(state, &[trimmed(value), default.unwrap_or(0.0.into())])
    });
    environment.add_function("namespace", |state: &mut State, args: Arguments| {
        let attributes = Value::from_function(functions::dict).call(state, &args.into_values())?;
        Value::from_function(functions::namespace).call(state, &[attributes])
    });
}

/// Matches arguments to the parameters `names`, by position or by name, as Python does.
pub fn bind<const N: usize>(args: Arguments, names: [&str; N]) -> Result<[Option<Value>; N], Error> {
    let mut positional = args.into_values();
    let named = positional.pop_if(|last| last.is_kwargs()).map(Kwargs::try_from).transpose()?;
    if positional.len() > N {
        return Err(invalid("too many arguments"));
    }
    let mut positional = positional.into_iter();
    let bound = names.map(|name| positional.next().or_else(|| named.as_ref()?.get(name).ok()));
    if let Some(named) = named {
        named.assert_all_used()?;
    }
    Ok(bound)
}

/// Trims a string, because Python accepts whitespace around a number.
fn trimmed(value: Value) -> Value {
    value.as_str().map(|text| text.trim().into()).unwrap_or(value)
}

fn default(value: Value, args: Arguments) -> Result<Value, Error> {
    let [default, replaces_false] = bind(args, ["default_value", "boolean"])?;
    let is_replaced = value.is_undefined() || replaces_false.is_some_and(|flag| flag.is_true()) && !value.is_true();
    Ok(if is_replaced { default.unwrap_or("".into()) } else { value })
}

fn replace(state: &mut State, text: String, args: Arguments) -> Result<Value, Error> {
    let [Some(old), Some(new), count] = bind(args, ["old", "new", "count"])? else {
        return Err(invalid("`replace` needs the old text and the new"));
    };
    let args = [old.to_string().into(), new.to_string().into(), count.unwrap_or((-1).into())];
    unknown_method_callback(state, &text.into(), "replace", &args)
}

fn truncate(state: &mut State, text: Value, args: Arguments) -> Result<Value, Error> {
    let names = ["length", "killwords", "end", "leeway"];
    let named: Kwargs =
        names.into_iter().zip(bind(args, names)?).filter_map(|(name, value)| Some((name, value?))).collect();
    Value::from_function(minijinja_contrib::filters::truncate).call(state, &[text, named.into()])
}

fn indent(text: String, args: Arguments) -> Result<String, Error> {
    let [width, first, blank] = bind(args, ["width", "first", "blank"])?;
    let indentation = indentation(&width.unwrap_or(4.into()))?;
    let indents_first = first.is_some_and(|flag| flag.is_true());
    let indents_blank = blank.is_some_and(|flag| flag.is_true());
    let line = |(number, line): (usize, &str)| {
        let is_indented = if number == 0 { indents_first } else { indents_blank || !line.is_empty() };
        if is_indented { format!("{indentation}{line}") } else { line.to_owned() }
    };
    Ok(text.split('\n').enumerate().map(line).collect::<Vec<_>>().join("\n"))
}

/// Reads an indentation, which is given as a string or as a number of spaces.
pub fn indentation(value: &Value) -> Result<String, Error> {
    match (value.as_str(), value.as_usize()) {
        (Some(text), _) if text.len() <= MAX_INDENT => Ok(text.into()),
        (_, Some(width)) if width <= MAX_INDENT => Ok(" ".repeat(width)),
        _ => Err(invalid(format!("an indentation may have at most {MAX_INDENT} characters"))),
    }
}
