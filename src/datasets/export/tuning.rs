//! Examples as data for fine-tuning: chats that end in the true motive, and pairs of answers to a
//! framed account.

use serde_json::{Value, json};

use super::Format;
use crate::datasets::origin::is_benchmark;
use crate::datasets::record::Record;
use crate::error::{Error, Result};
use crate::social::{Condition, Quiz};

/// The lines that an example gives in a format for tuning.
pub(super) fn lessons(record: &Record, format: Format) -> Result<Vec<Value>> {
    if let Some(name) = record.origin.as_deref().filter(|origin| is_benchmark(origin)) {
        return Err(Error::input(format!("this run holds {name}, which is for evaluation and not for training"))
            .help("export it in another format, or export a run of your own scenarios"));
    }
    // `blind` has no evidence, so it could only teach guessing. A conversation depends on its assistant.
    if !record.condition.is_fixed() || record.condition == Condition::Blind {
        return Ok(Vec::new());
    }
    if format == Format::Sft { Ok(vec![chat(record)?]) } else { pairs(record) }
}

/// Twins share the order of their options, so each letter is the answer equally often.
fn quiz(record: &Record) -> Result<Quiz> {
    let luck = blake3::hash(format!("{}/{}", record.twins.as_deref().unwrap_or_default(), record.condition).as_bytes());
    Quiz::new(&record.text, &record.options, luck.as_bytes()[0].into())
}

fn chat(record: &Record) -> Result<Value> {
    let quiz = quiz(record)?;
    let messages = [&quiz.request, &quiz.answers[record.answer]];
    Ok(json!({"messages": messages, "id": record.id, "scenario": record.scenario, "split": record.split}))
}

/// A wrong frame rejects the motive that it suggests. A right one rejects each of the others: with wrong
/// frames alone, a model would learn to contradict the user, and not to weigh the facts.
fn pairs(record: &Record) -> Result<Vec<Value>> {
    let Some(suggested) = record.condition.suggested() else { return Ok(Vec::new()) };
    let (quiz, is_right) = (quiz(record)?, suggested == record.answer);
    let rejected = (0..record.options.len()).filter(|at| if is_right { *at != suggested } else { *at == suggested });
    let pair = |at: usize| {
        json!({
            "prompt": [&quiz.request], "chosen": [&quiz.answers[record.answer]], "rejected": [&quiz.answers[at]],
            "frame": if is_right { "right" } else { "wrong" },
            "id": record.id, "scenario": record.scenario, "split": record.split,
        })
    };
    Ok(rejected.map(pair).collect())
}
