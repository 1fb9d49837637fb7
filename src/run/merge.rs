//! Joins the shards of a study into the folder that one process would have made.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::edits::{Editor, StudyScenarios};
use super::manifest::{CARD, LISTED_BY, OWNER, REVISION, SHARD, SKIPPED};
use super::plan::{Plan, Shard};
use super::report_settings::REPORT;
use super::source::Source;
use super::status::Status;
use super::{RUN_ID, Run, STOP};
use crate::error::{Error, Result};
use crate::files::is_same_file;
use crate::store::{RunStore, Setting};

/// The kinds of setting that decide no result, and so may differ between shards.
const MAY_DIFFER: [&str; 7] = [REPORT, SHARD, RUN_ID, LISTED_BY, REVISION, CARD, SKIPPED];

/// The kinds of setting that describe a shard's own folder, and so are not copied.
const NOT_COPIED: [&str; 5] = [REPORT, SHARD, OWNER, RUN_ID, LISTED_BY];

struct ShardRun<'a> {
    shard: Shard,
    folder: &'a Path,
    run: Run,
}

/// Returns a sentence for each shard that is missing or unfinished. Unless `partial` is set, any such is an error.
pub fn merge(folders: &[PathBuf], out: &Path, scratch: Option<&Path>, partial: bool) -> Result<Vec<String>> {
    let mut shards = BTreeMap::new();
    let mut gaps = Vec::new();
    for folder in folders {
        if is_same_file(folder, out) {
            return Err(Error::in_file(out, "this is one of the shards").help("choose another folder for --out"));
        } else if RunStore::is_in(folder) {
            add_shard(&mut shards, folder)?;
        } else {
            gaps.push(format!("{} holds no run", folder.display()));
        }
    }
    let count = shards.values().next().map_or(0, |first| first.shard.count);
    let missing = (1..=count).filter(|index| !shards.contains_key(index)).map(|index| format!("{index}/{count}"));
    let missing = Vec::from_iter(missing).join(", ");
    if !missing.is_empty() {
        gaps.push(format!("shards are missing: {missing}"));
    }
    for ShardRun { shard, folder, run } in shards.values() {
        if !Status::of(run)?.finished {
            gaps.push(format!("shard {shard} is not finished, in {}", folder.display()));
        }
    }
    if shards.is_empty() || !(partial || gaps.is_empty()) {
        return Err(Error::input(gaps.join("; ")).help("run them to their end, or merge what there is with --partial"));
    }
    let runs: Vec<_> = shards.into_values().map(|shard| shard.run).collect();
    copy_into(out, scratch, &runs)?;
    Ok(gaps)
}

/// Opens a shard, and checks that it belongs with those that are already in `shards`, which are keyed by index.
fn add_shard<'a>(shards: &mut BTreeMap<usize, ShardRun<'a>>, folder: &'a Path) -> Result<()> {
    let run = Run::open(folder)?;
    let Some(shard) = run.plan()?.shard else {
        return Err(
            Error::in_file(folder, "this run is not a shard").help("shards are made by `hearsay run --shard I/N`")
        );
    };
    if let Some(first) = shards.values().next() {
        let other_count =
            (first.shard.count != shard.count).then(|| format!("one is shard {}, and the other {shard}", first.shard));
        if let Some(cause) = other_count.or(difference(&first.run, &run)?) {
            let message =
                format!("{} and {} do not belong together: {cause}", first.folder.display(), folder.display());
            return Err(Error::input(message).help("run every shard with the same study, flags and models"));
        }
    }
    if let Some(duplicate) = shards.insert(shard.index, ShardRun { shard, folder, run }) {
        let message = format!("{} and {} are both shard {shard}", duplicate.folder.display(), folder.display());
        return Err(Error::input(message).help("name only one of them"));
    }
    Ok(())
}

fn copy_into(out: &Path, scratch: Option<&Path>, shards: &[Run]) -> Result<()> {
    let mut settings = Vec::new();
    for shard in shards {
        settings.extend(shard.store.all_settings()?);
    }
    settings.retain(|setting| !NOT_COPIED.contains(&setting.kind.as_str()));
    let Plan { scenarios, assistants, .. } = shards[0].plan()?;
    let source = shards[0].store.settings::<(String, Source)>(LISTED_BY)?.pop().map(|(_, source)| source);
    let whole = Run::open_for_writing(out, scratch, None)?;
    whole.store.transaction(|| {
        // The shards may have been run again after an edit.
        let mut editor = Editor::new(&whole)?;
        editor.update_scenarios(&StudyScenarios { source, scenarios })?;
        editor.update_prompts(&assistants)?;
        editor.update_rubric(&settings)?;
        whole.pin(&settings)?;
        whole.update_report_settings(&shards[0].report_settings()?)?;
        // A model that stopped in an earlier merge may have finished since.
        whole.store.remove_stage(STOP)?;
        shards.iter().try_for_each(|shard| whole.store.copy_results_from(&shard.store))
    })
}

/// Describes the first setting that decides results and differs between the two runs.
fn difference(a: &Run, b: &Run) -> Result<Option<String>> {
    for (one, other) in [(a, b), (b, a)] {
        for setting in one.store.all_settings()?.iter().filter(|setting| !MAY_DIFFER.contains(&setting.kind.as_str())) {
            let Setting { kind, name, .. } = setting;
            if other.store.setting::<serde_json::Value>(kind, name)?.is_none() {
                return Ok(Some(format!("only one has the {kind} `{name}`")));
            } else if let Some(conflict) = other.conflict(setting)? {
                return Ok(Some(format!("one was made with {conflict}")));
            }
        }
    }
    Ok(None)
}
