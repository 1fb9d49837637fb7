//! The jobs of one stage: they run together, and each result is stored as it arrives. Work that the
//! folder already holds is skipped, which is all that resuming takes.

use std::any::Any;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::{LocalBoxFuture, poll_fn};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::run::Slot;
use crate::error::{Kind, Result};

/// Is told a stage's label and its planned calls, which grow with each resample. What it returns is
/// dropped when the stage ends.
pub type Progress<'a> = &'a dyn Fn(&str, Arc<AtomicUsize>) -> Box<dyn Any>;

#[derive(Default)]
pub struct Work<'a> {
    /// Each gives the reason if its work failed.
    jobs: Vec<LocalBoxFuture<'a, Result<Option<String>>>>,
    calls: Arc<AtomicUsize>,
}

impl<'a> Work<'a> {
    /// Adds `job` unless `slot` has its result. A job that failed before is tried again.
    pub fn add<T>(&mut self, slot: Slot<'a, T>, calls: usize, job: impl Future<Output = Result<T>> + 'a) -> Result<()>
    where
        T: Serialize + DeserializeOwned + 'a,
    {
        if slot.value()?.is_none() {
            self.calls.fetch_add(calls, Ordering::Relaxed);
            self.jobs.push(Box::pin(async move {
                let outcome = match job.await {
                    Err(error) if error.kind != Kind::Call => return Err(error),
                    outcome => outcome.map_err(|error| error.message),
                };
                slot.put(&outcome)?;
                Ok(outcome.err().map(|why| format!("{}: {why}", slot.subject())))
            }));
        }
        Ok(())
    }

    pub fn on_retry(&self) -> impl Fn() + use<> {
        let calls = Arc::clone(&self.calls);
        move || _ = calls.fetch_add(1, Ordering::Relaxed)
    }

    /// Returns the first failure, if any job failed. `on_wait` is called whenever no job can go on.
    pub fn finish(
        self,
        label: &str,
        in_flight: usize,
        progress: Progress,
        on_wait: &dyn Fn(),
    ) -> Result<Option<String>> {
        let _shown = progress(label, self.calls);
        let outcomes = stream::iter(self.jobs).buffer_unordered(in_flight);
        let keep_first = async |first: Option<String>, failure: Option<String>| {
            Ok(first.or(failure.map(|why| format!("{label}, {why}"))))
        };
        let mut all = pin!(outcomes.try_fold(None, keep_first));
        futures::executor::block_on(poll_fn(|context| {
            let state = all.as_mut().poll(context);
            if state.is_pending() {
                on_wait();
            }
            state
        }))
    }
}
