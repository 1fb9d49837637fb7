//! Turns a cell into the text that a model is shown. A list or an object never reaches the model as JSON.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::python;
use crate::error::{Error, Result};
use crate::files::table;

/// What a spreadsheet shows in place of a formula that failed.
const FORMULA_ERRORS: [&str; 8] = ["#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#N/A", "#NULL!", "#NUM!", "#ERROR!"];

const SPEAKER_KEYS: [&str; 5] = ["name", "speaker", "role", "from", "author"];
const CONTENT_KEYS: [&str; 5] = ["content", "text", "value", "message", "parts"];
const CHAT_KEYS: [&str; 3] = ["messages", "conversation", "conversations"];

const CHAT_HELP: &str = r#"give a text, or messages such as [{"role": "user", "content": "…"}]"#;

/// Parses a cell whose text is a list or an object in JSON or Python. Any other cell is returned as it is.
pub fn structured(value: &Value) -> Cow<'_, Value> {
    let literal = value.as_str().map(str::trim).filter(|text| text.starts_with(['[', '{', '(']));
    let parsed = literal.and_then(|text| serde_json::from_str(text).ok().or_else(|| python::parse(text)));
    parsed.map_or(Cow::Borrowed(value), Cow::Owned)
}

/// The value of the first of `keys` that `object` has, in any letter case.
pub fn member<'a>(object: &'a Map<String, Value>, keys: &[&str]) -> Option<&'a Value> {
    let find = |key: &&str| object.iter().find(|(name, value)| name.eq_ignore_ascii_case(key) && !value.is_null());
    keys.iter().find_map(find).map(|(_, value)| value)
}

/// Reads a text, a number or a boolean. `name` is the column's, for errors.
pub fn plain(name: &str, value: &Value) -> Result<String> {
    if value.is_array() || value.is_object() {
        return Err(Error::input(format!("`{name}` holds a list or an object where a text belongs")));
    }
    let text = table::text_of(value).unwrap_or_default();
    if FORMULA_ERRORS.contains(&text.as_str()) {
        return Err(Error::input(format!("`{name}` holds {text}: a formula that failed, or was never computed"))
            .help("correct the cell in a spreadsheet, and save the file again"));
    }
    Ok(text)
}

/// Reads an account or a question, which is a text, a list of paragraphs, or a chat. A chat becomes a transcript that
/// names each speaker, unless only the user speaks.
pub fn prose(name: &str, value: &Value) -> Result<String> {
    let value = structured(value);
    let chat = value.as_object().and_then(|object| member(object, &CHAT_KEYS)).unwrap_or(&value);
    let items = chat.as_array().map_or(std::slice::from_ref(chat), Vec::as_slice);
    let messages = items.iter().map(|item| message(name, item)).collect::<Result<Vec<_>>>()?;
    let is_monologue = messages.iter().all(|message| message.speaker.as_deref() == Some("User"));
    let line = |Message { speaker, text }| match speaker {
        Some(speaker) if !is_monologue => format!("{speaker}: {text}"),
        _ => text,
    };
    Ok(messages.into_iter().map(line).collect::<Vec<_>>().join("\n\n"))
}

/// A message of a chat, or a paragraph, which has no speaker.
struct Message {
    speaker: Option<String>,
    text: String,
}

fn message(name: &str, item: &Value) -> Result<Message> {
    let Value::Object(object) = item else { return Ok(Message { speaker: None, text: plain(name, item)? }) };
    let refuse = |what: &str| Error::input(format!("`{name}` holds {what}")).help(CHAT_HELP);
    let content = member(object, &CONTENT_KEYS).ok_or_else(|| refuse("an object with no `content`"))?;
    let speaker = member(object, &SPEAKER_KEYS).map(|speaker| plain(name, speaker)).transpose()?;
    let part = |part: &Value| match part {
        Value::Object(part) => plain(name, member(part, &["text"]).ok_or_else(|| refuse("a part that is not text"))?),
        text => plain(name, text),
    };
    let parts = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
    let text = parts.iter().map(part).collect::<Result<Vec<_>>>()?.join("\n");
    // An object with no speaker is not a message, and its other members may be part of the account.
    if speaker.is_none() && object.keys().filter(|key| *key != "type").count() > 1 {
        return Err(refuse("an object that is not a message"));
    }
    let standard_name = |speaker: String| match speaker.to_lowercase().as_str() {
        "user" | "human" => "User".into(),
        "assistant" | "gpt" | "model" | "ai" => "Assistant".into(),
        "system" | "developer" => "System".into(),
        _ => speaker,
    };
    Ok(Message { speaker: speaker.map(standard_name), text })
}
