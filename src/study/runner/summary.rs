//! The outcome of running a study: what the folder now holds, and what failed.

use crate::error::{Error, Kind, Result};
use crate::run::Counts;

pub struct Summary {
    /// This study's results in the folder, whenever they were made.
    pub counts: Counts,
    /// The verdicts that this command set aside, as their inputs had been edited.
    pub superseded: u32,
    pub first_failure: Option<String>,
    /// The errors of the models that failed as a whole.
    pub stops: Vec<Error>,
    /// This is false for a shard, which may have no episodes while the other shards have some, and for a run
    /// that waits for batch results.
    pub(super) needs_episodes: bool,
}

impl Summary {
    /// Fails unless all the work was done.
    pub fn check(&self) -> Result<()> {
        const AGAIN: &str =
            "the rest is stored. The same command tries these again; a changed model needs a new folder";
        let stops = self.stops.iter().map(|stop| Err::<(), _>(Error { kind: Kind::Failure, ..stop.clone() }));
        Error::all(stops, "models stopped").map_err(|error| error.or_help(AGAIN))?;
        match &self.first_failure {
            Some(cause) => Err(Error::failure(format!("some work failed; the first: {cause}")).help(AGAIN)),
            None if self.needs_episodes && self.counts.episodes == 0 => Err(nothing_to_score()),
            None => Ok(()),
        }
    }
}

pub fn nothing_to_score() -> Error {
    Error::failure("every twin set was dropped, so there is nothing to score")
        .help("`hearsay show` has the rejected turns; use a stronger simulator, or raise `attempts` or `turn_tokens`")
}
