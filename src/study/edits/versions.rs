//! Decides what a command's files mean for the other files whose examples a folder holds. A file with another
//! name may add to one of them, be a new version of it, or use its ids by accident.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use super::stored::{StoredSet, text_hash};
use crate::error::{Error, Result};
use crate::study::imported::{ImportedSet, ImportedSets, Source};
use crate::study::plan::Staging;
use crate::study::run::Run;

/// How an earlier file's examples stand to the command's files.
#[derive(Default)]
pub struct Overlap {
    total: usize,
    /// Examples whose text the command's files have.
    shared: usize,
    /// Of those, the ones that they have only under another id.
    renumbered: usize,
    /// Examples that the command's files do not have under the same id.
    pub others: usize,
    /// The id of a twin set that the command's files contradict, and the file that has it.
    conflict: Option<(String, String)>,
}

impl Overlap {
    /// The command's files have at least half of the file's texts, and either cannot be scored beside it, or it
    /// is gone.
    pub fn is_new_version(&self, earlier: &Source) -> bool {
        let path = Path::new(&earlier.path);
        let is_gone = path.is_absolute() && !path.exists();
        2 * self.shared >= self.total && (self.conflict.is_some() || self.renumbered > 0 || is_gone)
    }
}

/// Covers the files that the folder has examples from, and that the command does not name. Fails if the command
/// contradicts one without being a new version of it.
pub fn earlier_files(run: &Run, imported: &ImportedSets) -> Result<BTreeMap<Source, Overlap>> {
    let is_named = |source: &Source| imported.files.iter().any(|file| file.source.as_ref() == Some(source));
    let mut overlaps = BTreeMap::<Source, Overlap>::new();
    let mut contents = None;
    for stored in StoredSet::all(run)? {
        let stored = stored?;
        let examples = stored.examples.iter().filter_map(|(key, pin)| Some((*key, &pin.text, pin.source.as_ref()?)));
        let examples: Vec<_> = examples.filter(|(.., source)| !is_named(source)).collect();
        if examples.is_empty() {
            continue;
        }
        let contents = match &mut contents {
            Some(contents) => contents,
            None => contents.insert(case_contents(imported)?),
        };
        let given = imported.get(&stored.staging.id)?;
        let texts: HashSet<_> = given.iter().flat_map(|set| &set.examples).map(|e| text_hash(&e.text)).collect();
        for (key, text, source) in examples {
            let overlap = overlaps.entry(source.clone()).or_default();
            let is_renumbered = !texts.contains(text) && contents.contains(&content(&stored.staging, text));
            overlap.total += 1;
            overlap.shared += usize::from(texts.contains(text) || is_renumbered);
            overlap.renumbered += usize::from(is_renumbered);
            overlap.others += usize::from(given.as_ref().is_none_or(|set| set.example(key.0, key.1).is_none()));
            let contradicting = given.as_ref().filter(|set| stored.is_contradicted(key, set));
            if let Some(example) = contradicting.and_then(|set| set.examples.first()) {
                let file = &imported.files[example.file].name;
                overlap.conflict.get_or_insert_with(|| (stored.staging.id.clone(), file.clone()));
            }
        }
    }
    for (source, overlap) in &overlaps {
        if let Some((id, file)) = overlap.conflict.as_ref().filter(|_| !overlap.is_new_version(source)) {
            return Err(Error::input(format!("{file}: this run has another case with the id `{id}`, from {source}"))
                .help(
                    "to add these cases, give them other ids (with no `id` column, rename the file); to correct \
                     those, edit their own file",
                ));
        }
    }
    Ok(overlaps)
}

/// The contents of the examples that someone wrote, whose ids may be only their file's name and their line.
fn case_contents(imported: &ImportedSets) -> Result<HashSet<blake3::Hash>> {
    let mut contents = HashSet::new();
    for set in imported.all() {
        let ImportedSet { staging, examples, .. } = set?;
        if staging.is_given {
            contents.extend(examples.iter().map(|example| content(&staging, &text_hash(&example.text))));
        }
    }
    Ok(contents)
}

fn content(staging: &Staging, text_hash: &str) -> blake3::Hash {
    blake3::hash(format!("{text_hash} {:?}", staging.scenario.question.options()).as_bytes())
}
