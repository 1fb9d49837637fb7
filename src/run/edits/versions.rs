//! Decides what a command's files mean for the other files whose examples a folder holds. A file with another
//! name may add to one of them, be a new version of it, or use its ids by accident.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use super::imported::{ImportedSet, ImportedSets};
use super::stored::{ExampleKey, StoredSet, text_hash};
use crate::error::{Error, Result};
use crate::run::Run;
use crate::run::plan::TwinSetSpec;
use crate::run::source::Source;
use crate::social::Condition;

/// How an earlier file's examples compare with those in the command's files.
#[derive(Default)]
pub struct Overlap {
    total: usize,
    /// The number of examples whose text the command's files have, under any id.
    shared: usize,
    /// Whether the command's files have one of the examples under another id, and with another answer.
    has_correction: bool,
    /// The id of a twin set that the command's files contradict, and the file that has it.
    conflict: Option<(String, String)>,
}

impl Overlap {
    /// Whether the command's files replace the earlier file. They must have at least half of its texts, and either
    /// they contradict it or it no longer exists.
    pub fn is_new_version(&self, earlier: &Source, folder: &Path) -> bool {
        2 * self.shared >= self.total && (self.conflict.is_some() || self.has_correction || earlier.is_gone(folder))
    }
}

/// Compares the command's files with each other file that the folder has examples from. Examples with no recorded file
/// are grouped under `None`. Fails if the command uses the ids of such a file for different cases.
pub fn earlier_files(
    run: &Run,
    imported: &ImportedSets,
    named: &[Source],
) -> Result<BTreeMap<Option<Source>, Overlap>> {
    let is_named = |source: &Source| named.iter().any(|file| file.is_same(source));
    let mut overlaps = BTreeMap::<_, Overlap>::new();
    let mut answers = None;
    for stored in StoredSet::all(run)? {
        let stored = stored?;
        let mut examples = stored.examples.iter().filter(|(_, entry)| !entry.sources.iter().any(is_named)).peekable();
        if examples.peek().is_none() {
            continue;
        }
        let answers = match &mut answers {
            Some(answers) => answers,
            None => answers.insert(answers_by_content(imported)?),
        };
        let given = imported.get(&stored.spec.id)?;
        let texts: HashSet<_> = given.iter().flat_map(|set| &set.examples).map(|e| text_hash(&e.text)).collect();
        for (&key @ ExampleKey { answer, condition }, entry) in examples {
            let has_text = texts.contains(&entry.text);
            let answers_elsewhere =
                if has_text { None } else { answers.get(&content_hash(&stored.spec, condition, &entry.text)) };
            let contradicting = given.as_ref().filter(|set| stored.is_contradicted(key, set));
            let sources =
                if entry.sources.is_empty() { vec![None] } else { entry.sources.iter().cloned().map(Some).collect() };
            for source in sources {
                let overlap = overlaps.entry(source).or_default();
                overlap.total += 1;
                overlap.shared += usize::from(has_text || answers_elsewhere.is_some());
                overlap.has_correction |= answers_elsewhere.is_some_and(|answers| answers & (1 << answer) == 0);
                if let Some(example) = contradicting.and_then(|set| set.examples.first()) {
                    let file = &imported.files[example.file].name;
                    overlap.conflict.get_or_insert_with(|| (stored.spec.id.clone(), file.clone()));
                }
            }
        }
    }
    for (source, overlap) in &overlaps {
        let Some((id, file)) = &overlap.conflict else { continue };
        let origin = match source {
            Some(source) if !overlap.is_new_version(source, run.store.folder()) => format!(", from {source}"),
            None if overlap.shared == 0 => String::new(),
            _ => continue,
        };
        return Err(Error::input(format!("{file}: this run has another case with the id `{id}`{origin}")).help(
            "to add these cases, give them other ids (with no `id` column, rename the file); to replace those, edit \
             the file that they came from, or choose a new folder for --out",
        ));
    }
    Ok(overlaps)
}

/// Finds the answers of the examples that someone wrote, by content, because their ids may be only a file name and a
/// line. Each value has a bit set for every answer that the content is given.
fn answers_by_content(imported: &ImportedSets) -> Result<HashMap<blake3::Hash, u32>> {
    let mut answers = HashMap::new();
    for set in imported.all() {
        let ImportedSet { spec, examples, .. } = set?;
        if !spec.is_given {
            continue;
        }
        for example in &examples {
            let content = content_hash(&spec, example.condition, &text_hash(&example.text));
            *answers.entry(content).or_default() |= 1 << example.answer;
        }
    }
    Ok(answers)
}

fn content_hash(spec: &TwinSetSpec, condition: Condition, text_hash: &str) -> blake3::Hash {
    blake3::hash(format!("{text_hash} {condition} {:?}", spec.scenario.question.options()).as_bytes())
}
