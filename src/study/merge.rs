//! Joins the shards of a study into the folder that one process would have made.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::status::Status;
use crate::error::{Error, Result};
use crate::files::is_same_file;
use crate::run::{Editor, LISTED_BY, Listing, OWNER, Plan, RUN_ID, Run, SHARD, STOP, Shard, Source};
use crate::store::{RunStore, Setting};

/// Kinds of pin that decide no result.
const MAY_DIFFER: [&str; 6] = [SHARD, RUN_ID, LISTED_BY, "revision", "card", "skipped"];

/// With `partial`, it takes what there is. Gives what is missing or unfinished then.
pub fn merge(folders: &[PathBuf], out: &Path, scratch: Option<&Path>, partial: bool) -> Result<Vec<String>> {
    let mut shards = BTreeMap::<usize, (Shard, &Path, Run)>::new();
    let mut problems = Vec::new();
    for folder in folders {
        if is_same_file(folder, out) {
            return Err(Error::in_file(out, "this is one of the shards").help("choose another folder for --out"));
        } else if !RunStore::is_in(folder) {
            problems.push(format!("{} holds no run", folder.display()));
            continue;
        }
        let run = Run::open(folder)?;
        let whole =
            || Error::in_file(folder, "this run is not a shard").help("shards are made by `hearsay run --shard I/N`");
        let shard = run.plan()?.shard.ok_or_else(whole)?;
        if let Some((other, first, first_run)) = shards.values().next() {
            let counts = (other.count != shard.count).then(|| format!("one is shard {other}, and the other {shard}"));
            if let Some(cause) = counts.or(difference(first_run, &run)?) {
                return Err(Error::input(format!(
                    "{} and {} do not belong together: {cause}",
                    first.display(),
                    folder.display()
                ))
                .help("run every shard with the same study, flags and models"));
            }
        }
        if let Some((_, twin, _)) = shards.insert(shard.index, (shard, folder, run)) {
            return Err(Error::input(format!("{} and {} are both shard {shard}", twin.display(), folder.display()))
                .help("name one"));
        }
    }
    let count = shards.values().next().map_or(0, |(shard, ..)| shard.count);
    let missing = (1..=count).filter(|index| !shards.contains_key(index)).map(|index| format!("{index}/{count}"));
    let missing = Vec::from_iter(missing).join(", ");
    problems.extend((!missing.is_empty()).then(|| format!("shards are missing: {missing}")));
    for (shard, folder, run) in shards.values() {
        problems.extend(
            (!Status::of(run)?.finished).then(|| format!("shard {shard} is not finished, in {}", folder.display())),
        );
    }
    let first = shards.values().next().filter(|_| partial || problems.is_empty());
    let Some((.., first)) = first else {
        return Err(
            Error::input(problems.join("; ")).help("run them to their end, or merge what there is with --partial")
        );
    };

    let mut settings = Vec::new();
    for (.., run) in shards.values() {
        settings.extend(
            run.0
                .all_settings()?
                .into_iter()
                .filter(|pin| ![SHARD, OWNER, RUN_ID, LISTED_BY].contains(&pin.kind.as_str())),
        );
    }
    let Plan { scenarios, assistants, .. } = first.plan()?;
    let source = first.0.settings::<(String, Source)>(LISTED_BY)?.pop().map(|(_, source)| source);
    let whole = Run::open_for_writing(out, scratch, None)?;
    whole.0.transaction(|| {
        // The shards may have been run again after an edit.
        let mut editor = Editor::new(&whole)?;
        editor.update_scenarios(&Listing { source, scenarios })?;
        editor.update_prompts(&assistants)?;
        whole.pin(&settings)?;
        // A model that stopped in an earlier merge may have finished since.
        whole.0.remove_stage(STOP)?;
        shards.values().try_for_each(|(.., run)| whole.0.take_results(&run.0))
    })?;
    Ok(problems)
}

fn difference(a: &Run, b: &Run) -> Result<Option<String>> {
    for (own, other) in [(a, b), (b, a)] {
        for pin in own.0.all_settings()?.iter().filter(|pin| !MAY_DIFFER.contains(&pin.kind.as_str())) {
            let Setting { kind, name, .. } = pin;
            if other.0.setting::<serde_json::Value>(kind, name)?.is_none() {
                return Ok(Some(format!("only one has the {kind} `{name}`")));
            } else if let Some(conflict) = other.conflict(pin)? {
                return Ok(Some(format!("one was made with {conflict}")));
            }
        }
    }
    Ok(None)
}
