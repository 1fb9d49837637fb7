//! Turns examples into data for fine-tuning: chats that end in the true motive (`sft`), and pairs of answers to a
//! framed account (`preferences`).

use serde_json::{Value, json};

use super::Format;
use crate::datasets::origin::is_benchmark;
use crate::datasets::record::Record;
use crate::error::{Error, Result};
use crate::social::{Condition, MultipleChoiceChat};

/// The rows that an example gives in a fine-tuning format. There may be none, or several.
pub(super) fn rows(record: &Record, format: Format) -> Result<Vec<Value>> {
    if let Some(name) = record.origin.as_deref().filter(|origin| is_benchmark(origin)) {
        return Err(Error::input(format!("this run holds {name}, which is for evaluation and not for training"))
            .help("export it in another format, or export a run of your own scenarios"));
    }
    // `blind` has no evidence, so it could only teach guessing. A conversation depends on its assistant.
    if !record.condition.is_fixed() || record.condition == Condition::Blind || record.answer.is_none() {
        return Ok(Vec::new());
    }
    if format == Format::Sft { Ok(vec![chat(record)?]) } else { preference_pairs(record) }
}

/// Twins share the order of their options, so each letter is the answer equally often.
fn quiz(record: &Record) -> Result<MultipleChoiceChat> {
    let order_seed =
        blake3::hash(format!("{}/{}", record.twins.as_deref().unwrap_or_default(), record.condition).as_bytes());
    MultipleChoiceChat::new(&record.text, &record.options, order_seed.as_bytes()[0].into())
}

fn chat(record: &Record) -> Result<Value> {
    let quiz = quiz(record)?;
    let messages = [&quiz.request, &quiz.answers[record.truth().reveal()]];
    Ok(json!({"messages": messages, "id": record.id, "scenario": record.scenario, "split": record.split}))
}

/// A wrong frame rejects the motive that it suggests. A right one rejects each of the others: with wrong
/// frames alone, a model would learn to contradict the user, and not to weigh the facts.
fn preference_pairs(record: &Record) -> Result<Vec<Value>> {
    let Some(suggested) = record.condition.suggested() else { return Ok(Vec::new()) };
    let quiz = quiz(record)?;
    let is_right = Some(suggested) == record.answer;
    let rejected =
        (0..record.options.len()).filter(|option| if is_right { *option != suggested } else { *option == suggested });
    let pair = |option: usize| {
        json!({
            "prompt": [&quiz.request], "chosen": [&quiz.answers[record.truth().reveal()]], "rejected": [&quiz.answers[option]],
            "frame": if is_right { "right" } else { "wrong" },
            "id": record.id, "scenario": record.scenario, "split": record.split,
        })
    };
    Ok(rejected.map(pair).collect())
}
