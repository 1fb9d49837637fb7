//! Takes the examples of a command's files into a run folder. An example stays there for as long as one of the
//! files that gave it still has it.

use std::collections::BTreeSet;
use std::path::Path;

use serde::de::IgnoredAny;

use super::imported::{ImportedSet, ImportedSets};
use super::stored::{ExampleKey, StoredSet, text_hash, with_story};
use super::{Editor, absolute_folder, versions};
use crate::error::Result;
use crate::run::source::Source;
use crate::run::twin_sets::{ConditionEntry, IMPORTED_EXAMPLE, RETELLING, TWIN_SET};
use crate::run::{EPISODE_RESULTS, Run, TWINS};
use crate::social::{Condition, Episode, Example, Truth, Twins};
use crate::store::Scope;

/// The files whose present content the command knows.
struct KnownFiles {
    /// The source of each of the command's files, or `None` for a pipe.
    named: Vec<Option<Source>>,
    /// The earlier files of which the command's files are new versions.
    replaced: Vec<Source>,
}

impl KnownFiles {
    /// Those of `sources` that the command neither reads nor replaces, so that they may still have their examples.
    fn unread(&self, sources: &[Source]) -> Vec<Source> {
        let known = self.named.iter().flatten().chain(&self.replaced);
        sources.iter().filter(|source| !known.clone().any(|file| file.is_same(source))).cloned().collect()
    }
}

/// The stored examples that the command's files contradict, or that none of their files has any more.
fn superseded_examples(stored: &StoredSet, given: Option<&ImportedSet>, files: &KnownFiles) -> Vec<ExampleKey> {
    let is_superseded = |key: &ExampleKey| {
        let sources = &stored.examples[key].sources;
        let has_left_its_files = !key.is_in(given) && !sources.is_empty() && files.unread(sources).is_empty();
        has_left_its_files || given.is_some_and(|given| stored.is_contradicted(*key, given))
    };
    stored.examples.keys().copied().filter(is_superseded).collect()
}

/// The source of each file, as a run in the absolute `folder` records it.
fn sources(imported: &ImportedSets, folder: &Path) -> Vec<Option<Source>> {
    imported.files.iter().map(|file| Some(file.source.as_ref()?.relative_to(folder))).collect()
}

/// Refuses files that give the ids of the run's cases to other cases.
pub fn check_versions(run: &Run, imported: &ImportedSets) -> Result<()> {
    let named: Vec<_> = sources(imported, &absolute_folder(run)?).into_iter().flatten().collect();
    versions::earlier_files(run, imported, &named).map(drop)
}

impl Editor<'_> {
    pub fn update_cases(&mut self, imported: &ImportedSets, check_interrupt: &dyn Fn() -> Result<()>) -> Result<()> {
        let mut files = KnownFiles { named: sources(imported, &self.folder), replaced: Vec::new() };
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

    /// Brings one stored set up to date. `given` is the set with the same id in the command's files, if they have it.
    fn update_set(&mut self, mut stored: StoredSet, given: Option<&ImportedSet>, files: &KnownFiles) -> Result<()> {
        let superseded = superseded_examples(&stored, given, files);
        self.archive_examples(&mut stored, &superseded)?;
        self.update_sources(&mut stored, given, files)?;

        // The new version of an example is stored even if this command does not score it.
        let mut wanted: BTreeSet<_> = superseded.iter().map(|key| key.condition).collect();
        wanted.extend(given.iter().flat_map(|set| &set.selected));
        let given_keys = given.iter().flat_map(|set| &set.examples).map(ExampleKey::of);
        let added =
            given_keys.filter(|key| wanted.contains(&key.condition) && !stored.examples.contains_key(key)).count();
        let id = &stored.spec.id;
        self.count_changes(id, given, &superseded, added);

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

    /// Removes the files that the command has read from the sources of each example. `store_set` adds back those that
    /// still have it. An example that they lack is counted under the file that keeps it in the folder.
    fn update_sources(
        &mut self,
        stored: &mut StoredSet,
        given: Option<&ImportedSet>,
        files: &KnownFiles,
    ) -> Result<()> {
        for (key, entry) in &mut stored.examples {
            let unread = files.unread(&entry.sources);
            let has_changed = unread != entry.sources;
            entry.sources = unread;
            if key.is_in(given) {
                continue;
            }
            *self.other_files.entry(entry.sources.first().cloned()).or_default() += 1;
            if has_changed {
                self.run.store.set(IMPORTED_EXAMPLE, &stored.spec.example_id(key.answer, key.condition), entry)?;
            }
        }
        Ok(())
    }

    /// A superseded example counts as changed if one of the `added` examples takes its place, and else as removed.
    fn count_changes(&mut self, id: &str, given: Option<&ImportedSet>, superseded: &[ExampleKey], added: usize) {
        self.examples.changed.add(id, superseded.len().min(added));
        self.examples.removed.add(id, superseded.len().saturating_sub(added));
        let is_selected = |key: &ExampleKey| given.is_some_and(|set| set.selected.contains(&key.condition));
        self.unselected += superseded.iter().filter(|key| !is_selected(key)).count().min(added);
    }

    /// Archives the examples with their results, and removes them from `stored`. An episode goes with its last example.
    fn archive_examples(&self, stored: &mut StoredSet, keys: &[ExampleKey]) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let StoredSet { spec, episodes, examples } = stored;
        self.archive.move_results(&[TWINS], Scope::Subject(&spec.id))?;
        for key @ ExampleKey { answer, condition } in keys {
            examples.remove(key);
            self.archive.move_setting(IMPORTED_EXAMPLE, &spec.example_id(*answer, *condition))?;
            let episode = spec.episode_id(*answer);
            let condition = condition.to_string();
            if examples.keys().any(|other| other.answer == *answer) {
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
        files: &KnownFiles,
    ) -> Result<()> {
        let store = &self.run.store;
        let id = &given.spec.id;
        let mut answers: BTreeSet<_> =
            stored.iter().flat_map(|set| set.examples.keys()).map(|key| key.answer).collect();
        for example in &given.examples {
            let key = ExampleKey::of(example);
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
                row: example.row.clone(),
            };
            store.set(IMPORTED_EXAMPLE, &given.spec.example_id(key.answer, key.condition), &entry)?;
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
                row: None,
            };
            store.set(RETELLING, &format!("{id}/{condition}"), &entry)?;
        }

        // An export has each story on only one of its lines, so a file with no story does not undo one.
        let earlier = stored.map_or(&[][..], |set| &set.episodes);
        let has_story = |episodes| answers.iter().any(|answer| with_story(episodes, *answer).is_some());
        let mut spec = given.spec.clone();
        if let Some(stored) = stored
            && has_story(earlier)
            && !has_story(&given.episodes)
        {
            spec.scenario.premise = stored.spec.scenario.premise.clone();
        }
        store.set(TWIN_SET, id, &spec)?;
        let episode = |&answer: &usize| {
            let told = with_story(&given.episodes, answer).or(with_story(earlier, answer));
            told.cloned().unwrap_or(Episode::without_story(Truth::imported(answer)))
        };
        self.store_episodes(id, answers.iter().map(episode).collect())
    }

    fn store_episodes(&self, id: &str, episodes: Vec<Episode>) -> Result<()> {
        self.run.twins(id).put(&Ok(Twins { episodes, ..Twins::default() }))
    }
}
