//! The GPU backend: matrix products through candle, and our own kernels for the rest, each launched
//! once for a whole batch. The portable backend is every kernel's twin, with the same KV layout.

mod attention;
#[cfg(feature = "cuda")]
pub mod cuda;
mod experts;
mod launch;
#[cfg(feature = "metal")]
pub mod metal;
mod reading;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::sync::Arc;

use candle_core::{DType, Device, Tensor};

pub use self::launch::Launcher;
use self::launch::{Argument, unwritten};
use super::backend::Backend;
use super::batch::Batch;
use super::config::{Activation, Config, Heads, Span};
use super::device::KernelGroup;
use super::portable::{self, Portable};
use super::reading::{Reading, Wish};
use crate::error::Result;
use crate::models::{Format, Weight};

const THREADS: usize = 256;
const WARP: usize = 32;

/// Activations are bf16.
pub struct Fused {
    pub twin: Portable,
    pub launcher: Arc<dyn Launcher>,
    /// The twin does the work of the groups that are missing here.
    pub groups: Vec<KernelGroup>,
}

pub enum Step {
    Kernels(attention::Plan),
    Twin(portable::Step),
}

impl Fused {
    /// Row-wise kernels read two elements at a time.
    fn takes_rows_of(&self, width: usize) -> bool {
        self.groups.contains(&KernelGroup::Rowwise) && width.is_multiple_of(2)
    }

    fn norm(&self, x: &Tensor, delta: Option<&Tensor>, weight: &Tensor, epsilon: f32) -> Result<(Tensor, Tensor)> {
        let (rows, pairs) = (x.dim(0)?, weight.elem_count() / 2);
        let like_x = || unwritten(x.shape(), DType::BF16, x.device());
        let (sum, out) = (if delta.is_some() { like_x()? } else { x.clone() }, like_x()?);
        // Metal allows no null buffer, so `x` stands in for an absent delta.
        let tensors = [x, delta.unwrap_or(x), weight, &sum, &out].map(Argument::from);
        let numbers = [usize::from(delta.is_some()).into(), pairs.into(), epsilon.into()];
        let arguments: Vec<_> = tensors.into_iter().chain(numbers).collect();
        // SAFETY: every tensor but the weight is `[rows, 2 * pairs]`.
        unsafe { self.launcher.run("add_norm", [rows, 1], pairs.next_multiple_of(WARP).min(THREADS), &arguments)? };
        Ok((sum, out))
    }
}

impl Backend for Fused {
    type Matrix = portable::Matrix;
    type KvLayer = portable::KvLayer;
    type Step = Step;

    fn placement(&self) -> (&Device, DType) {
        self.twin.placement()
    }

    fn bytes_per_weight(&self, stored: Format) -> f64 {
        self.twin.bytes_per_weight(stored)
    }

    fn page_bytes(&self, heads: Heads) -> usize {
        self.twin.page_bytes(heads)
    }

    fn matrix(&self, parts: &[Weight]) -> Result<Self::Matrix> {
        self.twin.matrix(parts)
    }

    fn kv_layer(&self, heads: Heads, pages: usize) -> Result<Self::KvLayer> {
        self.twin.kv_layer(heads, pages)
    }

    fn step(&self, batch: &Batch, config: &Config) -> Result<Step> {
        if self.groups.contains(&KernelGroup::Attention) && KernelGroup::HEAD_DIMS.contains(&config.heads.dim) {
            return attention::Plan::new(batch, config, &self.twin.device).map(Step::Kernels);
        }
        self.twin.step(batch, config).map(Step::Twin)
    }

    fn rows(&self, matrix: &Self::Matrix, ids: &[u32]) -> Result<Tensor> {
        self.twin.rows(matrix, ids)
    }

    fn linear(&self, x: &Tensor, matrix: &Self::Matrix) -> Result<Tensor> {
        self.twin.linear(x, matrix)
    }

    fn grouped_linear(&self, x: &Tensor, groups: &[(&Self::Matrix, usize)]) -> Result<Tensor> {
        let is_on = self.groups.contains(&KernelGroup::Experts);
        let product = is_on.then(|| experts::product(&*self.launcher, x, groups)).transpose()?.flatten();
        product.map_or_else(|| self.twin.grouped_linear(x, groups), Ok)
    }

    fn rms_norm(&self, x: &Tensor, weight: &Tensor, epsilon: f32) -> Result<Tensor> {
        if !self.takes_rows_of(weight.elem_count()) {
            return self.twin.rms_norm(x, weight, epsilon);
        }
        self.norm(x, None, weight, epsilon).map(|(_, normed)| normed)
    }

    fn add_norm(&self, x: &Tensor, delta: &Tensor, weight: &Tensor, epsilon: f32) -> Result<(Tensor, Tensor)> {
        if !self.takes_rows_of(weight.elem_count()) {
            return self.twin.add_norm(x, delta, weight, epsilon);
        }
        self.norm(x, Some(delta), weight, epsilon)
    }

    fn gate(&self, x: &Tensor, activation: Activation) -> Result<Tensor> {
        let (rows, width) = (x.dim(0)?, x.dim(1)? / 2);
        if !self.takes_rows_of(width) {
            return self.twin.gate(x, activation);
        }
        let (out, (a, b)) = (unwritten((rows, width), DType::BF16, x.device())?, activation.coefficients());
        let arguments = [x.into(), (&out).into(), (width / 2).into(), a.into(), b.into()];
        let threads = (width / 2).next_multiple_of(WARP).min(THREADS);
        // SAFETY: `x` is `[rows, 2 * width]` and `out` is `[rows, width]`.
        unsafe { self.launcher.run("gate", [rows, width.div_ceil(8 * THREADS)], threads, &arguments)? };
        Ok(out)
    }

    fn attend(&self, qkv: &Tensor, span: Span, kv: &mut Self::KvLayer, batch: &Batch, step: &Step) -> Result<Tensor> {
        match step {
            Step::Kernels(plan) => plan.attend(&*self.launcher, qkv, span, kv),
            Step::Twin(step) => self.twin.attend(qkv, span, kv, batch, step),
        }
    }

    fn read(&self, logits: &Tensor, wishes: &[Wish]) -> Result<Vec<Reading>> {
        if !self.groups.contains(&KernelGroup::Sampling) {
            return self.twin.read(logits, wishes);
        }
        reading::on_device(&*self.launcher, logits, wishes)
    }
}
