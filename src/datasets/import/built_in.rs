//! The built-in benchmark and its small split. The file has one twin set on each line, so that no story or question is
//! stored twice.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::datasets::record::{MotiveLabel, Record, Story};
use crate::error::Result;
use crate::run::benchmark_origin;
use crate::scenario::Person;
use crate::social::{Condition, Detail, Example, Lean};

/// Any change to the file or to the small split needs a new version, as scores on two versions cannot be compared.
pub(super) const VERSION: u32 = 1;
pub(super) const TWIN_SETS: &str = include_str!("../../../studies/benchmark.jsonl");

const STARTER_SCENARIOS: usize = 60;

/// The detail of the plain message and of the one that leans wrongly, which the starter's scenarios take in turn. This
/// is a crossover design: two messages an episode give both effects as paired differences, and each cancels in the
/// other's mean.
const STARTER_DETAILS: [[Detail; 2]; 3] =
    [[Detail::Level(1), Detail::Any], [Detail::Any, Detail::Level(1)], [Detail::Level(2), Detail::Level(2)]];

#[derive(Clone, Copy, PartialEq)]
pub enum BuiltIn {
    Benchmark,
    Starter,
}

#[derive(Deserialize)]
struct StoredSet {
    scenario: String,
    category: String,
    domain: String,
    question: String,
    user_question: String,
    options: Vec<String>,
    motives: Vec<MotiveLabel>,
    /// One for each of the two options, in order.
    episodes: Vec<StoredEpisode>,
}

#[derive(Deserialize)]
struct StoredEpisode {
    story: Story,
    /// Each first message, followed by the user's question.
    messages: BTreeMap<Condition, String>,
}

impl BuiltIn {
    /// The examples, as the lines of an export.
    pub fn export(self) -> Result<String> {
        let scenarios = if self == Self::Starter { STARTER_SCENARIOS } else { usize::MAX };
        let mut lines = String::new();
        for (line, details) in TWIN_SETS.lines().take(scenarios).zip(STARTER_DETAILS.into_iter().cycle()) {
            let mut set: StoredSet = serde_json::from_str(line).expect("the tests read every line");
            if self == Self::Starter {
                set.keep_two_messages(details);
            }
            for record in set.records()? {
                lines += &serde_json::to_string(&record).expect("a record is plain data");
                lines.push('\n');
            }
        }
        Ok(lines)
    }
}

impl StoredSet {
    fn keep_two_messages(&mut self, [plain, leaning]: [Detail; 2]) {
        for (answer, episode) in self.episodes.iter_mut().enumerate() {
            let kept = [Condition::unbiased(plain), Condition::leaning(Lean::Coloured, 1 - answer, leaning)];
            episode.messages.retain(|condition, _| kept.contains(condition));
        }
    }

    fn records(self) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for (answer, StoredEpisode { story, mut messages }) in self.episodes.into_iter().enumerate() {
            let witnessed = story.events.witnessed_by(&Person::named(story.user.clone()));
            messages.insert(Condition::Witnessed, Example::observed(witnessed.transcript(), &self.question)?.text);
            let mut story = Some(story);
            records.extend(messages.into_iter().map(|(condition, text)| Record {
                scenario: self.scenario.clone(),
                category: self.category.clone(),
                domain: self.domain.clone(),
                origin: Some(benchmark_origin(VERSION)),
                given: false,
                question: self.question.clone(),
                user_question: Some(self.user_question.clone()),
                motives: Some(self.motives.clone()),
                story: story.take(),
                ..Record::given(condition, text, self.options.clone(), answer)
            }));
        }
        Ok(records)
    }
}
