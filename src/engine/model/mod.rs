//! Describes a model without computing anything: its architecture, its config and the tensors that these imply.

mod architecture;
pub mod config;
pub mod layout;
pub mod random;
pub mod rope;
