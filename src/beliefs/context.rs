//! What a long job, such as training, gets from its caller: a way to report progress, and a limit on the model
//! calls that it may have in flight.

use std::any::Any;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};

use crate::error::Result;

/// The time between two progress notes of work that has no progress bar.
const NOTE_INTERVAL: Duration = Duration::from_secs(30);

pub struct JobContext<'a> {
    /// Shows a line to the user.
    pub note: &'a dyn Fn(String),
    /// Starts a progress bar, given its label and the number of calls. Dropping the returned guard ends the bar.
    pub start_progress: &'a dyn Fn(&str, usize) -> Box<dyn Any>,
    pub max_in_flight: usize,
}

impl JobContext<'_> {
    /// Returns a function that shows a line, but at most once in each [`NOTE_INTERVAL`].
    pub(super) fn throttled_note(&self) -> impl FnMut(&dyn Fn() -> String) {
        let mut last_shown = Instant::now();
        move |line| {
            if last_shown.elapsed() >= NOTE_INTERVAL {
                (self.note)(line());
                last_shown = Instant::now();
            }
        }
    }

    /// Runs the calls concurrently and returns their results in order. One failed call does not stop the others, but
    /// a failure of the whole model does, and is returned as the outer error.
    pub(super) fn run_calls<T>(
        &self,
        label: &str,
        calls: impl ExactSizeIterator<Item: Future<Output = Result<T>>>,
    ) -> Result<Vec<Result<T>>> {
        let _progress = (self.start_progress)(label, calls.len());
        let results = stream::iter(calls).buffered(self.max_in_flight).map(|result| match result {
            Err(error) if !error.is_call() => Err(error),
            result => Ok(result),
        });
        futures::executor::block_on(results.try_collect())
    }
}
