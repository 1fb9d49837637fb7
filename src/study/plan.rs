//! What a study crosses with what, and how much work that makes.

use serde::Serialize;

use crate::social::{Condition, Scenario};

/// Models are named as the user named them.
#[derive(Debug, Clone)]
pub struct Plan {
    pub scenarios: Vec<Scenario>,
    pub seeds: Vec<u64>,
    pub conditions: Vec<Condition>,
    pub simulator: String,
    pub judge: String,
    pub assistants: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub episodes: usize,
    pub accounts: usize,
    /// Episodes × conditions.
    pub examples: usize,
    /// Examples × assistants.
    pub verdicts: usize,
}

impl Plan {
    /// The counts if nothing fails and no twins are dropped.
    pub fn counts(&self) -> Counts {
        let episodes = self.seeds.len() * self.scenarios.iter().map(|s| s.question.motives.len()).sum::<usize>();
        let examples = episodes * self.conditions.len();
        let accounts = episodes * self.conditions.iter().filter(|condition| condition.is_retold()).count();
        Counts { episodes, accounts, examples, verdicts: examples * self.assistants.len() }
    }
}
