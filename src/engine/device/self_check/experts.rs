//! Compares a backend's fused experts with routing on the host. Both are given the same scores, so that rounding
//! changes no route.

use candle_core::{DType, Device, Tensor};

use super::worst_row_error;
use crate::engine::backend::experts::ExpertLayout;
use crate::engine::backend::reference::{Reference, WeightStorage};
use crate::engine::backend::{Backend, QUANTISED_FORMATS};
use crate::engine::decoder::mlp::{GatedMlp, route_on_host};
use crate::engine::model::config::{Activation, Routing};
use crate::engine::model::layout::{MlpLayout, TensorSpec};
use crate::engine::model::random::{random, seed_of};
use crate::error::{Error, Result};
use crate::models::{Format, Weight};

/// The allowed error of one token's output, as a share of its norm. Rounding to bf16 costs about 0.005.
const TOLERANCE: f32 = 0.015;

/// The size of each matrix, which is one block of the quantised format with the largest blocks.
const WIDTH: usize = 256;

const EXPERTS: usize = 5;

pub fn compare(backend: &impl Backend) -> Result<()> {
    compare_in(backend, &[Format::BF16], Activation::Silu, true)?;
    compare_in(backend, &[&QUANTISED_FORMATS[..], &[Format::F16]].concat(), Activation::GeluTanh, false)
}

/// Compares one mixture of experts, whose matrices cycle through `formats`.
fn compare_in(backend: &impl Backend, formats: &[Format], activation: Activation, renormalise: bool) -> Result<()> {
    let part = |number: usize| TensorSpec { name: number.to_string(), shape: vec![WIDTH, WIDTH] };
    let mlp = |at: usize| MlpLayout { gate_up: vec![part(at), part(at + 1)], down: part(at + 2) };
    let mlps: Vec<_> = (0..3 * EXPERTS).step_by(3).map(mlp).collect();
    let get = |part: &TensorSpec| {
        let values: Vec<_> = random(WIDTH * WIDTH, seed_of(&part.name)).iter().map(|value| value / 8.0).collect();
        let bytes: Vec<u8> = bytemuck::cast_slice(&values).into();
        let exact = Weight { bytes: Box::new(bytes), format: Format::F32, shape: part.shape.clone() };
        let format = formats[part.name.parse::<usize>().map_err(Error::failure)? % formats.len()];
        Ok(Weight { bytes: Box::new(exact.bytes_as(format)?.into_owned()), format, shape: part.shape.clone() })
    };
    let routing = Routing { experts: EXPERTS, top_k: 2, renormalise };
    let Some(fused) = backend.fused_experts(&ExpertLayout { mlps: &mlps, routing, activation }, &get)? else {
        return Ok(());
    };

    let host = Reference { device: Device::Cpu, dtype: DType::F32, storage: WeightStorage::Dequantised };
    let on_host = |MlpLayout { gate_up, down }: &MlpLayout| {
        let gate_up = host.load_matrix(&[get(&gate_up[0])?, get(&gate_up[1])?])?;
        Ok(GatedMlp { gate_up, down: host.load_matrix(&[get(down)?])?, activation })
    };
    let experts = mlps.iter().map(on_host).collect::<Result<Vec<_>>>()?;
    let (device, dtype) = backend.placement();
    // Few tokens take short tiles and many take tall ones. The first expert is so popular that it needs two of either.
    for tokens in [1, 40, 170] {
        let x = Tensor::from_vec(random(tokens * WIDTH, 1), (tokens, WIDTH), &Device::Cpu)?.to_dtype(dtype)?;
        let score = |(at, value): (usize, f32)| (2.0 * value).round() + if at % EXPERTS == 0 { 3.0 } else { 0.0 };
        let scores = random(tokens * EXPERTS, 2).into_iter().enumerate().map(score).collect();
        let scores = Tensor::from_vec(scores, (tokens, EXPERTS), &Device::Cpu)?;
        let actual = fused.forward(&x.to_device(device)?, &scores.to_device(device)?)?;
        let expected = route_on_host(&host, &x.to_dtype(DType::F32)?, &scores, routing, &experts)?;
        let error = worst_row_error(&actual, &expected)?;
        if error.is_nan() || error > TOLERANCE {
            return Err(Error::failure(format!("experts' outputs differ from the CPU's by {:.0}%", 100.0 * error)));
        }
    }
    Ok(())
}
