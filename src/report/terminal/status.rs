//! The output of `hearsay status`, which says how far a run has got, and of `hearsay verify`, which says whether
//! recomputed results match the stored ones.

use super::text::{paragraph, table};
use crate::run::Status;
use crate::study::Verification;

pub fn status(status: &Status) -> String {
    let state = if status.running {
        "is running"
    } else if status.finished {
        "has finished"
    } else {
        "is not finished, and is not running. Repeat the command that started it to resume it"
    };
    let subject = status.shard.map_or("This run".into(), |shard| format!("Shard {shard}"));
    let rows = status.stages.iter().map(|row| {
        let counts = &row.counts;
        [
            row.stage.name(),
            row.model.clone(),
            counts.done.to_string(),
            counts.failed.to_string(),
            counts.left.to_string(),
        ]
    });
    let mut parts = vec![format!("{subject} {state}."), table(["stage", "model", "done", "failed", "left"], rows)];
    if !status.finished {
        parts.push("A stage's `left` can still grow, because its jobs depend on the results of earlier stages.".into());
    }
    let stops = status.stopped.iter().map(|stop| format!("{} stopped as {}: {}", stop.model, stop.role, stop.cause));
    parts.extend(stops.map(|line| paragraph(&line, 0, 2)));
    parts.join("\n\n")
}

pub fn verification(verification: &Verification) -> String {
    let checked = verification.checked.get();
    let differences = verification.differences.borrow();
    let how = match verification.tolerance {
        0.0 => "identical to the stored ones".into(),
        tolerance => format!("equal to the stored ones, to within {tolerance}"),
    };
    let diverged = verification.diverged.borrow();
    let lines = diverged.iter().chain(differences.iter());
    let lines: String = lines
        .map(|mismatch| paragraph(&format!("{}: {}", mismatch.result, mismatch.difference), 0, 2) + "\n")
        .collect();
    let same = checked - differences.len() - diverged.len();
    let mut summary = format!("Of {checked} results that were recomputed, {same} are {how}.");
    if !diverged.is_empty() {
        summary += &format!(" In {} more, the generated text diverged, which can happen on a GPU.", diverged.len());
    }
    lines + &summary
}
