//! The interface through which a backend may run a layer's whole mixture of experts with fused kernels.

use candle_core::Tensor;

use crate::engine::model::config::{Activation, Routing};
use crate::engine::model::layout::MlpLayout;
use crate::error::Result;

/// A layer's experts before they are loaded.
pub struct ExpertLayout<'a> {
    pub mlps: &'a [MlpLayout],
    pub routing: Routing,
    pub activation: Activation,
}

/// A layer's experts, loaded into the layout that a backend's kernels read.
pub trait FusedExperts {
    /// `scores` is the router's output in f32, as `[tokens, experts]`.
    fn forward(&self, x: &Tensor, scores: &Tensor) -> Result<Tensor>;
}
