//! What a sequence wants from one row of logits. Saying so before the step lets a GPU answer
//! without sending the logits to the host.

use candle_core::{DType, Tensor};
use rayon::prelude::*;

use super::cpu::math;
use super::sampler;
use crate::error::Result;
use crate::llm::Sampling;

#[derive(Clone, Copy)]
pub enum Wish<'a> {
    /// The reply's `step`th token, after `history`.
    Token { settings: &'a Sampling, history: &'a [u32], step: usize },
    /// The log-probabilities of these tokens.
    Likelihoods(&'a [u32]),
    /// The state after the final norm.
    State,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Reading {
    Token(u32),
    Likelihoods(Vec<f64>),
    /// A backend leaves it empty, and the decoder fills it in.
    State(Vec<f32>),
    NotFinite,
}

pub fn on_host(logits: &Tensor, wishes: &[Wish]) -> Result<Vec<Reading>> {
    // On Metal a copy to the host reports only the last command buffer's errors, and this reports all.
    logits.device().synchronize()?;
    let read = |(logits, wish): (&mut Vec<f32>, &Wish)| match *wish {
        _ if !math::all_finite(logits) => Reading::NotFinite,
        Wish::Token { settings, history, step } => Reading::Token(sampler::sample(logits, history, step, settings)),
        Wish::Likelihoods(tokens) => {
            let normaliser = math::log_sum_exp(logits);
            Reading::Likelihoods(tokens.iter().map(|token| f64::from(logits[*token as usize]) - normaliser).collect())
        }
        Wish::State => Reading::State(Vec::new()),
    };
    Ok(logits.to_dtype(DType::F32)?.to_vec2()?.par_iter_mut().zip(wishes).map(read).collect())
}
