//! AdamW with gradient clipping. candle-nn has an AdamW too, but its moments are private, and a checkpoint must
//! store them.

use candle_core::Tensor;
use candle_core::backprop::GradStore;

use crate::beliefs::model::Tensors;
use crate::engine::Parameters;
use crate::error::{Error, Result};

const BETA_1: f64 = 0.9;
const BETA_2: f64 = 0.999;
const EPSILON: f64 = 1e-8;
const WEIGHT_DECAY: f64 = 0.01;

/// The limit on the norm of all gradients taken together.
const MAX_GRADIENT_NORM: f64 = 1.0;

/// Adds the gradients that `store` has for `parameters` to `sums`.
pub fn accumulate(sums: &mut Tensors, parameters: &Parameters, mut store: GradStore) -> Result<()> {
    for (name, parameter) in parameters {
        let Some(gradient) = store.remove(parameter).map(|gradient| gradient.detach()) else { continue };
        let sum = sums.get(name).map_or(Ok(gradient.clone()), |sum| sum + gradient)?;
        sums.insert(name.clone(), sum);
    }
    Ok(())
}

#[derive(Default)]
pub struct AdamW {
    /// The moving average of each parameter's gradient.
    pub first_moments: Tensors,
    /// The moving average of each parameter's squared gradient.
    pub second_moments: Tensors,
}

impl AdamW {
    /// Updates each parameter that has a gradient. `step` counts from 1. `learning_rate_of` takes a parameter's name.
    pub fn step(
        &mut self,
        parameters: &Parameters,
        gradients: &Tensors,
        step: usize,
        learning_rate_of: impl Fn(&str) -> f64,
    ) -> Result<()> {
        let tuned = || parameters.iter().filter_map(|(name, parameter)| Some((name, parameter, gradients.get(name)?)));
        let squares = tuned().map(|(_, _, gradient)| Ok(f64::from(gradient.sqr()?.sum_all()?.to_scalar::<f32>()?)));
        let norm = squares.sum::<Result<f64>>()?.sqrt();
        if !norm.is_finite() {
            return Err(Error::failure("the gradients are no longer finite").help("lower --learning-rate"));
        }
        let clip = MAX_GRADIENT_NORM / norm.max(MAX_GRADIENT_NORM);
        let first_correction = 1.0 - BETA_1.powf(step as f64);
        let second_correction = 1.0 - BETA_2.powf(step as f64);
        for (name, parameter, gradient) in tuned() {
            let first = update_moment(&mut self.first_moments, name, BETA_1, gradient, clip)?;
            let second = update_moment(&mut self.second_moments, name, BETA_2, &gradient.sqr()?, clip * clip)?;
            let direction = (first / second.sqrt()?.affine(second_correction.sqrt().recip(), EPSILON)?)?;
            let learning_rate = learning_rate_of(name);
            let decayed = (parameter.detach() * (1.0 - learning_rate * WEIGHT_DECAY))?;
            parameter.set(&(decayed - (direction * (learning_rate / first_correction))?)?)?;
        }
        Ok(())
    }
}

/// Adds `value × scale` to the moving average that `moments` has under `name`, and returns the new average.
fn update_moment(moments: &mut Tensors, name: &str, beta: f64, value: &Tensor, scale: f64) -> Result<Tensor> {
    let added = (value * (scale * (1.0 - beta)))?;
    let average = match moments.get(name) {
        Some(old) => ((old * beta)? + added)?,
        None => added,
    };
    moments.insert(name.into(), average.clone());
    Ok(average)
}
