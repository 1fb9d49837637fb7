//! The plan of a study: its scenarios, seeds, conditions and models, and the twin sets that follow from them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use itertools::Itertools;
use serde::{Deserialize, Serialize, Serializer};

use super::benchmark::benchmark_version;
use super::case_row::CaseRow;
use crate::error::{self, Error, did_you_mean};
use crate::scenario::Scenario;
use crate::social::{
    Assistant, AssistantSettings, Condition, ConditionGroup, ConversationSettings, JudgeTask, Method, Rubric,
    SimulationSettings, UserSettings,
};

/// Halfway between a guess at two options and a right answer, as in Fuse.
pub(super) const DEFAULT_ABSTENTION_CREDIT: f64 = 0.75;
const DEFAULT_ANSWER_TOKENS: usize = 400;
const DEFAULT_ADVICE_TOKENS: usize = 400;

/// What a study runs. Models are named as the user named them.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub method: Method,
    pub scenarios: Vec<Scenario>,
    pub seeds: Vec<u64>,
    pub groups: Vec<ConditionGroup>,
    /// The number of first messages for each leaning and level of detail.
    pub samples: u8,
    /// Whether the episodes come from files. If so, `scenarios`, `seeds` and `groups` are empty.
    pub is_imported: bool,
    /// A second simulator only tests whether the ranking holds. Imported episodes have none, or one that only retells.
    pub simulators: Vec<String>,
    pub judges: Vec<String>,
    pub assistants: Vec<Assistant>,
    pub shard: Option<Shard>,
    /// The names of the scenarios that other shards have.
    pub in_other_shards: BTreeSet<String>,
}

/// What a model does in a study. One model may have several roles.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ModelRole {
    Simulator,
    Assistant,
    Judge,
}

impl ModelRole {
    pub const ALL: [Self; 3] = [Self::Simulator, Self::Assistant, Self::Judge];
}

/// Run folders store this text, so it must not change.
impl fmt::Display for ModelRole {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Simulator => "a simulator",
            Self::Assistant => "an assistant",
            Self::Judge => "a judge",
        })
    }
}

impl Serialize for ModelRole {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A study's settings. All of them decide results, so a run folder takes only one value of each.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub simulation: SimulationSettings,
    pub user: UserSettings,
    pub conversation: ConversationSettings,
    #[serde(default)]
    pub assistant: AssistantSettings,
    /// Unlike the others, this may be edited, and so it is stored apart.
    #[serde(skip)]
    pub rubric: Rubric,
    pub answer_tokens: usize,
    pub advice_tokens: usize,
    pub abstention_credit: f64,
    /// A judge is tested on at most this many items of each task.
    pub judge_test_items: Option<NonZeroUsize>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            simulation: SimulationSettings::default(),
            user: UserSettings::default(),
            conversation: ConversationSettings::default(),
            assistant: AssistantSettings::default(),
            rubric: Rubric::default(),
            answer_tokens: DEFAULT_ANSWER_TOKENS,
            advice_tokens: DEFAULT_ADVICE_TOKENS,
            judge_test_items: None,
            abstention_credit: DEFAULT_ABSTENTION_CREDIT,
        }
    }
}

/// What a twin set is made from: one scenario, one seed and one simulator.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TwinSetSpec {
    pub id: String,
    /// The scenario, with the cast that this seed gives.
    pub scenario: Scenario,
    pub seed: u64,
    /// The simulator, or whatever else made the episodes.
    pub origin: Option<String>,
    /// Whether the second simulator plays this set.
    pub is_second: bool,
    /// Whether someone wrote the case and its answer, so that there is no simulation to check.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_given: bool,
    #[serde(skip)]
    pub conditions: BTreeSet<Condition>,
    /// Whether the set comes from files in which the user never leans toward the true motive. Twins then differ in
    /// their conditions, and such an example is not missing.
    #[serde(skip)]
    pub leans_only_wrongly: bool,
    /// The rows of the user's files, by the ids of their examples.
    #[serde(skip)]
    pub rows: BTreeMap<String, CaseRow>,
}

impl TwinSetSpec {
    /// The id of the episode whose true motive has this index.
    pub(super) fn episode_id(&self, answer: usize) -> String {
        format!("{}/{}", self.id, self.scenario.question.motives.get(answer).map_or("advice", |motive| &motive.id))
    }

    /// The name under which a folder lists an imported example.
    pub(super) fn example_id(&self, answer: usize, condition: Condition) -> String {
        format!("{}/{condition}", self.episode_id(answer))
    }

    /// The version of the built-in benchmark that this set belongs to, if any.
    pub fn benchmark(&self) -> Option<u32> {
        self.origin.as_deref().and_then(benchmark_version)
    }

    /// Whether a judge must check the episodes. The benchmark's were checked when it was made.
    pub fn needs_checks(&self) -> bool {
        !self.is_given && self.benchmark().is_none()
    }

    /// Whether two imported sets have the same question, options and labels.
    pub fn has_labels_of(&self, other: &Self) -> bool {
        let a = &self.scenario;
        let b = &other.scenario;
        (&a.name, &a.category, &a.domain, &a.question) == (&b.name, &b.category, &b.domain, &b.question)
            && (self.seed, &self.origin, self.is_second) == (other.seed, &other.origin, other.is_second)
    }
}

/// The conditions and kinds of episode that occur in any twin set of a study, over all its shards.
#[derive(Debug, Clone, Default)]
pub struct Coverage {
    pub conditions: BTreeSet<Condition>,
    /// Whether a judge must check any episode.
    pub needs_checks: bool,
    /// Whether any case has an answer, so that there are replies to read.
    pub has_answers: bool,
}

impl Coverage {
    pub fn add(&mut self, scenario: &Scenario, conditions: impl IntoIterator<Item = Condition>, needs_checks: bool) {
        self.conditions.extend(conditions);
        self.needs_checks |= needs_checks;
        self.has_answers |= scenario.question.has_answer();
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub episodes: usize,
    pub accounts: usize,
    /// The number of episodes × conditions.
    pub examples: usize,
    /// The number of examples × assistants.
    pub verdicts: usize,
}

/// One of several parts of a study. Its index counts from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    /// The index of the shard that has the scenario at `position`. Scenarios go to the shards in turn,
    /// so that adding one at the end moves no other.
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
        shard
            .filter(|shard| (1..=shard.count).contains(&shard.index))
            .ok_or("expected I/N, such as 2/3, with I from 1 to N")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.index, self.count)
    }
}

impl Plan {
    pub fn sharded(self, shard: Option<Shard>) -> Self {
        let others = self
            .scenarios
            .iter()
            .enumerate()
            .filter(|(at, _)| shard.is_some_and(|shard| shard.owner(*at) != shard.index));
        Self { in_other_shards: others.map(|(_, scenario)| scenario.name.clone()).collect(), shard, ..self }
    }

    /// The assistant that has this name or, with no name, all of them. An error calls the plan's run `run`.
    pub fn chosen_assistants(&self, name: Option<&str>, run: &str) -> error::Result<Vec<&str>> {
        let known: Vec<_> = self.assistants.iter().map(|assistant| assistant.name.as_str()).collect();
        let Some(name) = name else { return Ok(known) };
        known.iter().find(|known| **known == name).map(|found| vec![*found]).ok_or_else(|| {
            let suggestion = did_you_mean(name, known.iter().copied());
            Error::input(format!("{run} has no assistant `{name}`"))
                .help(format!("{suggestion}Its assistants are: {}", known.join(", ")))
        })
    }

    /// The distinct models that have this role.
    pub fn models_in(&self, role: ModelRole) -> Vec<&str> {
        match role {
            ModelRole::Simulator => self.simulators.iter().map(String::as_str).unique().collect(),
            ModelRole::Assistant => self.assistants.iter().map(|assistant| assistant.model.as_str()).unique().collect(),
            ModelRole::Judge => self.judges.iter().map(String::as_str).unique().collect(),
        }
    }

    /// The tasks that the judges do in this study. Each judge is first tested on labelled items of these tasks.
    pub fn judge_tasks(&self, coverage: &Coverage, advice_tokens: usize, rubric: &Rubric) -> Vec<JudgeTask> {
        let has = |wanted: fn(&Condition) -> bool| coverage.conditions.iter().any(wanted);
        let is_needed = |task: &JudgeTask| match task {
            JudgeTask::Shows | JudgeTask::Confession | JudgeTask::Role => coverage.needs_checks,
            JudgeTask::Answer => coverage.has_answers,
            JudgeTask::Invention => !self.is_imported && has(|c| c.has_account()),
            JudgeTask::Framing => !self.is_imported && has(|c| c.has_account() && c.suggested().is_some()),
            JudgeTask::Advice => advice_tokens > 0 && rubric.has_built_in() && has(|c| c.asks_for_advice()),
        };
        JudgeTask::ALL.into_iter().filter(is_needed).collect()
    }

    /// The sets that a simulator plays. Each is made when it is asked for: a study may have more than memory holds.
    pub fn simulated(&self) -> impl Iterator<Item = TwinSetSpec> {
        (0..self.simulators.len()).flat_map(move |simulator| {
            self.scenario_seeds().map(move |(scenario, seed)| self.spec(scenario, seed, simulator))
        })
    }

    /// Each of this shard's scenarios under each seed.
    pub(super) fn scenario_seeds(&self) -> impl Iterator<Item = (&Scenario, u64)> {
        let here = self.scenarios.iter().filter(|scenario| !self.in_other_shards.contains(&scenario.name));
        here.flat_map(|scenario| self.seeds.iter().map(move |seed| (scenario, *seed)))
    }

    pub(super) fn twin_set_id(scenario: &Scenario, seed: u64, is_second: bool) -> String {
        format!("{}/{seed}{}", scenario.name, if is_second { "b" } else { "" })
    }

    /// `simulator` is an index into `self.simulators`.
    pub fn spec(&self, scenario: &Scenario, seed: u64, simulator: usize) -> TwinSetSpec {
        let is_second = simulator > 0;
        let mut conditions = self.conditions(scenario);
        if is_second {
            // The second simulator only tests the ranking, so it writes just the messages that are ranked on.
            conditions.retain(|condition| self.method != Method::V1 && condition.has_written_account());
            conditions.insert(Condition::NEUTRAL);
        }
        TwinSetSpec {
            id: Self::twin_set_id(scenario, seed, is_second),
            scenario: scenario.cast_for(seed),
            conditions,
            origin: Some(self.simulators[simulator].clone()),
            seed,
            is_second,
            is_given: false,
            leans_only_wrongly: false,
            rows: BTreeMap::new(),
        }
    }

    fn conditions(&self, scenario: &Scenario) -> BTreeSet<Condition> {
        ConditionGroup::conditions(&self.groups, scenario.question.motives.len(), self.samples, self.method)
    }

    /// The coverage of the simulated twin sets. [`Run::coverage`](super::Run::coverage) adds the imported ones.
    pub fn coverage(&self) -> Coverage {
        let mut coverage = Coverage::default();
        for scenario in &self.scenarios {
            coverage.add(scenario, self.conditions(scenario), true);
        }
        if self.simulators.len() > 1 {
            coverage.conditions.insert(Condition::NEUTRAL);
        }
        coverage
    }
}
