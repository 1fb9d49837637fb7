//! The prior attributor and the world model: two MLPs over a hidden state and a few numeric features.
//!
//! The paper writes prices and dates into the prompt. Here they are features instead, so one cached state serves
//! every record that has the same question and article, and the backbone never learns which days those are.

use std::collections::BTreeSet;

use candle_core::{DType, Device, Tensor, Var};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::beliefs::input::{ForecastInput, VisibleArticle};
use crate::beliefs::record::NEWS_WINDOW;
use crate::beliefs::time::DAY;
use crate::engine::Parameters;
use crate::error::Result;

/// The prefix of the names of the prior attributor's parameters.
pub const PRIOR_PREFIX: &str = "prior.";
/// The prefix of the names of the world model's parameters.
pub const WORLD_PREFIX: &str = "world.";

/// The names of the two tensors that standardise a state's coordinates. They are set once, and never trained.
const STATE_MEAN: &str = "states.centre";
const STATE_GAIN: &str = "states.gain";

/// The typical norm of a standardised state. At unit variance, its hundreds of coordinates would outweigh the features.
const STATE_NORM: f64 = 2.0;

/// The dropout rate on a state's coordinates, which keeps the heads from memorising articles.
const DROPOUT: f64 = 0.5;

const FEATURE_COUNT: usize = 8;
pub type Features = [f32; FEATURE_COUNT];

/// The features of "no news", and then of each article. `move_scale` is the size of a typical large move.
pub fn features(input: &ForecastInput, move_scale: f64) -> Vec<Features> {
    let last = input.last();
    let squash = |change: f64| (change / move_scale).tanh();
    let features_of = |article: Option<&VisibleArticle>| {
        let age = article.and_then(|article| article.age);
        // The price may have reacted to an older article already.
        let price_before = |age: f64| input.history.iter().rev().find(|point| point.t < last.t - age * DAY);
        let move_since_article = age.and_then(price_before).map_or(0.0, |point| last.p - point.p);
        [
            f64::from(article.is_none()),
            // A small backbone reads tone well, but barely notices whom the news is about.
            4.0 * article.map_or(0.0, |article| word_overlap(&input.question, &article.text)) - 2.0,
            f64::from(age.is_some()),
            (age.unwrap_or(0.0) * DAY / NEWS_WINDOW).min(1.0),
            squash(move_since_article),
            squash(input.changes().next_back().unwrap_or(0.0)),
            squash(input.volatility()),
            2.0 * last.p - 1.0,
        ]
        .map(|feature| feature as f32)
    };
    input.candidates().map(features_of).collect()
}

/// The share of the question's words that the article has too. A word counts by its length, as long ones are rarer.
fn word_overlap(question: &str, article: &str) -> f64 {
    let words = |text: &str| -> BTreeSet<String> {
        text.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase).collect()
    };
    let question_words = words(question);
    let shared: usize = question_words.intersection(&words(article)).map(String::len).sum();
    shared as f64 / question_words.iter().map(String::len).sum::<usize>().max(1) as f64
}

pub struct Heads {
    pub parameters: Parameters,
}

pub struct HeadOutputs {
    /// The prior attributor's logits, `[rows]`.
    pub logits: Tensor,
    /// The world model's moves in units of the move scale, `[rows]`.
    pub moves: Tensor,
}

impl Heads {
    /// Initialises the heads. `states` is a sample of shape `[rows, hidden]`, which sets the standardisation.
    pub fn new(states: &Tensor, seed: u64) -> Result<Self> {
        let hidden = states.dim(1)?;
        let device = states.device();
        let mean = states.mean_keepdim(0)?;
        let variance = states.broadcast_sub(&mean)?.sqr()?.mean_keepdim(0)?;
        // The floor keeps a coordinate that barely varies in the sample from being amplified.
        let floor = 0.1 * f64::from(variance.mean_all()?.to_scalar::<f32>()?) + 1e-6;
        let gain = ((variance + floor)?.sqrt()?.recip()? * (STATE_NORM / (hidden as f64).sqrt()))?;
        let mut tensors = vec![(STATE_MEAN.to_owned(), mean), (STATE_GAIN.to_owned(), gain)];

        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let widths = [hidden + FEATURE_COUNT, 256.max(hidden / 4), 64, 1];
        for prefix in [PRIOR_PREFIX, WORLD_PREFIX] {
            for (layer, &[inputs, outputs]) in widths.array_windows().enumerate() {
                // The last layer starts at zero, which gives even odds and no move.
                let bound = if outputs == 1 { 0.0 } else { (inputs as f32).sqrt().recip() };
                let values = (0..outputs * inputs).map(|_| bound * rng.random_range(-1.0..1.0));
                let weight = Tensor::from_iter(values, device)?.reshape((outputs, inputs))?;
                tensors.push((format!("{prefix}{layer}.weight"), weight));
                tensors.push((format!("{prefix}{layer}.bias"), Tensor::zeros(outputs, DType::F32, device)?));
            }
        }
        let parameters = tensors.into_iter().map(|(name, tensor)| Ok((name, Var::from_tensor(&tensor)?)));
        Ok(Self { parameters: parameters.collect::<Result<_>>()? })
    }

    /// Heads of the right shapes, to load stored values into.
    pub fn placeholder(hidden: usize, device: &Device) -> Result<Self> {
        Self::new(&Tensor::zeros((1, hidden), DType::F32, device)?, 0)
    }

    /// `states` is `[rows, hidden]`, and `features` has an entry for each row. Only training gives a `dropout_seed`.
    pub fn forward(&self, states: &Tensor, features: &[Features], dropout_seed: Option<u64>) -> Result<HeadOutputs> {
        let centred = states.broadcast_sub(&self.parameters[STATE_MEAN].detach())?;
        let mut standardised = centred.broadcast_mul(&self.parameters[STATE_GAIN].detach())?;
        if let Some(mut rng) = dropout_seed.map(ChaCha8Rng::seed_from_u64) {
            let mask = (0..standardised.elem_count())
                .map(|_| if rng.random_bool(DROPOUT) { 0.0 } else { (1.0 - DROPOUT).recip() as f32 });
            standardised = (Tensor::from_iter(mask, states.device())?.reshape(states.shape())? * standardised)?;
        }
        let features = Tensor::from_slice(features.as_flattened(), (features.len(), FEATURE_COUNT), states.device())?;
        let input = Tensor::cat(&[standardised, features], 1)?.contiguous()?;
        let mlp = |prefix: &str| {
            let linear = |layer: usize, x: &Tensor| {
                let weight = &self.parameters[&format!("{prefix}{layer}.weight")];
                let bias = &self.parameters[&format!("{prefix}{layer}.bias")];
                x.matmul(&weight.t()?)?.broadcast_add(bias)
            };
            linear(2, &linear(1, &linear(0, &input)?.relu()?)?.relu()?)?.squeeze(1)
        };
        Ok(HeadOutputs { logits: mlp(PRIOR_PREFIX)?, moves: mlp(WORLD_PREFIX)? })
    }
}
