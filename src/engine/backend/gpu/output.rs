//! Answers a step's wishes on the device, so only tokens and a few log-probabilities come back.

use candle_core::{DType, Tensor};

use super::launch::{Launcher, upload};
use crate::engine::backend::output::{Reading, Wish};
use crate::engine::backend::sampler;
use crate::error::Result;

/// The kernel sums 12 bits of each token's weight in 32.
pub const MAX_VOCAB: usize = 1 << 20;

/// Overwrites `logits`, which is f32.
pub fn on_device(launcher: &dyn Launcher, logits: &Tensor, wishes: &[Wish]) -> Result<Vec<Reading>> {
    let (rows, vocab) = logits.dims2()?;
    // The kernel's `Wish`es, the tokens that they list, and where each one's results start and end.
    let (mut records, mut tokens, mut bounds) = (Vec::new(), Vec::new(), vec![0]);
    for wish in wishes {
        let (first_token, first_result) = (tokens.len(), bounds[bounds.len() - 1]);
        let (mut results, mut sampling) = (0, None);
        match *wish {
            Wish::Token { settings, history, step } => {
                if settings.repetition_penalty != 1.0 {
                    tokens.extend(sampler::distinct(history));
                }
                let top_k = if settings.top_k < vocab { settings.top_k as u32 } else { 0 };
                let draw = sampler::draw(settings, step) as f32;
                let [a, b, c, d] =
                    [settings.top_p, settings.temperature, settings.repetition_penalty, draw].map(f32::to_bits);
                (results, sampling) = (1, Some([top_k, a, b, c, d]));
            }
            Wish::Likelihoods(wanted) => {
                tokens.extend(wanted);
                results = wanted.len();
            }
            Wish::State => {}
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
    unsafe { launcher.run("read_logits", [rows, 1], launcher.widest_block(), &arguments)? };

    let results: Vec<f32> = results.to_vec1()?;
    let reading = |(wish, bounds): (&Wish, &[usize])| {
        let values = &results[bounds[0] + 1..bounds[1]];
        match wish {
            _ if results[bounds[0]] == 0.0 => Reading::NotFinite,
            Wish::Token { .. } => Reading::Token(values[0] as u32),
            Wish::Likelihoods(_) => Reading::Likelihoods(values.iter().map(|value| f64::from(*value)).collect()),
            Wish::State => Reading::State(Vec::new()),
        }
    };
    Ok(wishes.iter().zip(bounds.windows(2)).map(reading).collect())
}
