//! One model's turn at one kind of work. Twin sets are read as room comes free, so memory holds only those in
//! flight, and the engine's batch never drains between them.

use std::any::Any;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tokio::sync::Semaphore;

use super::verify::Verification;
use super::work::{Standing, Work};
use crate::error::{Error, Result};
use crate::llm::Llm;
use crate::run::{Case, Run, TwinSet, TwinSetSpec};
use crate::study::Study;

/// How long a request to stop may go unseen while every job waits.
const PATIENCE: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Simulate,
    Retell,
    Frame,
    Converse,
    Consult,
    Try,
    Check,
    Judge,
}

impl Step {
    pub const OF_SIMULATOR: [Self; 3] = [Self::Simulate, Self::Retell, Self::Frame];
    pub const OF_JUDGE: [Self; 3] = [Self::Try, Self::Check, Self::Judge];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// Is told a stage's label and its planned calls. What it returns is dropped when the stage ends.
type Progress<'a> = dyn Fn(&str, Arc<AtomicUsize>) -> Box<dyn Any> + 'a;

#[derive(Clone, Copy)]
pub struct Pace<'a> {
    /// Jobs to work on at once.
    pub in_flight: usize,
    pub progress: &'a Progress<'a>,
    /// Is told what the user should know before the work begins.
    pub note: &'a dyn Fn(&str),
    /// Once it is set, the work ends soon, with an error.
    pub stop: &'a AtomicBool,
}

impl Pace<'_> {
    /// With no display, and nobody to stop it.
    pub fn quiet(in_flight: usize) -> Self {
        static NEVER: AtomicBool = AtomicBool::new(false);
        Self { in_flight, progress: &|_, _| Box::new(()), note: &|_| (), stop: &NEVER }
    }

    pub fn go_on(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) { Err(Error::interrupted()) } else { Ok(()) }
    }
}

#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub study: &'a Study,
    pub run: &'a Run,
    pub verification: Option<&'a Verification>,
    pub step: Step,
    pub model: &'a str,
    pub llm: &'a dyn Llm,
    /// The other side of a conversation.
    pub user: &'a dyn Llm,
}

/// What a stage has before it.
#[derive(Default)]
pub struct Survey {
    pub standing: Standing,
    calls: usize,
    /// The numbers of the twin sets with jobs, in order.
    sets: Vec<usize>,
}

impl<'s> Stage<'s> {
    /// A simulator works on its own twin sets alone.
    fn specs(self) -> Result<impl Iterator<Item = (usize, Result<TwinSetSpec>)>> {
        let plan = &self.study.plan;
        let is_worked_on = move |spec: &TwinSetSpec| {
            !Step::OF_SIMULATOR.contains(&self.step)
                || plan.simulators.get(usize::from(spec.is_second)).is_some_and(|name| name == self.model)
        };
        Ok(self.study.specs(self.run)?.filter(move |spec| spec.as_ref().map_or(true, is_worked_on)).enumerate())
    }

    fn work<'a>(self, set: &'a TwinSet, cases: &'a [Case<'a>], planned: &Arc<AtomicUsize>) -> Result<Work<'a>>
    where
        's: 'a,
    {
        let stage: Stage<'a> = self;
        let mut work = Work { planned: Arc::clone(planned), verification: stage.verification, ..Work::default() };
        match stage.step {
            Step::Simulate if !stage.study.plan.is_imported => stage.simulation(&set.spec, &mut work)?,
            Step::Retell => stage.retellings(cases, &mut work)?,
            Step::Frame => stage.variations(cases, &mut work)?,
            Step::Converse => stage.conversations(cases, &mut work)?,
            Step::Consult => stage.consultations(cases, &mut work)?,
            Step::Try if !cases.is_empty() => stage.trials(&mut work)?,
            Step::Check => stage.checks(cases, &mut work)?,
            Step::Judge => stage.rulings(cases, &mut work)?,
            Step::Simulate | Step::Try => {}
        }
        Ok(work)
    }

    /// It calls no model.
    pub fn survey(self, pace: Pace) -> Result<Survey> {
        let mut survey = Survey::default();
        for (number, spec) in self.specs()? {
            pace.go_on()?;
            let set = self.run.twin_set(spec?)?;
            let cases: Vec<_> = set.cases().collect();
            let work = self.work(&set, &cases, &Arc::default())?;
            survey.standing.add(work.standing);
            survey.calls += work.calls;
            survey.sets.extend((!work.jobs.is_empty()).then_some(number));
            // A judge is tried once, if it has anything to judge.
            if self.step == Step::Try && !cases.is_empty() {
                break;
            }
        }
        Ok(survey)
    }

    /// Gives the first failure, if any job failed. `on_wait` is called whenever no job can go on.
    pub fn finish(self, pace: Pace, on_wait: &dyn Fn()) -> Result<Option<String>> {
        let (survey, label) = (self.survey(pace)?, format!("{} ({})", self.step.name(), self.model));
        let planned = &Arc::new(AtomicUsize::new(survey.calls));
        let _shown = (pace.progress)(&label, Arc::clone(planned));
        // A twin set holds the door until each of its jobs has had a place.
        let (door, places) = (&Semaphore::new(1), &Semaphore::new(pace.in_flight));
        let first = async |first: Option<String>, failure: Option<String>| Ok(first.or(failure));
        let finish_set = async |(spec, door): (Result<TwinSetSpec>, _)| {
            pace.go_on()?;
            let set = self.run.twin_set(spec?)?;
            let cases: Vec<_> = set.cases().collect();
            let mut door = Some(door);
            let leave = stream::poll_fn(move |_| Poll::Ready(door.take().and(None)));
            let placed = stream::iter(self.work(&set, &cases, planned)?.jobs)
                .then(|job| async { (job, places.acquire().await) });
            let running = placed.chain(leave).map(|(job, place)| async move { (job.await, place).0 });
            running.buffer_unordered(usize::MAX).try_fold(None, first).await
        };
        let pending =
            self.specs()?.filter(|(number, _)| survey.sets.binary_search(number).is_ok()).take(survey.sets.len());
        let admitted = stream::iter(pending).then(|(_, spec)| async { (spec, door.acquire().await) });
        let all = admitted.map(finish_set).buffer_unordered(usize::MAX).try_fold(None, first);
        Ok(drive(all, pace, on_wait)?.map(|why| format!("{label}, {why}")))
    }
}

struct Alarm {
    is_ringing: AtomicBool,
    thread: Thread,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.is_ringing.store(true, Ordering::SeqCst);
        self.thread.unpark();
    }
}

/// Like `block_on`, which cannot tell a future that waits from one that only yields. Calling `on_wait` for
/// the latter would swap models too early.
fn drive<T>(work: impl Future<Output = Result<T>>, pace: Pace, on_wait: &dyn Fn()) -> Result<T> {
    let alarm = Arc::new(Alarm { is_ringing: AtomicBool::new(false), thread: std::thread::current() });
    let (mut work, waker) = (pin!(work), Waker::from(Arc::clone(&alarm)));
    loop {
        pace.go_on()?;
        if let Poll::Ready(outcome) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
            return outcome;
        }
        if !alarm.is_ringing.swap(false, Ordering::SeqCst) {
            on_wait();
            std::thread::park_timeout(PATIENCE);
        }
    }
}
