//! What a study crosses with what, and how much work that makes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::social::{Assistant, Condition, Group, Scenario};

/// Models are named as the user named them.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub scenarios: Vec<Scenario>,
    pub seeds: Vec<u64>,
    pub groups: Vec<Group>,
    /// In the place of the three above, where the episodes come from a file.
    pub imported: Vec<Staging>,
    /// For imported episodes none, or one that only retells. A second one only serves to test the ranking.
    pub simulators: Vec<String>,
    pub judges: Vec<String>,
    pub assistants: Vec<Assistant>,
}

/// One scenario under one seed and one simulator.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Staging {
    pub id: String,
    /// With this seed's cast.
    pub scenario: Scenario,
    pub seed: u64,
    /// The simulator, or whatever else made the episodes.
    pub origin: Option<String>,
    /// Played by the second simulator.
    pub is_second: bool,
    /// Someone wrote the case and its answer, so there is no simulation to check.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_given: bool,
    #[serde(skip)]
    pub conditions: BTreeSet<Condition>,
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
    pub fn stagings(&self) -> Vec<Staging> {
        let mut stagings = self.imported.clone();
        for (simulator, is_second) in self.simulators.iter().zip([false, true]) {
            let (groups, mark) = if is_second { (&[Group::Neutral][..], "b") } else { (&self.groups[..], "") };
            for scenario in &self.scenarios {
                let motives = scenario.question.motives.len();
                stagings.extend(self.seeds.iter().map(|&seed| Staging {
                    id: format!("{}/{seed}{mark}", scenario.name),
                    scenario: scenario.cast_for(seed),
                    conditions: groups.iter().flat_map(|group| group.conditions(motives)).collect(),
                    origin: Some(simulator.clone()),
                    seed,
                    is_second,
                    is_given: false,
                }));
            }
        }
        stagings
    }
}

impl super::Study {
    /// The counts if nothing fails and no twins are dropped.
    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for set in &self.imported {
            counts.episodes += set.episodes.len();
            let retold = set.episodes.len() * set.retold.len();
            counts.accounts += retold;
            counts.examples += set.examples.len() + retold;
        }
        for Staging { scenario, conditions, .. } in self.plan.stagings().iter().filter(|_| self.imported.is_empty()) {
            let episodes = scenario.question.motives.len();
            counts.episodes += episodes;
            counts.accounts += episodes * conditions.iter().filter(|condition| condition.is_retold()).count();
            counts.examples += episodes * conditions.len();
        }
        Counts { verdicts: counts.examples * self.plan.assistants.len(), ..counts }
    }
}
