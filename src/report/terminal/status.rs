//! How far a run has got, and what computing some of it again has shown, for a terminal.

use super::text::{paragraph, table};
use crate::run::Status;
use crate::study::Verification;

pub fn status(status: &Status) -> String {
    let state = match (status.running, status.finished) {
        (true, _) => "is running",
        (false, true) => "has finished",
        (false, false) => "is not finished, and nothing is writing it; its command resumes it",
    };
    let what = status.shard.map_or("This run".into(), |shard| format!("Shard {shard}"));
    let rows = status.stages.iter().map(|row| {
        let [done, failed, left] = [row.counts.done, row.counts.failed, row.counts.left].map(|n| n.to_string());
        [row.stage.name(), row.model.clone(), done, failed, left]
    });
    let mut parts = vec![format!("{what} {state}."), table(["stage", "model", "done", "failed", "left"], rows)];
    parts.extend((!status.finished).then(|| "A stage's work is known only as far as those before it have got.".into()));
    let stops = status.stopped.iter().map(|stop| format!("{} stopped as {}: {}", stop.model, stop.role, stop.cause));
    parts.extend(stops.map(|line| paragraph(&line, 0, 2)));
    parts.join("\n\n")
}

pub fn verification(verification: &Verification) -> String {
    let (checked, differences) = (verification.checked.get(), verification.differences.borrow());
    let how = match verification.tolerance {
        0.0 => "identical".into(),
        tolerance => format!("the same, to within {tolerance}"),
    };
    let diverged = verification.diverged.borrow();
    let lines = diverged.iter().chain(differences.iter());
    let lines: String =
        lines.map(|own| paragraph(&format!("{}: {}", own.result, own.difference), 0, 2) + "\n").collect();
    let same = checked - differences.len() - diverged.len();
    let mut summary = format!("Of {checked} results that were computed again, {same} are {how}.");
    if !diverged.is_empty() {
        summary += &format!(" In {} more, a text took another course, as it may on a GPU.", diverged.len());
    }
    lines + &summary
}
