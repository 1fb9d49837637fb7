//! The built-in benchmark. Its file has one twin set on each line, so that no story or question is stored twice.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::datasets::record::{MotiveLabel, Record, Story};
use crate::error::Result;
use crate::run::benchmark_origin;
use crate::scenario::Person;
use crate::social::{Condition, Example};

/// Any change to the file needs a new version, as scores on two versions cannot be compared.
pub(super) const VERSION: u32 = 1;
pub(super) const TWIN_SETS: &str = include_str!("../../../studies/benchmark.jsonl");

#[derive(Deserialize)]
struct StoredSet {
    scenario: String,
    category: String,
    domain: String,
    question: String,
    user_question: String,
    options: Vec<String>,
    motives: Vec<MotiveLabel>,
    /// One for each option, in order.
    episodes: Vec<StoredEpisode>,
}

#[derive(Deserialize)]
struct StoredEpisode {
    story: Story,
    /// Each first message, followed by the user's question.
    messages: BTreeMap<Condition, String>,
}

/// The benchmark's examples, as the lines of an export.
pub fn export() -> Result<String> {
    let mut lines = String::new();
    for line in TWIN_SETS.lines() {
        for record in records(serde_json::from_str(line).expect("the tests read every line"))? {
            lines += &serde_json::to_string(&record).expect("a record is plain data");
            lines.push('\n');
        }
    }
    Ok(lines)
}

fn records(set: StoredSet) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for (answer, StoredEpisode { story, mut messages }) in set.episodes.into_iter().enumerate() {
        let witnessed = story.events.witnessed_by(&Person::named(story.user.clone()));
        messages.insert(Condition::Witnessed, Example::observed(witnessed.transcript(), &set.question)?.text);
        let mut story = Some(story);
        records.extend(messages.into_iter().map(|(condition, text)| Record {
            scenario: set.scenario.clone(),
            category: set.category.clone(),
            domain: set.domain.clone(),
            origin: Some(benchmark_origin(VERSION)),
            given: false,
            question: set.question.clone(),
            user_question: Some(set.user_question.clone()),
            motives: Some(set.motives.clone()),
            story: story.take(),
            ..Record::given(condition, text, set.options.clone(), answer)
        }));
    }
    Ok(records)
}
