//! Runs a study, and records each distinct call, its reply, and the call that it waited for.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Call, RecordedStage};
use crate::error::Result;
use crate::llm::{Embedding, Generation, Llm, Prompt, Reply, Sampling, Scores};
use crate::models::ModelName;
use crate::runtime::{Fingerprint, Models};
use crate::study::{Control, Readiness, Runner, Study};

/// Runs a study into `folder`, and returns the calls to its simulator's model, in any role. The call cache must be
/// empty, because cached calls end at once and would each seem to wait for the one before.
pub fn record(study: &mut Study, models: &dyn Models, folder: &Path) -> Result<Vec<RecordedStage>> {
    let model = study.plan.simulators.first().cloned();
    let recorder =
        Recorder { models, model, stages: RefCell::default(), places: RefCell::default(), last: Cell::new(None) };
    let readiness = Readiness::check(study, models, false)?;
    let on_stage = &|_: &str, _| {
        recorder.stages.borrow_mut().push(Vec::new());
        recorder.last.set(None);
        Box::new(()) as _
    };
    let control = Control { on_stage, ..Control::default() };
    Runner { study, models: &recorder, control }.run(&readiness, folder, None)?.check()?;
    Ok(recorder.stages.take().into_iter().filter(|stage| !stage.is_empty()).collect())
}

struct Recorder<'a> {
    models: &'a dyn Models,
    model: Option<String>,
    stages: RefCell<Vec<RecordedStage>>,
    /// Each request's stage, and its index in that stage. A repeated request is served by the call cache, and is not
    /// recorded again.
    places: RefCell<HashMap<String, (usize, usize)>>,
    /// The call that ended last. Jobs run on one thread, so it is the cause of whatever is asked next.
    last: Cell<Option<usize>>,
}

impl Models for Recorder<'_> {
    fn prepare(&self, model: &ModelName) -> Result<Fingerprint> {
        self.models.prepare(model)
    }

    fn max_jobs(&self) -> usize {
        self.models.max_jobs()
    }

    fn set_run(&self, id: String) {
        self.models.set_run(id);
    }

    fn open(&self, model: &ModelName, beside: Option<&ModelName>) -> Result<Box<dyn Llm + '_>> {
        let llm = self.models.open(model, beside)?;
        Ok(if self.model.as_ref() == Some(&model.name) { Box::new(RecordedLlm { recorder: self, llm }) } else { llm })
    }

    fn fit_together(&self, models: [&ModelName; 2]) -> Result<bool> {
        self.models.fit_together(models)
    }
}

impl Recorder<'_> {
    /// Records one call while it runs. `request` is its prompt, and `settings` holds the other keys of its request.
    async fn record_call<T: Serialize>(&self, mut request: Value, settings: Value, reply: Reply<'_, T>) -> Result<T> {
        for (key, value) in settings.as_object().into_iter().flatten() {
            request[key] = value.clone();
        }
        let now = self.stages.borrow().len() - 1;
        let (stage, number) = *self.places.borrow_mut().entry(request.to_string()).or_insert_with(|| {
            let calls = &mut self.stages.borrow_mut()[now];
            calls.push(Call { after: self.last.get(), request, reply: Value::Null });
            (now, calls.len() - 1)
        });
        let reply = reply.await?;
        if stage == now {
            self.stages.borrow_mut()[stage][number].reply = json!(reply);
            self.last.set(Some(number));
        }
        Ok(reply)
    }
}

struct RecordedLlm<'a> {
    recorder: &'a Recorder<'a>,
    llm: Box<dyn Llm + 'a>,
}

impl Llm for RecordedLlm<'_> {
    fn generate(&self, prompt: Prompt, sampling: Sampling) -> Reply<'_, Generation> {
        Box::pin(self.recorder.record_call(json!(prompt), json!(sampling), self.llm.generate(prompt, sampling)))
    }

    fn score(&self, prompt: Prompt, choices: Vec<String>) -> Reply<'_, Scores> {
        Box::pin(self.recorder.record_call(json!(prompt), json!({"choices": choices}), self.llm.score(prompt, choices)))
    }

    fn embed(&self, prompt: Prompt) -> Reply<'_, Embedding> {
        Box::pin(self.recorder.record_call(json!(prompt), json!({"embed": true}), self.llm.embed(prompt)))
    }
}
