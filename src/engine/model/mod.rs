//! Describes a model without computing anything: its architecture, its config and the tensors that these imply.
//!
//! To add an architecture, add an entry to `architectures.toml` that says how it differs from llama, and give it a test
//! checkpoint in `tests/python/fixtures/checkpoints.py` and its real widths in `tests/python/gpu/models.py`. A new kind
//! of difference also needs a field in `architecture`, and code in `config` (for a setting), `layout` (for a tensor) or
//! `rope`, and in the decoder.

mod architecture;
pub mod config;
pub mod layout;
pub mod random;
pub mod rope;
