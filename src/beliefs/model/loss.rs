//! The paper's posterior and its two losses.

use candle_core::Tensor;

use crate::beliefs::input::ForecastInput;
use crate::beliefs::record::Record;
use crate::error::Result;

/// Keeps the odds of the scores 0 and 1 finite.
const EPSILON: f64 = 0.001;

/// Of the prior's softmax.
const TEMPERATURE: f64 = 0.5;

/// Stands for minus infinity, which would make 0 × log 0 NaN.
const ABSENT: f32 = -1e4;

/// π over "no news", which has odds of 1, and then each article in sight. One with no score has no weight.
pub fn posterior(record: &Record, input: &ForecastInput) -> Vec<f64> {
    let odds = |score: f64| (score + EPSILON) / (1.0 - score + EPSILON);
    let articles = input.news.iter().map(|seen| record.score(seen.index).map_or(0.0, odds));
    let all: Vec<_> = std::iter::once(1.0).chain(articles).collect();
    let total: f64 = all.iter().sum();
    all.iter().map(|odds| odds / total).collect()
}

/// log q, along the last dimension.
pub fn log_prior(logits: &Tensor) -> Result<Tensor> {
    Ok(candle_nn::ops::log_softmax(&(logits / TEMPERATURE)?, candle_core::D::Minus1)?)
}

/// What one record should teach.
pub struct Label {
    /// "No news" first.
    pub posterior: Vec<f64>,
    /// The realised move, in the units of the world model's output.
    pub change: f64,
}

/// KL(π ‖ q) and Σ πᵢ (μᵢ − Δ)², each summed over the lessons. `logits` and `moves` hold the lessons' rows
/// back to back. As in the authors' code, π is not renormalised over the articles, so a record that no
/// article explains teaches the world model little.
pub fn losses(logits: &Tensor, moves: &Tensor, labels: &[&Label]) -> Result<[Tensor; 2]> {
    let width = labels.iter().map(|label| label.posterior.len()).max().unwrap_or(0);
    let (mut rows, mut cells, mut first) = (Vec::new(), Vec::new(), 0);
    for Label { posterior, change } in labels {
        for at in 0..width {
            let weight = posterior.get(at).map(|weight| *weight as f32);
            let (pi, padding) = (weight.unwrap_or(0.0), weight.map_or(ABSENT, |_| 0.0));
            rows.push((first + at.min(posterior.len() - 1)) as u32);
            cells.push([pi, if at == 0 { 0.0 } else { pi }, padding, pi.max(f32::MIN_POSITIVE).ln(), *change as f32]);
        }
        first += posterior.len();
    }
    // Each is [lessons, width].
    let (shape, rows) = ((labels.len(), width), Tensor::new(rows, logits.device())?);
    let column = |at: usize| Tensor::from_iter(cells.iter().map(|cell| cell[at]), logits.device())?.reshape(shape);
    let (pi, pi_of_articles, padding, log_pi, change) = (column(0)?, column(1)?, column(2)?, column(3)?, column(4)?);
    let spread = |values: &Tensor| values.index_select(&rows, 0)?.reshape(shape);

    let divergence = (pi * (log_pi - log_prior(&(spread(logits)? + padding)?)?)?)?;
    let squares = (pi_of_articles * (spread(moves)? - change)?.sqr()?)?;
    Ok([divergence.sum_all()?, squares.sum_all()?])
}
