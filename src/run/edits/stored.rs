//! An imported twin set as a run folder holds it, and how it differs from what the files now say.

use std::collections::BTreeMap;

use super::imported::{ImportedExample, ImportedSet};
use crate::error::Result;
use crate::run::Run;
use crate::run::plan::TwinSetSpec;
use crate::run::twin_sets::{ConditionEntry, IMPORTED_EXAMPLE, TWIN_SET};
use crate::social::{Condition, Episode};

/// Identifies an example within its twin set.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ExampleKey {
    /// The index of the true motive.
    pub answer: usize,
    pub condition: Condition,
}

impl ExampleKey {
    pub fn of(example: &ImportedExample) -> Self {
        Self { answer: example.answer, condition: example.condition }
    }

    pub fn is_in(self, set: Option<&ImportedSet>) -> bool {
        set.is_some_and(|set| set.example(self.answer, self.condition).is_some())
    }
}

pub struct StoredSet {
    pub spec: TwinSetSpec,
    pub episodes: Vec<Episode>,
    pub examples: BTreeMap<ExampleKey, ConditionEntry>,
}

pub fn text_hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_string()
}

/// The episode with this answer, if its story is known.
pub fn with_story(episodes: &[Episode], answer: usize) -> Option<&Episode> {
    episodes.iter().find(|episode| episode.truth.reveal() == answer && !episode.transcript.events().is_empty())
}

impl StoredSet {
    /// Reads the sets one at a time. The caller may change or remove a set once it has received it.
    pub fn all(run: &Run) -> Result<impl Iterator<Item = Result<Self>>> {
        Ok(run.store.setting_ids(TWIN_SET, None)?.into_iter().map(|id| Self::read(run, run.store.setting_at(id)?)))
    }

    fn read(run: &Run, spec: TwinSetSpec) -> Result<Self> {
        let mut examples = BTreeMap::new();
        for (name, entry) in run.condition_entries(IMPORTED_EXAMPLE, &spec.id)? {
            let mut keys = (0..spec.scenario.question.motives.len().max(1))
                .map(|answer| ExampleKey { answer, condition: entry.condition });
            if let Some(key) = keys.find(|key| spec.example_id(key.answer, key.condition) == name) {
                examples.insert(key, entry);
            }
        }
        let episodes = run.twins(&spec.id).value()?.map_or_else(Vec::new, |twins| twins.episodes);
        Ok(Self { spec, episodes, examples })
    }

    /// Whether the example cannot be scored beside `given`, which is the same set in the files.
    pub fn is_contradicted(&self, key: ExampleKey, given: &ImportedSet) -> bool {
        let ExampleKey { answer, condition } = key;
        if !self.spec.has_labels_of(&given.spec) || self.has_different_story(answer, given) {
            return true;
        }
        let ConditionEntry { text: stored, is_single, .. } = &self.examples[&key];
        if let Some(example) = given.example(answer, condition) {
            return text_hash(&example.text) != *stored;
        }
        // Twins have the same text only where they are shown no evidence. Under any other condition, the same
        // text with another answer means that the answer was corrected.
        let mut others = given.examples.iter().filter(|example| example.condition == condition);
        *is_single
            || given.is_single
            || (condition != Condition::Blind && others.any(|other| text_hash(&other.text) == *stored))
    }

    fn has_different_story(&self, answer: usize, given: &ImportedSet) -> bool {
        let stories = with_story(&self.episodes, answer).zip(with_story(&given.episodes, answer));
        stories.is_some_and(|(old, new)| old != new || self.spec.scenario.premise != given.spec.scenario.premise)
    }
}
