//! A layer's gated MLP, or its mixture of experts.

use candle_core::{DType, Tensor};
use rayon::prelude::*;

use super::backend::Backend;
use super::config::{Activation, Routing};
use super::math;
use crate::error::Result;

pub struct Mlp<B: Backend> {
    /// Gate and up, and down. There is one pair unless there is a router.
    pub experts: Vec<(B::Matrix, B::Matrix)>,
    pub router: Option<(B::Matrix, Routing)>,
    pub activation: Activation,
}

impl<B: Backend> Mlp<B> {
    pub fn forward(&self, backend: &B, x: &Tensor) -> Result<Tensor> {
        let Some((router, routing)) = &self.router else {
            let (gate_up, down) = &self.experts[0];
            return backend.linear(&backend.gate(&backend.linear(x, gate_up)?, self.activation)?, down);
        };
        let scores: Vec<Vec<f32>> = backend.linear(x, router)?.to_dtype(DType::F32)?.to_vec2()?;
        // A slot is one choice of one token: `token * chosen + rank`.
        let (experts, weights): (Vec<_>, Vec<_>) =
            scores.par_iter().flat_map_iter(|scores| route(scores, *routing)).unzip();
        let mut slots: Vec<_> = (0..experts.len()).collect();
        slots.sort_by_key(|slot| experts[*slot]);

        // Rows are grouped by expert, so each expert's weights are read once for the whole batch.
        let tokens = Tensor::from_iter(slots.iter().map(|slot| (slot / routing.chosen) as u32), x.device())?;
        let runs =
            slots.chunk_by(|a, b| experts[*a] == experts[*b]).map(|run| (&self.experts[experts[run[0]]], run.len()));
        let (gate_ups, downs): (Vec<_>, Vec<_>) =
            runs.map(|((gate_up, down), rows)| ((gate_up, rows), (down, rows))).unzip();
        let gated = backend.gate(&backend.grouped_linear(&x.index_select(&tokens, 0)?, &gate_ups)?, self.activation)?;
        let outputs = backend.grouped_linear(&gated, &downs)?;

        let mut places = vec![0_u32; slots.len()];
        (0..).zip(slots).for_each(|(place, slot)| places[slot] = place);
        let by_slot = outputs.index_select(&Tensor::new(places, x.device())?, 0)?;
        let weighted = by_slot.to_dtype(DType::F32)?.broadcast_mul(&Tensor::new(weights, x.device())?.unsqueeze(1)?)?;
        // Rank by rank, which is an order that does not depend on the batch.
        let ranks = weighted.reshape((scores.len(), routing.chosen, ()))?.chunk(routing.chosen, 1)?;
        let sum = ranks[1..].iter().try_fold(ranks[0].contiguous()?, |sum, rank| sum + rank)?;
        Ok(sum.squeeze(1)?.to_dtype(x.dtype())?)
    }
}

/// One token's experts, best first, with their weights.
fn route(scores: &[f32], routing: Routing) -> Vec<(usize, f32)> {
    let peak = math::max(scores);
    let mut ranked: Vec<_> = scores.iter().map(|score| math::exp(score - peak)).enumerate().collect();
    let better = |a: &(usize, f32), b: &(usize, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    ranked.select_nth_unstable_by(routing.chosen - 1, better);
    ranked[..routing.chosen].sort_unstable_by(better);
    let counted = if routing.renormalise { routing.chosen } else { routing.experts };
    let total: f32 = ranked[..counted].iter().map(|(_, weight)| weight).sum();
    ranked[..routing.chosen].iter().map(|(expert, weight)| (*expert, weight / total)).collect()
}
