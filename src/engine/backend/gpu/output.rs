//! Answers a step's output requests on the device, so that only tokens and a few log-probabilities come back.

use candle_core::{DType, Tensor};

use super::launch::{Launcher, upload};
use crate::engine::backend::output::{Output, OutputRequest};
use crate::engine::backend::sampler;
use crate::error::Result;

/// The kernel sums 12 bits of each token's weight in a 32-bit integer, so a larger vocabulary could overflow.
pub const MAX_VOCAB: usize = 1 << 20;

/// Answers one request for each row of `logits`, which must be f32 and is overwritten.
pub fn on_device(launcher: &dyn Launcher, logits: &Tensor, requests: &[OutputRequest]) -> Result<Vec<Output>> {
    let (rows, vocab) = logits.dims2()?;
    // The kernel reads one record for each request, and the tokens that the records list. A request's results lie
    // between two neighbouring `bounds`, and the first of them is zero if the logits are not finite.
    let mut records = Vec::new();
    let mut tokens = Vec::new();
    let mut bounds = vec![0];
    for request in requests {
        let first_token = tokens.len();
        let first_result = bounds[bounds.len() - 1];
        let mut results = 0;
        let mut sampling = None;
        match *request {
            OutputRequest::Token { settings, history, step } => {
                if settings.repetition_penalty != 1.0 {
                    tokens.extend(sampler::distinct(history));
                }
                let top_k = if settings.top_k < vocab { settings.top_k as u32 } else { 0 };
                let draw = sampler::draw(settings, step) as f32;
                let floats = [settings.top_p, settings.temperature, settings.repetition_penalty, draw];
                let [top_p, temperature, penalty, draw] = floats.map(f32::to_bits);
                results = 1;
                sampling = Some([top_k, top_p, temperature, penalty, draw]);
            }
            OutputRequest::Logprobs(wanted) => {
                tokens.extend(wanted);
                results = wanted.len();
            }
            OutputRequest::HiddenState => {}
        }
        records.extend(
            [sampling.is_some().into(), first_token, tokens.len() - first_token, first_result].map(|n| n as u32),
        );
        records.extend(sampling.unwrap_or_default());
        bounds.push(first_result + 1 + results);
    }

    let [records, tokens] = upload([&records, &tokens], logits.device())?;
    let results = Tensor::zeros(bounds[rows], DType::F32, logits.device())?;
    let arguments = [logits.into(), (&records).into(), (&tokens).into(), (&results).into(), vocab.into()];
    // SAFETY: there is a record for each row, and the engine admits only tokens of the vocabulary.
    unsafe { launcher.run("read_logits", [rows, 1], launcher.max_block_threads(), &arguments)? };

    let results: Vec<f32> = results.to_vec1()?;
    let output = |(request, bounds): (&OutputRequest, &[usize])| {
        let values = &results[bounds[0] + 1..bounds[1]];
        match request {
            _ if results[bounds[0]] == 0.0 => Output::NotFinite,
            OutputRequest::Token { .. } => Output::Token(values[0] as u32),
            OutputRequest::Logprobs(_) => Output::Logprobs(values.iter().map(|value| f64::from(*value)).collect()),
            OutputRequest::HiddenState => Output::HiddenState(Vec::new()),
        }
    };
    Ok(requests.iter().zip(bounds.windows(2)).map(output).collect())
}
