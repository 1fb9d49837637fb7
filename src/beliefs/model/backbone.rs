//! The language model under the heads: it turns a question and an article into a last-token state.
//! A frozen one computes each state once, through the engine and the call cache.

use std::collections::HashMap;

use candle_core::backprop::GradStore;
use candle_core::{Device, Tensor};

use crate::beliefs::context::JobContext;
use crate::beliefs::input::ForecastInput;
use crate::beliefs::prompts;
use crate::engine::{Parameters, Tunable};
use crate::error::{Error, Result};
use crate::llm::{Llm, Prompt};

pub struct Backbone<'a> {
    model: Kind<'a>,
    prompts: Vec<Prompt>,
    /// Each prompt's place in `prompts`, by its question, description and article.
    places: HashMap<(String, Option<String>, Option<String>), usize>,
}

enum Kind<'a> {
    /// With the state of each prompt.
    Frozen(Box<dyn Llm + 'a>, Vec<Vec<f32>>),
    Tuned(Box<Tunable>),
}

/// A sight's prompts: that of "no news", and then one for each article.
pub type Rows = Vec<usize>;

impl<'a> Backbone<'a> {
    pub fn frozen(llm: Box<dyn Llm + 'a>) -> Self {
        Self { model: Kind::Frozen(llm, Vec::new()), prompts: Vec::new(), places: HashMap::new() }
    }

    pub fn tuned(model: Tunable) -> Self {
        Self { model: Kind::Tuned(Box::new(model)), prompts: Vec::new(), places: HashMap::new() }
    }

    /// Where the states come out.
    pub fn device(&self) -> Device {
        if let Kind::Tuned(model) = &self.model { model.device.clone() } else { Device::Cpu }
    }

    pub fn parameters(&self) -> Parameters {
        if let Kind::Tuned(model) = &self.model { model.parameters.clone() } else { Parameters::new() }
    }

    /// Each sight comes with the place that an error names.
    pub fn prepare(&mut self, inputs: &[(&str, &ForecastInput)], context: &JobContext) -> Result<Vec<Rows>> {
        let (known, mut origins, mut all) = (self.prompts.len(), Vec::new(), Vec::new());
        for (place, input) in inputs {
            let mut rows = Vec::new();
            for text in [None].into_iter().chain(input.news.iter().map(|seen| Some(seen.text.as_str()))) {
                let key = (input.question.clone(), input.description.clone(), text.map(String::from));
                let row = *self.places.entry(key).or_insert(self.prompts.len());
                if row == self.prompts.len() {
                    self.prompts.push(prompts::state(input, text, matches!(self.model, Kind::Frozen(..)))?);
                    origins.push(place);
                }
                rows.push(row);
            }
            all.push(rows);
        }
        let new = self.prompts[known..].iter();
        let outcomes = match &mut self.model {
            Kind::Frozen(llm, states) => {
                let embedded = context.all("reading the news", new.map(|prompt| llm.embed(prompt.clone())))?;
                embedded.into_iter().map(|state| state.map(|state| states.push(state.embedding))).collect::<Vec<_>>()
            }
            Kind::Tuned(model) => new.map(|prompt| model.check(prompt)).collect(),
        };
        match origins.iter().zip(outcomes).find_map(|(place, outcome)| Some((place, outcome.err()?))) {
            Some((place, why)) => {
                Err(Error::input(format!("{place}: {why}")).help("shorten its description or its articles"))
            }
            None => Ok(all),
        }
    }

    /// `[rows, hidden]`, with no gradient.
    pub fn states(&mut self, rows: &[usize]) -> Result<Tensor> {
        match &mut self.model {
            Kind::Frozen(_, states) => {
                Ok(Tensor::new(rows.iter().map(|row| states[*row].as_slice()).collect::<Vec<_>>(), &Device::Cpu)?)
            }
            Kind::Tuned(model) => model.states(&rows.iter().map(|row| &self.prompts[*row]).collect::<Vec<_>>()),
        }
    }

    /// How many records to take at a time: a tuned model shares a prefix within one.
    pub fn records_at_once(&self) -> usize {
        if matches!(self.model, Kind::Tuned(_)) { 1 } else { 256 }
    }

    /// Gives `collect` the gradients of `loss(states)`, in parts that add up to them.
    pub fn backward(
        &mut self,
        rows: &[usize],
        loss: &dyn Fn(&Tensor) -> Result<Tensor>,
        collect: &mut dyn FnMut(GradStore) -> Result<()>,
    ) -> Result<()> {
        match &mut self.model {
            Kind::Frozen(..) => collect(loss(&self.states(rows)?)?.backward()?),
            Kind::Tuned(model) => {
                model.backward(&rows.iter().map(|row| &self.prompts[*row]).collect::<Vec<_>>(), loss, collect)
            }
        }
    }
}
