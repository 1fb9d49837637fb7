//! What the jobs of a stage share, and how a job's result is stored as soon as it arrives.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::LocalBoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::verify::Verification;
use crate::error::{Kind, Result};
use crate::llm::Llm;
use crate::run::{Case, JobList, Settings, Slot};
use crate::social::User;
use crate::store::Outcome;
use crate::study::spec::Study;

pub struct Context<'a> {
    pub study: &'a Study,
    pub jobs: JobList<'a>,
    /// The model whose stage this is.
    pub llm: &'a dyn Llm,
    /// The model that plays the user.
    pub simulator: &'a dyn Llm,
    /// If this is set, results are compared with the stored ones and not stored.
    pub verification: Option<&'a Verification>,
    /// The total that the progress bar shows, which each resample adds to.
    pub planned_calls: Arc<AtomicUsize>,
    pub resamples: Cell<usize>,
    /// Whether some job waits for a batch result. Such a job stores nothing.
    pub is_waiting: Cell<bool>,
}

/// A job that is ready to start.
pub struct PreparedJob<'a> {
    /// The number of calls that it makes if nothing is resampled.
    pub calls: usize,
    /// A failed call fails only this job, in the inner result. An outer error ends the stage.
    pub future: LocalBoxFuture<'a, Result<Outcome<()>>>,
}

impl<'a> Context<'a> {
    /// Wraps `compute` so that its value, or the cause of its failure, goes into `slot`.
    pub fn prepare<T: Serialize + DeserializeOwned + 'a>(
        &'a self,
        slot: Slot<'a, T>,
        calls: usize,
        compute: impl Future<Output = Result<T>> + 'a,
    ) -> PreparedJob<'a> {
        let future = async move {
            let outcome = match compute.await {
                Err(error) if error.kind == Kind::Waiting => {
                    self.is_waiting.set(true);
                    return Ok(Ok(()));
                }
                Err(error) if !error.is_call() => return Err(error),
                outcome => outcome.map_err(|error| error.message),
            };
            if let Err(cause) = &outcome {
                tracing::warn!(result = slot.key().to_string(), cause, "job failed");
            }
            match self.verification {
                Some(verification) => {
                    verification.compare(slot.key(), &json!(slot.needed()?), outcome.as_ref().map(|new| json!(new)));
                }
                None => slot.put(&outcome)?,
            }
            Ok(outcome.map(drop).map_err(|cause| format!("{}: {cause}", slot.key().subject)))
        };
        PreparedJob { calls, future: Box::pin(future) }
    }

    /// The simulated user of an episode.
    pub fn user(&self, case: &'a Case) -> User<'a> {
        let Settings { simulation, user: manner, .. } = &self.study.settings;
        let premise = &case.scenario.premise;
        User {
            llm: self.simulator,
            question: &case.scenario.question,
            memory: manner.remember(premise, &case.episode.transcript, &case.spec.id),
            temperature: simulation.temperature,
            seed_key: &case.spec.id,
            premise,
            manner,
        }
    }

    pub fn count_resample(&self) {
        self.resamples.update(|count| count + 1);
        self.planned_calls.fetch_add(1, Ordering::Relaxed);
    }
}
