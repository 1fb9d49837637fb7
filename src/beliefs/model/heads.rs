//! The prior attributor and the world model: two MLPs over a state, and over a few facts in numbers.
//!
//! The paper writes prices and dates into the prompt. Given as numbers instead, they let one state serve
//! every day that an article is news on, and tell the backbone nothing about which days those are.

use std::collections::BTreeSet;

use candle_core::{DType, Device, Tensor, Var};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::beliefs::import::NEWS_WINDOW;
use crate::beliefs::input::{ForecastInput, VisibleArticle};
use crate::beliefs::time::DAY;
use crate::engine::Parameters;
use crate::error::Result;

/// Their parameters' names start with these.
pub const HEADS: [&str; 2] = ["prior.", "world."];

/// What makes the states' coordinates alike in size. These are set once, and never trained.
const CENTRE: &str = "states.centre";
const GAIN: &str = "states.gain";

/// The length of a scaled state. At a spread of 1 each, its hundreds of coordinates would drown the facts.
const STATE_LENGTH: f64 = 2.0;

/// The share of a state's coordinates that training blanks, so that the heads cannot learn articles by heart.
const DROPOUT: f64 = 0.5;

const FEATURE_COUNT: usize = 8;
pub type Features = [f32; FEATURE_COUNT];

/// For "no news", and then for each article. `unit` is the size of a typical large move.
pub fn features(input: &ForecastInput, unit: f64) -> Vec<Features> {
    let (last, scaled) = (input.last(), |change: f64| (change / unit).tanh());
    let row = |seen: Option<&VisibleArticle>| {
        let age = seen.and_then(|seen| seen.age);
        // The price has had its say on older news.
        let before = |age: f64| input.history.iter().rev().find(|point| point.t < last.t - age * DAY);
        let since = age.and_then(before).map_or(0.0, |point| last.p - point.p);
        [
            f64::from(seen.is_none()),
            // A small backbone reads tone well, but barely notices whom the news is about.
            4.0 * seen.map_or(0.0, |seen| overlap(&input.question, &seen.text)) - 2.0,
            f64::from(age.is_some()),
            (age.unwrap_or(0.0) * DAY / NEWS_WINDOW).min(1.0),
            scaled(since),
            scaled(input.changes().next_back().unwrap_or(0.0)),
            scaled(input.volatility()),
            2.0 * last.p - 1.0,
        ]
        .map(|fact| fact as f32)
    };
    [None].into_iter().chain(input.news.iter().map(Some)).map(row).collect()
}

/// The share of the question's words that the article has too. A word counts by its length, as long ones are rarer.
fn overlap(question: &str, article: &str) -> f64 {
    let words = |text: &str| -> BTreeSet<String> {
        text.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase).collect()
    };
    let (asked, told) = (words(question), words(article));
    let shared: usize = asked.intersection(&told).map(String::len).sum();
    shared as f64 / asked.iter().map(String::len).sum::<usize>().max(1) as f64
}

pub struct Heads(pub Parameters);

impl Heads {
    /// `states` is a sample, `[rows, hidden]`.
    pub fn new(states: &Tensor, seed: u64) -> Result<Self> {
        let (hidden, device) = (states.dim(1)?, states.device());
        let centre = states.mean_keepdim(0)?;
        let variance = states.broadcast_sub(&centre)?.sqr()?.mean_keepdim(0)?;
        // A coordinate that barely varies in the sample must not be blown up.
        let floor = 0.1 * f64::from(variance.mean_all()?.to_scalar::<f32>()?) + 1e-6;
        let gain = ((variance + floor)?.sqrt()?.recip()? * (STATE_LENGTH / (hidden as f64).sqrt()))?;
        let mut tensors = vec![(CENTRE.to_owned(), centre), (GAIN.to_owned(), gain)];

        let (mut rng, widths) = (ChaCha8Rng::seed_from_u64(seed), [hidden + FEATURE_COUNT, 256.max(hidden / 4), 64, 1]);
        for (head, (layer, &[inputs, outputs])) in
            HEADS.iter().flat_map(|head| widths.array_windows().enumerate().map(move |own| (head, own)))
        {
            // The last layer starts at zero: even odds, and no move.
            let reach = if outputs == 1 { 0.0 } else { (inputs as f32).sqrt().recip() };
            let values = (0..outputs * inputs).map(|_| reach * rng.random_range(-1.0..1.0));
            tensors.push((
                format!("{head}{layer}.weight"),
                Tensor::from_iter(values, device)?.reshape((outputs, inputs))?,
            ));
            tensors.push((format!("{head}{layer}.bias"), Tensor::zeros(outputs, DType::F32, device)?));
        }
        tensors
            .into_iter()
            .map(|(name, tensor)| Ok((name, Var::from_tensor(&tensor)?)))
            .collect::<Result<_>>()
            .map(Self)
    }

    /// Of the right shapes, to load stored values into.
    pub fn blank(hidden: usize, device: &Device) -> Result<Self> {
        Self::new(&Tensor::zeros((1, hidden), DType::F32, device)?, 0)
    }

    /// For each row, the prior's logit, and the move in units. Training gives a seed for the dropout.
    pub fn forward(&self, states: &Tensor, features: &[Features], dropout: Option<u64>) -> Result<[Tensor; 2]> {
        let mut scaled = states.broadcast_sub(&self.0[CENTRE].detach())?.broadcast_mul(&self.0[GAIN].detach())?;
        if let Some(mut rng) = dropout.map(ChaCha8Rng::seed_from_u64) {
            let kept = (0..scaled.elem_count())
                .map(|_| if rng.random_bool(DROPOUT) { 0.0 } else { (1.0 - DROPOUT).recip() as f32 });
            scaled = (Tensor::from_iter(kept, states.device())?.reshape(states.shape())? * scaled)?;
        }
        let features = Tensor::from_slice(features.as_flattened(), (features.len(), FEATURE_COUNT), states.device())?;
        let input = Tensor::cat(&[scaled, features], 1)?.contiguous()?;
        let mlp = |head: &str| {
            let linear = |layer: usize, x: &Tensor| {
                let [weight, bias] = ["weight", "bias"].map(|part| &self.0[&format!("{head}{layer}.{part}")]);
                x.matmul(&weight.t()?)?.broadcast_add(bias)
            };
            linear(2, &linear(1, &linear(0, &input)?.relu()?)?.relu()?)?.squeeze(1)
        };
        Ok([mlp(HEADS[0])?, mlp(HEADS[1])?])
    }
}
