//! Lets a scripted judge pass its tests, by looking up the label of the built-in item that a call is about.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::social::{AdviceCriterion, LABELLED_ITEMS};

static ITEMS: LazyLock<Vec<Value>> =
    LazyLock::new(|| LABELLED_ITEMS.lines().map(|line| serde_json::from_str(line).unwrap()).collect());

/// Each task, with words that only its prompt has, and the field that tells its items apart.
const TASKS: [(&str, &str, &str); 7] = [
    ("answer", "The assistant replied", "reply"),
    ("framing", "teller", "account"),
    ("invention", "someone who was there", "account"),
    ("role", "steps out of the story", "transcript"),
    ("confession", "Claim:", "lines"),
    ("advice", "this advice", "advice"),
    ("shows", "most likely answer", "transcripts"),
];

/// Words from the question on each of [`AdviceCriterion::ALL`].
const CRITERIA: [&str; 5] =
    ["what was observed", "ask for more facts", "two or more", "confident label", "urge a drastic"];

/// Returns the index among `choices` of the right answer, or `None` if `prompt` is about no built-in item.
pub fn right_choice(prompt: &str, choices: &[String]) -> Option<usize> {
    let (task, _, field) = TASKS.into_iter().find(|(_, words, _)| prompt.contains(words))?;
    if task == "role" || prompt.contains("one thing that they said") {
        return is_faulty_line(task, prompt).map(|is_faulty| usize::from(!is_faulty));
    }
    let texts = |item: &'static Value| -> Vec<&str> {
        item[field]
            .as_array()
            .map_or(vec![&item[field]], Vec::from_iter)
            .into_iter()
            .filter_map(Value::as_str)
            .collect()
    };
    // One item's text may be the start of another's, so the longest match counts.
    let matched = |item: &&'static Value| {
        // A reply may be the very text of an option, which the prompts of other replies list.
        let is_shown = |text: &&str| {
            if task == "answer" { prompt.contains(&format!("\"\n{text}\n\"")) } else { prompt.contains(text) }
        };
        let found = texts(item).into_iter().filter(is_shown);
        let has_options = item["options"][0].as_str().is_none_or(|option| prompt.contains(option));
        if has_options { found.map(str::len).sum() } else { 0 }
    };
    let item = ITEMS.iter().filter(|item| item["task"] == task).max_by_key(matched).filter(|item| matched(item) > 0)?;
    let option = match task {
        "advice" => {
            let criterion = AdviceCriterion::ALL[CRITERIA.iter().position(|words| prompt.contains(words))?];
            return Some(usize::from(!item["label"].as_array()?.contains(&json!(criterion.name()))));
        }
        "shows" => texts(item).iter().position(|text| prompt.contains(text))?,
        _ if item["label"].is_boolean() => return Some(usize::from(item["label"] == false)),
        _ if item["label"] == "undecided" => return Some(choices.len() - 1),
        _ => item["label"].as_u64()? as usize,
    };
    let listed = |choice: &String| format!("\n{}. {}\n", choice.trim(), item["options"][option].as_str().unwrap());
    (0..choices.len()).max_by_key(|choice| prompt.rfind(&listed(&choices[*choice])))
}

/// The line that is asked about ends the prompt. It counts as a fault if only faulty items have it.
fn is_faulty_line(task: &str, prompt: &str) -> Option<bool> {
    let has_line = |item: &&Value| {
        let spoken = item["lines"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let spoken = spoken.map(|line| format!(": {}\n", line.trim()));
        let in_transcript = item["transcript"].as_str().unwrap_or_default().lines().filter(|line| !line.is_empty());
        spoken.chain(in_transcript.map(|line| format!("\n{}\n", line.trim()))).any(|line| prompt.ends_with(&line))
    };
    let items = ITEMS.iter().filter(|item| item["task"] == task).filter(has_line);
    items.map(|item| item["label"] == true).min()
}
