//! How long jobs show their progress, and how many of their model calls wait at once.

use std::any::Any;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};

use crate::error::Result;

pub struct JobContext<'a> {
    pub note: &'a dyn Fn(String),
    /// Is told a stage's label and its calls. What it returns is dropped when the stage ends.
    pub stage: &'a dyn Fn(&str, usize) -> Box<dyn Any>,
    pub in_flight: usize,
}

/// Between two lines about work that makes no calls.
const PACE: Duration = Duration::from_secs(30);

impl JobContext<'_> {
    /// Notes a line if the last one was long enough ago.
    pub(super) fn pace(&self) -> impl FnMut(&dyn Fn() -> String) {
        let mut last = Instant::now();
        move |line| {
            if last.elapsed() >= PACE {
                (self.note)(line());
                last = Instant::now();
            }
        }
    }

    /// Each call's own outcome, in order. Only a failure of the model as a whole ends them all.
    pub(super) fn all<T>(
        &self,
        label: &str,
        calls: impl ExactSizeIterator<Item: Future<Output = Result<T>>>,
    ) -> Result<Vec<Result<T>>> {
        let _shown = (self.stage)(label, calls.len());
        let outcomes = stream::iter(calls).buffered(self.in_flight).map(|outcome| match outcome {
            Err(error) if !error.is_call() => Err(error),
            outcome => Ok(outcome),
        });
        futures::executor::block_on(outcomes.try_collect())
    }
}
