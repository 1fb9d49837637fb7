//! The jobs of one twin set in one stage. Each result is stored as it arrives, and work that the folder already
//! holds is skipped, which is all that resuming takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::LocalBoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::verify::Verification;
use crate::error::Result;
use crate::run::Slot;

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Standing {
    pub done: usize,
    pub failed: usize,
    pub left: usize,
}

impl Standing {
    pub fn add(&mut self, more: Self) {
        self.done += more.done;
        self.failed += more.failed;
        self.left += more.left;
    }
}

#[derive(Default)]
pub struct Work<'a> {
    /// Each gives the reason if its work failed.
    pub jobs: Vec<LocalBoxFuture<'a, Result<Option<String>>>>,
    /// What the jobs will take if nothing is resampled.
    pub calls: usize,
    pub standing: Standing,
    /// The stage's planned calls, which each resample adds to.
    pub planned: Arc<AtomicUsize>,
    /// With one, its sample of the stored results is computed again, and nothing is stored.
    pub verification: Option<&'a Verification>,
}

impl<'a> Work<'a> {
    /// Adds `job` unless `slot` has its result. A job that failed before is tried again.
    pub fn add<T>(&mut self, slot: Slot<'a, T>, calls: usize, job: impl Future<Output = Result<T>> + 'a) -> Result<()>
    where
        T: Serialize + DeserializeOwned + 'a,
    {
        let is_done = slot.is_done()?;
        self.add_with_standing(slot, is_done, calls, job);
        Ok(())
    }

    /// As `add`, but the caller says whether the work is done, has failed, or has not been tried.
    pub fn add_with_standing<T>(
        &mut self,
        slot: Slot<'a, T>,
        is_done: Option<bool>,
        calls: usize,
        job: impl Future<Output = Result<T>> + 'a,
    ) where
        T: Serialize + DeserializeOwned + 'a,
    {
        let verification = self.verification;
        *match is_done {
            Some(true) => &mut self.standing.done,
            Some(false) => &mut self.standing.failed,
            None => &mut self.standing.left,
        } += 1;
        if verification.map_or(is_done != Some(true), |own| own.wants(slot.key())) {
            self.calls += calls;
            self.jobs.push(Box::pin(async move {
                let outcome = match job.await {
                    Err(error) if !error.is_call() => return Err(error),
                    outcome => outcome.map_err(|error| error.message),
                };
                match verification {
                    Some(own) => {
                        own.compare(slot.key(), &json!(slot.needed()?), outcome.as_ref().map(|new| json!(new)))
                    }
                    None => slot.put(&outcome)?,
                }
                Ok(outcome.err().map(|why| format!("{}: {why}", slot.key().subject)))
            }));
        }
    }

    pub fn on_retry(&self) -> impl Fn() + use<> {
        let planned = Arc::clone(&self.planned);
        move || _ = planned.fetch_add(1, Ordering::Relaxed)
    }
}
