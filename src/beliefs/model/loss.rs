//! The paper's posterior π over a record's articles, and the two losses that it supervises: that of the prior
//! attributor q, and that of the world model's moves μ.

use candle_core::Tensor;
use serde::{Deserialize, Serialize};

use super::heads::HeadOutputs;
use crate::beliefs::input::ForecastInput;
use crate::beliefs::record::Record;
use crate::error::Result;

/// The smoothing that keeps the odds of the scores 0 and 1 positive and finite.
const EPSILON: f64 = 0.001;

/// The temperature of the prior's softmax.
const TEMPERATURE: f64 = 0.5;

/// The logit offset that masks padding. Minus infinity would make 0 × log 0 NaN.
const PADDING_MASK: f32 = -1e4;

/// Returns π over "no news", which has odds of 1, and then each visible article. An article with no score gets 0.
pub fn posterior(record: &Record, input: &ForecastInput) -> Vec<f64> {
    let odds_of = |score: f64| (score + EPSILON) / (1.0 - score + EPSILON);
    let article_odds = input.news.iter().map(|article| record.score(article.index).map_or(0.0, odds_of));
    let odds: Vec<_> = std::iter::once(1.0).chain(article_odds).collect();
    let total: f64 = odds.iter().sum();
    odds.iter().map(|odds| odds / total).collect()
}

/// Returns log q, normalised along the last dimension.
pub fn log_prior(logits: &Tensor) -> Result<Tensor> {
    Ok(candle_nn::ops::log_softmax(&(logits / TEMPERATURE)?, candle_core::D::Minus1)?)
}

/// The training label of one record.
pub struct Label {
    /// π, with "no news" first.
    pub posterior: Vec<f64>,
    /// The realised move Δ, in units of the move scale.
    pub change: f64,
}

/// The values of the two losses. They are stored as `[prior, world]`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "[f64; 2]", into = "[f64; 2]")]
pub struct Losses {
    /// KL(π ‖ q), the loss of the prior attributor.
    pub prior: f64,
    /// Σ πᵢ (μᵢ − Δ)², the loss of the world model.
    pub world: f64,
}

impl Losses {
    pub fn total(self) -> f64 {
        self.prior + self.world
    }

    pub fn plus(self, other: Self) -> Self {
        Self { prior: self.prior + other.prior, world: self.world + other.world }
    }

    pub fn divided_by(self, count: usize) -> Self {
        Self { prior: self.prior / count as f64, world: self.world / count as f64 }
    }
}

impl From<[f64; 2]> for Losses {
    fn from([prior, world]: [f64; 2]) -> Self {
        Self { prior, world }
    }
}

impl From<Losses> for [f64; 2] {
    fn from(Losses { prior, world }: Losses) -> Self {
        [prior, world]
    }
}

/// Returns the total loss as a scalar tensor to differentiate, and the values of its two parts. Each is summed over
/// the labels. `outputs` holds the labels' rows back to back.
///
/// As in the authors' code, π is not renormalised over the articles, so a record that no article explains teaches the
/// world model little.
pub fn summed_loss(outputs: &HeadOutputs, labels: &[&Label]) -> Result<(Tensor, Losses)> {
    // The labels are padded to one width, and every tensor below is `[labels, width]`.
    let width = labels.iter().map(|label| label.posterior.len()).max().unwrap_or(0);
    let shape = (labels.len(), width);
    let device = outputs.logits.device();
    let padded = |value: &dyn Fn(&Label, usize) -> f32| {
        let values = labels.iter().flat_map(|label| (0..width).map(move |column| value(label, column)));
        Tensor::from_iter(values, device)?.reshape(shape)
    };
    let weight = |label: &Label, column: usize| label.posterior.get(column).map_or(0.0, |weight| *weight as f32);
    let pi = padded(&weight)?;
    let pi_of_articles = padded(&|label, column| if column == 0 { 0.0 } else { weight(label, column) })?;
    let log_pi = padded(&|label, column| weight(label, column).max(f32::MIN_POSITIVE).ln())?;
    let mask = padded(&|label, column| if column < label.posterior.len() { 0.0 } else { PADDING_MASK })?;
    let change = padded(&|label, _| label.change as f32)?;

    // Padding repeats a label's last row of `outputs`.
    let mut rows = Vec::new();
    let mut first_row = 0;
    for Label { posterior, .. } in labels {
        rows.extend((0..width).map(|column| (first_row + column.min(posterior.len() - 1)) as u32));
        first_row += posterior.len();
    }
    let rows = Tensor::new(rows, device)?;
    let gather = |values: &Tensor| values.index_select(&rows, 0)?.reshape(shape);

    let divergences = (pi * (log_pi - log_prior(&(gather(&outputs.logits)? + mask)?)?)?)?;
    let squared_errors = (pi_of_articles * (gather(&outputs.moves)? - change)?.sqr()?)?;
    let prior = divergences.sum_all()?;
    let world = squared_errors.sum_all()?;
    let values = Losses { prior: prior.to_scalar::<f32>()?.into(), world: world.to_scalar::<f32>()?.into() };
    Ok(((prior + world)?, values))
}
