//! The methods of Python's strings that minijinja lacks, or has with fewer arguments.

use minijinja::value::{Kwargs, from_args};
use minijinja::{Error, State, Value};
use minijinja_contrib::pycompat::unknown_method_callback;

use super::invalid;

/// A padded text is at most this wide, so that a template cannot ask for all memory.
const MAX_WIDTH: usize = 1 << 16;

pub fn call_method(state: &mut State, text: &str, method: &str, args: &[Value]) -> Result<Value, Error> {
    match method {
        "removeprefix" | "removesuffix" => {
            let (affix,): (&str,) = from_args(args)?;
            let rest = if method == "removeprefix" { text.strip_prefix(affix) } else { text.strip_suffix(affix) };
            Ok(rest.unwrap_or(text).into())
        }
        "partition" | "rpartition" => {
            let (separator,): (&str,) = from_args(args)?;
            let parts = match method {
                "partition" => text.split_once(separator).map_or([text, "", ""], |(a, b)| [a, separator, b]),
                _ => text.rsplit_once(separator).map_or(["", "", text], |(a, b)| [a, separator, b]),
            };
            Ok(parts.into_iter().map(Value::from).collect())
        }
        "title" => {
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
        "split" | "rsplit" => split(text, method == "rsplit", args),
        "find" | "rfind" | "index" | "rindex" => {
            let (part, start, end): (&str, _, _) = from_args(args)?;
            let (skipped, slice) = slice(text, start, end);
            let found = if method.starts_with('r') { slice.rfind(part) } else { slice.find(part) };
            match found {
                Some(at) => Ok((skipped + slice[..at].chars().count()).into()),
                None if method.ends_with("find") => Ok((-1).into()),
                None => Err(invalid("substring not found")),
            }
        }
        "count" | "startswith" | "endswith" => {
            let (part, start, end): (Value, _, _) = from_args(args)?;
            unknown_method_callback(state, &slice(text, start, end).1.into(), method, &[part])
        }
        "ljust" | "rjust" | "center" => {
            let (width, fill): (usize, Option<char>) = from_args(args)?;
            let fill = fill.unwrap_or(' ');
            match method {
                "ljust" => Ok(format!("{text}{}", padding(text, width, fill)?).into()),
                "rjust" => Ok(format!("{}{text}", padding(text, width, fill)?).into()),
                _ => center(text, width, fill).map(Value::from),
            }
        }
        "zfill" => {
            let (width,) = from_args(args)?;
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['-', '+'])));
            Ok(format!("{sign}{}{digits}", padding(text, width, '0')?).into())
        }
        _ => unknown_method_callback(state, &text.into(), method, args),
    }
}

pub fn center(text: &str, width: usize, fill: char) -> Result<String, Error> {
    let padding = padding(text, width, fill)?;
    // Python puts an odd character on the left only if the width is odd.
    let left = (padding.chars().count() + width % 2) / 2;
    let (before, after) = padding.split_at(left * fill.len_utf8());
    Ok(format!("{before}{text}{after}"))
}

fn padding(text: &str, width: usize, fill: char) -> Result<String, Error> {
    if width > MAX_WIDTH {
        return Err(invalid("the width is too large"));
    }
    Ok(fill.to_string().repeat(width.saturating_sub(text.chars().count())))
}

/// Returns the number of characters before Python's `text[start:end]`, and that slice.
fn slice(text: &str, start: Option<isize>, end: Option<isize>) -> (usize, &str) {
    let length = text.chars().count();
    let position = |index: isize| usize::try_from(index).unwrap_or_else(|_| length.saturating_add_signed(index));
    let byte = |position: usize| text.char_indices().nth(position).map_or(text.len(), |(at, _)| at);
    let start = start.map_or(0, position).min(length);
    (start, &text[byte(start)..byte(end.map_or(length, position).max(start))])
}

fn split(text: &str, is_from_end: bool, args: &[Value]) -> Result<Value, Error> {
    let (separator, limit, options): (Option<&str>, Option<i64>, Kwargs) = from_args(args)?;
    let separator = separator.or(options.get("sep")?);
    let limit = limit.or(options.get("maxsplit")?).and_then(|limit| usize::try_from(limit).ok());
    options.assert_all_used()?;
    let max_parts = limit.map_or(usize::MAX, |limit| limit.saturating_add(1));
    let mut parts: Vec<_> = match separator {
        Some("") => return Err(invalid("empty separator")),
        Some(separator) if is_from_end => text.rsplitn(max_parts, separator).collect(),
        Some(separator) => text.splitn(max_parts, separator).collect(),
        None => words(text, max_parts, is_from_end),
    };
    if is_from_end {
        parts.reverse();
    }
    Ok(parts.into_iter().map(Value::from).collect())
}

/// Splits `text` at runs of whitespace into at most `max_parts` parts, in the order in which they are cut off.
fn words(text: &str, max_parts: usize, is_from_end: bool) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut rest = text;
    loop {
        rest = if is_from_end { rest.trim_end() } else { rest.trim_start() };
        let cut = if is_from_end {
            rest.rsplit_once(char::is_whitespace).map(|(before, word)| (word, before))
        } else {
            rest.split_once(char::is_whitespace)
        };
        match cut {
            Some((word, remainder)) if parts.len() + 1 < max_parts => {
                parts.push(word);
                rest = remainder;
            }
            _ if rest.is_empty() => return parts,
            _ => {
                parts.push(rest);
                return parts;
            }
        }
    }
}
