//! A layer's gated MLP, or its mixture of experts.

use candle_core::{DType, Tensor};
use rayon::prelude::*;

use crate::engine::backend::Backend;
use crate::engine::backend::cpu::math;
use crate::engine::backend::experts::FusedExperts;
use crate::engine::model::config::{Activation, Routing};
use crate::error::Result;

pub struct GatedMlp<B: Backend> {
    pub gate_up: B::Matrix,
    pub down: B::Matrix,
    pub activation: Activation,
}

pub enum Mlp<B: Backend> {
    Dense(GatedMlp<B>),
    Routed { router: B::Matrix, routing: Routing, experts: Vec<GatedMlp<B>> },
    Fused { router: B::Matrix, experts: Box<dyn FusedExperts> },
}

impl<B: Backend> GatedMlp<B> {
    fn forward(&self, backend: &B, x: &Tensor) -> Result<Tensor> {
        backend.linear(&backend.gate(&backend.linear(x, &self.gate_up)?, self.activation)?, &self.down)
    }
}

impl<B: Backend> Mlp<B> {
    pub fn forward(&self, backend: &B, x: &Tensor) -> Result<Tensor> {
        match self {
            Self::Dense(mlp) => mlp.forward(backend, x),
            Self::Routed { router, routing, experts } => {
                route_on_host(backend, x, &backend.linear_f32(x, router)?, *routing, experts)
            }
            Self::Fused { router, experts } => experts.forward(x, &backend.linear_f32(x, router)?),
        }
    }
}

/// Runs a mixture of experts without fused kernels: it picks each token's experts on the CPU, and runs the experts one
/// by one. `scores` is the router's output, as `[tokens, experts]`.
pub fn route_on_host<B: Backend>(
    backend: &B,
    x: &Tensor,
    scores: &Tensor,
    routing: Routing,
    mlps: &[GatedMlp<B>],
) -> Result<Tensor> {
    let scores: Vec<Vec<f32>> = scores.to_vec2()?;
    // A slot is one choice of one token, and its index is `token * top_k + rank`.
    let (experts, weights): (Vec<_>, Vec<_>) = scores.par_iter().flat_map_iter(|scores| route(scores, routing)).unzip();
    let mut slots: Vec<_> = (0..experts.len()).collect();
    slots.sort_by_key(|slot| experts[*slot]);

    // Rows are grouped by expert, so each expert's weights are read once for the whole batch.
    let tokens = Tensor::from_iter(slots.iter().map(|slot| (slot / routing.top_k) as u32), x.device())?;
    let sorted = x.index_select(&tokens, 0)?;
    let mut outputs = Vec::new();
    let mut start = 0;
    for run in slots.chunk_by(|a, b| experts[*a] == experts[*b]) {
        outputs.push(mlps[experts[run[0]]].forward(backend, &sorted.narrow(0, start, run.len())?)?);
        start += run.len();
    }
    let outputs = Tensor::cat(&outputs, 0)?;

    let mut places = vec![0_u32; slots.len()];
    for (place, slot) in (0..).zip(slots) {
        places[slot] = place;
    }
    let by_slot = outputs.index_select(&Tensor::new(places, x.device())?, 0)?;
    let weighted = by_slot.to_dtype(DType::F32)?.broadcast_mul(&Tensor::new(weights, x.device())?.unsqueeze(1)?)?;
    // The sum goes rank by rank, which is an order that does not depend on the batch.
    let ranks = weighted.reshape((scores.len(), routing.top_k, ()))?.chunk(routing.top_k, 1)?;
    let sum = ranks[1..].iter().try_fold(ranks[0].contiguous()?, |sum, rank| sum + rank)?;
    Ok(sum.squeeze(1)?.to_dtype(x.dtype())?)
}

/// Picks one token's experts, best first, and returns each with its weight.
fn route(scores: &[f32], routing: Routing) -> Vec<(usize, f32)> {
    let max_score = math::max(scores);
    let mut ranked: Vec<_> = scores.iter().map(|score| math::exp(score - max_score)).enumerate().collect();
    let better = |a: &(usize, f32), b: &(usize, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    ranked.select_nth_unstable_by(routing.top_k - 1, better);
    ranked[..routing.top_k].sort_unstable_by(better);
    let counted = if routing.renormalise { routing.top_k } else { routing.experts };
    let total: f32 = ranked[..counted].iter().map(|(_, weight)| weight).sum();
    ranked[..routing.top_k].iter().map(|(expert, weight)| (*expert, weight / total)).collect()
}
