//! What a study crosses with what, and how much work that makes.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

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
    pub shard: Option<Shard>,
    /// The names of the scenarios that other shards have.
    pub elsewhere: BTreeSet<String>,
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

/// One of several parts of a study. It counts from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    /// The index of the shard that has the scenario at `position`. They are dealt out in turn, so that
    /// adding one moves no other.
    pub fn owner(self, position: usize) -> usize {
        position % self.count + 1
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (index, count) = text.split_once('/').unwrap_or_default();
        let shard =
            index.parse().ok().zip(count.parse::<u16>().ok()).map(|(index, count)| Self { index, count: count.into() });
        shard.filter(|own| (1..=own.count).contains(&own.index)).ok_or("expected I/N, such as 2/3, with I from 1 to N")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.index, self.count)
    }
}

impl Plan {
    pub(super) fn sharded(self, shard: Option<Shard>) -> Self {
        let others =
            self.scenarios.iter().enumerate().filter(|(at, _)| shard.is_some_and(|own| own.owner(*at) != own.index));
        Self { elsewhere: others.map(|(_, scenario)| scenario.name.clone()).collect(), shard, ..self }
    }

    /// Each is made when it is asked for: a study may have more than memory holds.
    pub fn stagings(&self) -> impl Iterator<Item = Staging> {
        let played = self.simulators.iter().zip([false, true]).flat_map(move |(simulator, is_second)| {
            let (groups, mark) = if is_second { (&[Group::Neutral][..], "b") } else { (&self.groups[..], "") };
            let own = self.scenarios.iter().filter(|scenario| !self.elsewhere.contains(&scenario.name));
            own.flat_map(|scenario| self.seeds.iter().map(move |seed| (scenario, *seed))).map(
                move |(scenario, seed)| Staging {
                    id: format!("{}/{seed}{mark}", scenario.name),
                    scenario: scenario.cast_for(seed),
                    conditions: groups
                        .iter()
                        .flat_map(|group| group.conditions(scenario.question.motives.len()))
                        .collect(),
                    origin: Some(simulator.clone()),
                    seed,
                    is_second,
                    is_given: false,
                },
            )
        });
        self.imported.iter().cloned().chain(played)
    }

    /// Those of any twin set, whichever shard has it.
    pub(super) fn conditions(&self) -> BTreeSet<Condition> {
        let played = |scenario: &Scenario| {
            Vec::from_iter(self.groups.iter().flat_map(|group| group.conditions(scenario.question.motives.len())))
        };
        let of_second = (self.simulators.len() > 1).then_some(Condition::Neutral);
        let given = self.imported.iter().flat_map(|staging| staging.conditions.iter().copied());
        self.scenarios.iter().flat_map(played).chain(of_second).chain(given).collect()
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
        for Staging { scenario, conditions, .. } in self.plan.stagings().filter(|_| self.imported.is_empty()) {
            let episodes = scenario.question.motives.len();
            counts.episodes += episodes;
            counts.accounts += episodes * conditions.iter().filter(|condition| condition.is_retold()).count();
            counts.examples += episodes * conditions.len();
        }
        Counts { verdicts: counts.examples * self.plan.assistants.len(), ..counts }
    }
}
