//! What a sequence wants from one row of logits. Saying so before the step lets a GPU answer
//! without sending the logits to the host.

use candle_core::{DType, Tensor};
use rayon::prelude::*;

use super::cpu::math;
use super::sampler;
use crate::error::Result;
use crate::llm::Sampling;

#[derive(Clone, Copy)]
pub enum OutputRequest<'a> {
    /// The `step`th token of the reply, sampled after `history`.
    Token { settings: &'a Sampling, history: &'a [u32], step: usize },
    /// The log-probabilities of these tokens.
    Logprobs(&'a [u32]),
    /// The hidden state after the final norm.
    HiddenState,
}

/// The answer to an [`OutputRequest`].
#[derive(Debug, Clone, PartialEq)]
pub enum Output {
    Token(u32),
    Logprobs(Vec<f64>),
    /// A backend leaves the state empty, and the decoder fills it in.
    HiddenState(Vec<f32>),
    /// The logits held an infinity or a NaN.
    NotFinite,
}

/// Copies the logits to the CPU, and answers one request for each row there.
pub fn on_host(logits: &Tensor, requests: &[OutputRequest]) -> Result<Vec<Output>> {
    // On Metal, a copy to the host reports only the last command buffer's errors. Synchronising reports them all.
    logits.device().synchronize()?;
    let read = |(logits, request): (&mut Vec<f32>, &OutputRequest)| match *request {
        _ if !math::all_finite(logits) => Output::NotFinite,
        OutputRequest::Token { settings, history, step } => {
            Output::Token(sampler::sample(logits, history, step, settings))
        }
        OutputRequest::Logprobs(tokens) => {
            let normaliser = math::log_sum_exp(logits);
            Output::Logprobs(tokens.iter().map(|token| f64::from(logits[*token as usize]) - normaliser).collect())
        }
        OutputRequest::HiddenState => Output::HiddenState(Vec::new()),
    };
    Ok(logits.to_dtype(DType::F32)?.to_vec2()?.par_iter_mut().zip(requests).map(read).collect())
}
