//! Rewrites the syntax that Jinja has and minijinja lacks: `%` after a string literal, as in `'<%s>' % role`, and a
//! colon at the end of a statement, as in `{% if tools: %}`.

use minijinja::{Error, State, Value};

pub const PERCENT_FILTER: &str = "percent_format";

pub fn percent_format(state: &mut State, text: Value, operand: Value) -> Result<Value, Error> {
    let mut arguments = vec![text];
    if operand.is_tuple() {
        arguments.extend(operand.try_iter()?);
    } else {
        arguments.push(operand);
    }
    state.apply_filter("format", &arguments)
}

/// Rewrites each tag of the template. Comments, raw blocks and the text outside tags stay as they are.
pub fn rewrite(source: &str) -> String {
    let mut rewritten = String::new();
    let mut rest = source;
    while let Some(start) = rest.as_bytes().windows(2).position(|pair| matches!(pair, [b'{', b'{' | b'%' | b'#'])) {
        let (before, tag) = rest.split_at(start);
        let is_raw = tag.starts_with("{%") && tag[2..].trim_start_matches(['-', '+']).trim_start().starts_with("raw");
        let verbatim_end = if tag.starts_with("{#") { Some("#}") } else { is_raw.then_some("endraw") };
        rest = match verbatim_end {
            Some(end) => tag.split_once(end).map_or("", |(_, after)| after),
            None => after_group(tag),
        };
        let tag = &tag[..tag.len() - rest.len()];
        rewritten += before;
        rewritten += &if verbatim_end.is_some() { tag.to_owned() } else { rewrite_tag(tag) };
    }
    rewritten + rest
}

fn rewrite_tag(tag: &str) -> String {
    let mut rewritten = String::new();
    // For each filter call that is still open, this holds the length of the text that follows its operand.
    let mut open_calls = Vec::new();
    let mut rest = tag;
    while !rest.is_empty() {
        let is_string = rest.starts_with(['\'', '"']);
        let after = after_token(rest);
        let token = &rest[..rest.len() - after.len()];
        rest = after;
        if token != ":" || rest.trim_start().trim_start_matches(['-', '+']) != "%}" {
            rewritten += token;
        }
        while open_calls.pop_if(|length| *length >= rest.len()).is_some() {
            rewritten.push(')');
        }
        let operand = rest.trim_start().strip_prefix('%').filter(|operand| is_string && !operand.starts_with('}'));
        if let Some(operand) = operand {
            rewritten += &format!("|{PERCENT_FILTER}(");
            open_calls.push(after_operand(operand).len());
            rest = operand;
        }
    }
    rewritten
}

/// Skips an operand, which is a value with its sign, attributes, subscripts, calls and filters.
fn after_operand(text: &str) -> &str {
    let mut rest = after_group(text.trim_start().trim_start_matches(['-', '+']));
    loop {
        let next = rest.trim_start();
        rest = match next.strip_prefix(['.', '|']) {
            Some(name) => after_token(name.trim_start()),
            None if next.starts_with(['(', '[']) => after_group(next),
            None => return rest,
        };
    }
}

/// Skips one token, or everything up to the matching bracket if that token opens one. A tag opens with a brace.
fn after_group(text: &str) -> &str {
    let mut depth = 0;
    let mut rest = text;
    loop {
        depth += i32::from(rest.starts_with(['(', '[', '{'])) - i32::from(rest.starts_with([')', ']', '}']));
        rest = after_token(rest);
        if depth <= 0 || rest.is_empty() {
            return rest;
        }
    }
}

/// Skips one token, which is a string, a name, a run of digits, or any other single character.
fn after_token(text: &str) -> &str {
    let is_in_name = |character: char| character.is_alphanumeric() || character == '_';
    let mut characters = text.chars();
    match characters.next() {
        Some(quote @ ('\'' | '"')) => {
            while characters.find(|next| [quote, '\\'].contains(next)) == Some('\\') {
                characters.next();
            }
            characters.as_str()
        }
        Some(first) if is_in_name(first) => text.trim_start_matches(is_in_name),
        _ => characters.as_str(),
    }
}
