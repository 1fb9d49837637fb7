//! The language model under the heads. It turns a question and an article into the hidden state of the prompt's last
//! token. A frozen backbone computes each state once, through the engine and the call cache.

use std::collections::HashMap;

use candle_core::backprop::GradStore;
use candle_core::{Device, Tensor};

use crate::beliefs::context::JobContext;
use crate::beliefs::input::ForecastInput;
use crate::beliefs::prompts;
use crate::engine::{Parameters, TrainableModel};
use crate::error::{Error, Result};
use crate::llm::{Llm, Prompt};

/// An index into the prompts that a backbone has prepared.
pub type PromptId = usize;

pub struct Backbone<'a> {
    kind: Kind<'a>,
    prompts: Vec<Prompt>,
    prompt_ids: HashMap<PromptKey, PromptId>,
}

enum Kind<'a> {
    /// `states` has the hidden state of each prepared prompt.
    Frozen {
        llm: Box<dyn Llm + 'a>,
        states: Vec<Vec<f32>>,
    },
    Tuned(Box<TrainableModel>),
}

#[derive(PartialEq, Eq, Hash)]
struct PromptKey {
    question: String,
    description: Option<String>,
    article: Option<String>,
}

impl<'a> Backbone<'a> {
    pub fn frozen(llm: Box<dyn Llm + 'a>) -> Self {
        Self::new(Kind::Frozen { llm, states: Vec::new() })
    }

    pub fn tuned(model: TrainableModel) -> Self {
        Self::new(Kind::Tuned(Box::new(model)))
    }

    fn new(kind: Kind<'a>) -> Self {
        Self { kind, prompts: Vec::new(), prompt_ids: HashMap::new() }
    }

    fn is_frozen(&self) -> bool {
        matches!(self.kind, Kind::Frozen { .. })
    }

    /// The device that holds the states.
    pub fn device(&self) -> Device {
        if let Kind::Tuned(model) = &self.kind { model.device.clone() } else { Device::Cpu }
    }

    pub fn parameters(&self) -> Parameters {
        if let Kind::Tuned(model) = &self.kind { model.parameters.clone() } else { Parameters::new() }
    }

    /// Returns each input's prompts: that of "no news", and then one for each article. A frozen backbone computes the
    /// states of new prompts now, and a tuned one only checks that they fit. An input comes with its location, which
    /// an error about it names.
    pub fn prepare(&mut self, inputs: &[(&str, &ForecastInput)], context: &JobContext) -> Result<Vec<Vec<PromptId>>> {
        let first_new = self.prompts.len();
        let mut new_locations = Vec::new();
        let mut ids_by_input = Vec::new();
        for (location, input) in inputs {
            let mut ids = Vec::new();
            for article in input.candidates() {
                let text = article.map(|article| article.text.as_str());
                let key = PromptKey {
                    question: input.question.clone(),
                    description: input.description.clone(),
                    article: text.map(String::from),
                };
                let id = *self.prompt_ids.entry(key).or_insert(self.prompts.len());
                if id == self.prompts.len() {
                    self.prompts.push(prompts::state(input, text, self.is_frozen())?);
                    new_locations.push(location);
                }
                ids.push(id);
            }
            ids_by_input.push(ids);
        }

        let new_prompts = self.prompts[first_new..].iter();
        let prompt_error = |location: &str, error: Error| {
            Error::input(format!("{location}: {error}")).help("shorten its description or its articles")
        };
        match &mut self.kind {
            Kind::Frozen { llm, states } => {
                let results =
                    context.run_calls("encoding the news", new_prompts.map(|prompt| llm.embed(prompt.clone())))?;
                for (location, result) in new_locations.into_iter().zip(results) {
                    states.push(result.map_err(|error| prompt_error(location, error))?.embedding);
                }
            }
            Kind::Tuned(model) => {
                for (location, prompt) in new_locations.into_iter().zip(new_prompts) {
                    model.check(prompt).map_err(|error| prompt_error(location, error))?;
                }
            }
        }
        Ok(ids_by_input)
    }

    /// Returns the states of the prompts as `[prompts, hidden]`, with no gradient.
    pub fn states(&mut self, ids: &[PromptId]) -> Result<Tensor> {
        match &mut self.kind {
            Kind::Frozen { states, .. } => {
                Ok(Tensor::new(ids.iter().map(|id| states[*id].as_slice()).collect::<Vec<_>>(), &Device::Cpu)?)
            }
            Kind::Tuned(model) => model.states(&ids.iter().map(|id| &self.prompts[*id]).collect::<Vec<_>>()),
        }
    }

    /// The number of records in one pass. A tuned backbone takes one, because a record's prompts share a prefix.
    pub fn micro_batch_size(&self) -> usize {
        if self.is_frozen() { 256 } else { 1 }
    }

    /// Computes the gradients of `loss(states)`, and passes them to `collect` in parts that add up to the whole.
    pub fn backward(
        &mut self,
        ids: &[PromptId],
        loss: &dyn Fn(&Tensor) -> Result<Tensor>,
        collect: &mut dyn FnMut(GradStore) -> Result<()>,
    ) -> Result<()> {
        match &mut self.kind {
            Kind::Frozen { .. } => collect(loss(&self.states(ids)?)?.backward()?),
            Kind::Tuned(model) => {
                model.backward(&ids.iter().map(|id| &self.prompts[*id]).collect::<Vec<_>>(), loss, collect)
            }
        }
    }
}
