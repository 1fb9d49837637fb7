//! The number formats that a weight matrix can be held in. Each packs its weights, and converts activations to match.

pub mod blocks;
pub mod dense;
pub mod grouped;
mod hadamard;
mod numbers;
mod rounding;
#[cfg(test)]
mod tests;
