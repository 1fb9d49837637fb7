//! AdamW with clipped gradients. candle-nn's keeps its moments to itself, and a checkpoint needs them.

use candle_core::Tensor;
use candle_core::backprop::GradStore;

use crate::beliefs::model::Tensors;
use crate::engine::Parameters;
use crate::error::{Error, Result};

const DECAYS: [f64; 2] = [0.9, 0.999];
const EPSILON: f64 = 1e-8;
const WEIGHT_DECAY: f64 = 0.01;

/// Of all gradients together.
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
    /// The running means of each parameter's gradient, and of its square.
    pub moments: [Tensors; 2],
}

impl AdamW {
    /// `step` counts from 1, and `rate` gives a parameter's learning rate by its name.
    pub fn step(
        &mut self,
        parameters: &Parameters,
        gradients: &Tensors,
        step: usize,
        rate: impl Fn(&str) -> f64,
    ) -> Result<()> {
        let tuned = || parameters.iter().filter_map(|(name, parameter)| Some((name, parameter, gradients.get(name)?)));
        let squares = tuned().map(|(_, _, gradient)| Ok(f64::from(gradient.sqr()?.sum_all()?.to_scalar::<f32>()?)));
        let norm = squares.sum::<Result<f64>>()?.sqrt();
        if !norm.is_finite() {
            return Err(Error::failure("the gradients are no longer finite").help("lower --learning-rate"));
        }
        let clip = MAX_GRADIENT_NORM / norm.max(MAX_GRADIENT_NORM);
        for (name, parameter, gradient) in tuned() {
            let mut update = |moment: usize, value: &Tensor, scale: f64| -> Result<_> {
                let (decay, moments) = (DECAYS[moment], &mut self.moments[moment]);
                let added = (value * (scale * (1.0 - decay)))?;
                let mean = moments.get(name).map_or(Ok(added.clone()), |old| (old * decay)? + added)?;
                moments.insert(name.clone(), mean.clone());
                Ok((mean, 1.0 - decay.powf(step as f64)))
            };
            let ((first, first_bias), (second, second_bias)) =
                (update(0, gradient, clip)?, update(1, &gradient.sqr()?, clip * clip)?);
            let direction = (first / second.sqrt()?.affine(second_bias.sqrt().recip(), EPSILON)?)?;
            let decayed = (parameter.detach() * (1.0 - rate(name) * WEIGHT_DECAY))?;
            parameter.set(&(decayed - (direction * (rate(name) / first_bias))?)?)?;
        }
        Ok(())
    }
}
