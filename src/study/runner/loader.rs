//! Which models are in memory: one at a time or, for conversations, two that take turns.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures::channel::oneshot;

use crate::error::{Error, Result};
use crate::llm::{Embedding, Generation, Llm, Prompt, Reply, Sampling, Scores};
use crate::models::ModelName;
use crate::runtime::Models;

type Open<'a> = Rc<dyn Llm + 'a>;

/// Keeps the latest model open, so that one with several roles in a row loads once.
pub struct Loader<'a> {
    models: &'a dyn Models,
    held: RefCell<Option<(String, Open<'a>)>>,
}

impl<'a> Loader<'a> {
    pub fn new(models: &'a dyn Models) -> Self {
        Self { models, held: RefCell::default() }
    }

    pub fn only(&self, model: &ModelName) -> Result<Open<'a>> {
        let mut held = self.held.borrow_mut();
        let kept = held.take().filter(|(name, _)| *name == model.name).map(|(_, llm)| llm);
        let llm = kept.map_or_else(|| self.models.open(model, None).map(Rc::from), Ok)?;
        *held = Some((model.name.clone(), Rc::clone(&llm)));
        Ok(llm)
    }

    /// So that a model that has failed is opened anew.
    pub fn release(&self) {
        self.held.take();
    }

    pub fn pair<'p>(&'p self, models: [&'p ModelName; 2]) -> Result<Pair<'p, 'a>> {
        let [first, second] = models;
        let both = if first.name == second.name {
            Some([self.only(first)?, self.only(first)?])
        } else {
            self.release();
            let open = |model, beside| self.models.open(model, Some(beside)).map(Rc::from);
            if self.models.fit_together(models)? { Some([open(first, second)?, open(second, first)?]) } else { None }
        };
        let is_parallel = both.is_some() && self.models.are_apart(models);
        Ok(Pair {
            loader: self,
            models,
            both,
            is_parallel,
            turn: Cell::new(0),
            busy: Cell::new(0),
            waiting: RefCell::default(),
        })
    }
}

/// Two models, of which one works at a time. Calls to the other wait until no job can go on without
/// it. So if the two do not fit together, every conversation advances by a turn for each load.
pub struct Pair<'p, 'a> {
    loader: &'p Loader<'a>,
    models: [&'p ModelName; 2],
    both: Option<[Open<'a>; 2]>,
    /// Each has devices of its own, so neither waits.
    is_parallel: bool,
    turn: Cell<usize>,
    /// Calls under way.
    busy: Cell<usize>,
    waiting: RefCell<Vec<oneshot::Sender<()>>>,
}

/// One of a pair.
pub struct Side<'s, 'p, 'a>(&'s Pair<'p, 'a>, usize);

impl<'p, 'a> Pair<'p, 'a> {
    pub fn sides(&self) -> [Side<'_, 'p, 'a>; 2] {
        [Side(self, 0), Side(self, usize::from(self.models[0].name != self.models[1].name))]
    }

    /// Whether each turn costs a load.
    pub fn swaps(&self) -> bool {
        self.both.is_none()
    }

    /// To be called whenever no job can go on.
    pub fn change_if_idle(&self) {
        // Dropping the senders wakes the calls that wait.
        if self.busy.get() == 0 && !self.waiting.take().is_empty() {
            self.turn.set(1 - self.turn.get());
        }
    }
}

impl Side<'_, '_, '_> {
    /// The second of a pair is the simulator, whose failure is no assistant's.
    async fn call<T>(&self, call: impl FnOnce(&dyn Llm) -> Reply<'_, T>) -> Result<T> {
        let ends_run = |error: &Error| self.1 == 1 && !error.is_call();
        self.in_turn(call).await.map_err(|error| if ends_run(&error) { error.fatal() } else { error })
    }

    async fn in_turn<T>(&self, call: impl FnOnce(&dyn Llm) -> Reply<'_, T>) -> Result<T> {
        let Self(pair, side) = *self;
        while !pair.is_parallel && pair.turn.get() != side {
            let (waiter, changed) = oneshot::channel();
            pair.waiting.borrow_mut().push(waiter);
            let _ = changed.await;
        }
        let llm =
            pair.both.as_ref().map_or_else(|| pair.loader.only(pair.models[side]), |both| Ok(both[side].clone()))?;
        // A call is dropped unfinished only when the whole stage is, so the count cannot go stale.
        pair.busy.update(|busy| busy + 1);
        let reply = call(&*llm).await;
        pair.busy.update(|busy| busy - 1);
        reply
    }
}

impl Llm for Side<'_, '_, '_> {
    fn generate(&self, prompt: Prompt, sampling: Sampling) -> Reply<'_, Generation> {
        Box::pin(self.call(|llm| llm.generate(prompt, sampling)))
    }

    fn score(&self, prompt: Prompt, choices: Vec<String>) -> Reply<'_, Scores> {
        Box::pin(self.call(|llm| llm.score(prompt, choices)))
    }

    fn embed(&self, prompt: Prompt) -> Reply<'_, Embedding> {
        Box::pin(self.call(|llm| llm.embed(prompt)))
    }

    /// Only an endpoint's replies are discarded, and an endpoint always fits beside another model.
    fn discard(&self, prompt: &Prompt, sampling: &Sampling) -> Result<()> {
        self.0.both.as_ref().map_or(Ok(()), |both| both[self.1].discard(prompt, sampling))
    }
}
