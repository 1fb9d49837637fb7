//! Takes the examples of a command's files into a run folder. An example stays there for as long as one of the
//! files that gave it still has it.

use std::collections::BTreeSet;

use serde::de::IgnoredAny;

use super::imported::{ImportedSet, ImportedSets};
use super::stored::{ExampleKey, StoredSet, entry_name, text_hash, with_story};
use super::{Editor, versions};
use crate::error::Result;
use crate::run::source::Source;
use crate::run::twin_sets::{ConditionEntry, IMPORTED_EXAMPLE, RETELLING, TWIN_SET};
use crate::run::{EPISODE_RESULTS, TWINS};
use crate::social::{Condition, Episode, Example, Transcript, Truth, Twins};
use crate::store::Scope;

/// The files whose present content the command knows.
struct Files {
    /// One for each of the command's files.
    named: Vec<Option<Source>>,
    /// Earlier files that those are new versions of.
    replaced: Vec<Source>,
}

impl Files {
    /// Those of `sources` that may still have what they had.
    fn unread(&self, sources: &[Source]) -> Vec<Source> {
        let known = self.named.iter().flatten().chain(&self.replaced);
        sources.iter().filter(|source| !known.clone().any(|file| file.is_same(source))).cloned().collect()
    }
}

impl Editor<'_> {
    pub fn update_cases(&mut self, imported: &ImportedSets, check_interrupt: &dyn Fn() -> Result<()>) -> Result<()> {
        let named = imported.files.iter().map(|file| Some(file.source.as_ref()?.seen_from(&self.folder)));
        let mut files = Files { named: named.collect(), replaced: Vec::new() };
        let named: Vec<_> = files.named.iter().flatten().cloned().collect();
        for (source, overlap) in versions::earlier_files(self.run, imported, &named)? {
            if let Some(source) = source.filter(|source| overlap.is_new_version(source, &self.folder)) {
                self.notes.push(format!("this input is taken as a new version of {source}"));
                files.replaced.push(source);
            }
        }
        for stored in StoredSet::all(self.run)? {
            check_interrupt()?;
            let stored = stored?;
            let given = imported.get(&stored.spec.id)?;
            self.update_set(stored, given.as_ref(), &files)?;
        }
        for set in imported.selected() {
            check_interrupt()?;
            let set = set?;
            if self.run.store.setting::<IgnoredAny>(TWIN_SET, &set.spec.id)?.is_none() {
                self.store_set(&set, None, &set.selected, &files)?;
            }
        }
        Ok(())
    }

    fn update_set(&mut self, mut stored: StoredSet, given: Option<&ImportedSet>, files: &Files) -> Result<()> {
        let is_given = |key: &ExampleKey| given.is_some_and(|set| set.example(key.0, key.1).is_some());
        let is_superseded = |key: &ExampleKey| match given {
            Some(given) if stored.is_contradicted(*key, given) => true,
            _ if is_given(key) => false,
            _ => {
                let sources = &stored.examples[key].sources;
                !sources.is_empty() && files.unread(sources).is_empty()
            }
        };
        let superseded: Vec<_> = stored.examples.keys().copied().filter(is_superseded).collect();
        self.archive_examples(&mut stored, &superseded)?;
        for (key, entry) in &mut stored.examples {
            let unread = files.unread(&entry.sources);
            let has_changed = unread != entry.sources;
            entry.sources = unread;
            if is_given(key) {
                continue;
            }
            *self.other_files.entry(entry.sources.first().cloned()).or_default() += 1;
            if has_changed {
                self.run.store.set(IMPORTED_EXAMPLE, &entry_name(&stored.spec, *key), entry)?;
            }
        }

        // The new version of an example comes in even if this command does not score it.
        let mut wanted: BTreeSet<_> = superseded.iter().map(|(_, condition)| *condition).collect();
        wanted.extend(given.iter().flat_map(|set| &set.selected));
        let examples = given.iter().flat_map(|set| &set.examples);
        let added = examples
            .filter(|e| wanted.contains(&e.condition) && !stored.examples.contains_key(&(e.answer, e.condition)))
            .count();
        let id = &stored.spec.id;
        self.examples.changed.add(id, superseded.len().min(added));
        let is_selected = |(_, condition): &&ExampleKey| given.is_some_and(|set| set.selected.contains(condition));
        self.unselected += superseded.iter().filter(|key| !is_selected(key)).count().min(added);
        self.examples.removed.add(id, superseded.len().saturating_sub(added));

        let is_gone = stored.examples.is_empty() && added == 0;
        if is_gone || given.is_some_and(|set| !set.spec.has_labels_of(&stored.spec) && added > 0) {
            for (name, _) in self.run.condition_entries(RETELLING, id)? {
                self.archive.move_setting(RETELLING, &name)?;
            }
        }
        if is_gone {
            return self.archive.move_setting(TWIN_SET, id);
        }
        if !superseded.is_empty() {
            self.archive.copy_setting(TWIN_SET, id)?;
        }
        match given.filter(|set| added > 0 || set.spec.has_labels_of(&stored.spec)) {
            Some(given) => self.store_set(given, Some(&stored), &wanted, files),
            None if superseded.is_empty() => Ok(()),
            None => self.store_episodes(id, stored.episodes.clone()),
        }
    }

    /// Takes the examples out of `stored` too, with the episodes that have no other.
    fn archive_examples(&self, stored: &mut StoredSet, keys: &[ExampleKey]) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let StoredSet { spec, episodes, examples } = stored;
        self.archive.move_results(&[TWINS], Scope::Subject(&spec.id))?;
        for key @ (answer, condition) in keys {
            examples.remove(key);
            self.archive.move_setting(IMPORTED_EXAMPLE, &entry_name(spec, *key))?;
            let episode = spec.episode_id(*answer);
            let condition = condition.to_string();
            if examples.keys().any(|(other, _)| other == answer) {
                self.archive.move_results(&EPISODE_RESULTS, Scope::Condition(&episode, &condition))?;
            } else {
                self.archive.move_results(&EPISODE_RESULTS, Scope::Subject(&episode))?;
                episodes.retain(|episode| episode.truth.reveal() != *answer);
            }
        }
        Ok(())
    }

    /// Stores the examples of the `wanted` conditions beside `stored`, which they must not contradict.
    fn store_set(
        &self,
        given: &ImportedSet,
        stored: Option<&StoredSet>,
        wanted: &BTreeSet<Condition>,
        files: &Files,
    ) -> Result<()> {
        let store = &self.run.store;
        let id = &given.spec.id;
        let mut answers: BTreeSet<_> = stored.iter().flat_map(|set| set.examples.keys()).map(|key| key.0).collect();
        for example in &given.examples {
            let key = (example.answer, example.condition);
            let earlier = stored.and_then(|set| set.examples.get(&key));
            if earlier.is_none() && !wanted.contains(&example.condition) {
                continue;
            }
            let earlier_sources = earlier.iter().flat_map(|entry| entry.sources.iter().cloned());
            let entry = ConditionEntry {
                twins: id.clone(),
                condition: example.condition,
                text: text_hash(&example.text),
                sources: earlier_sources.chain(files.named[example.file].clone()).collect(),
                is_single: given.is_single,
            };
            store.set(IMPORTED_EXAMPLE, &entry_name(&given.spec, key), &entry)?;
            let episode = given.spec.episode_id(example.answer);
            self.run.example_of(&episode, example.condition).put(&Ok(Example { text: example.text.clone() }))?;
            answers.insert(example.answer);
        }
        for &condition in &given.retold {
            let entry = ConditionEntry {
                twins: id.clone(),
                condition,
                text: String::new(),
                sources: Vec::new(),
                is_single: false,
            };
            store.set(RETELLING, &format!("{id}/{condition}"), &entry)?;
        }

        // An export has each story on only one of its lines, so a file with no story does not undo one.
        let earlier = stored.map_or(&[][..], |set| &set.episodes);
        let has_story = |episodes| answers.iter().any(|answer| with_story(episodes, *answer).is_some());
        let mut spec = given.spec.clone();
        if let Some(stored) = stored.filter(|_| has_story(earlier) && !has_story(&given.episodes)) {
            spec.scenario.premise = stored.spec.scenario.premise.clone();
        }
        store.set(TWIN_SET, id, &spec)?;
        let episode = |&answer: &usize| {
            let told = with_story(&given.episodes, answer).or(with_story(earlier, answer));
            told.cloned().unwrap_or(Episode { truth: Truth::imported(answer), transcript: Transcript::default() })
        };
        self.store_episodes(id, answers.iter().map(episode).collect())
    }

    fn store_episodes(&self, id: &str, episodes: Vec<Episode>) -> Result<()> {
        self.run.twins(id).put(&Ok(Twins { episodes, rejections: Vec::new(), earlier_rejections: None }))
    }
}
