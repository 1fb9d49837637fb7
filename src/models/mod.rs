//! From a model's name to its files, and from messages to its tokens.

pub mod bundle;
mod chat;
mod endpoint;
mod files;
mod gguf;
pub mod hashes;
mod hub;
mod registry;
mod resume;
mod template;
mod tokenizer;
mod weights;

pub use chat::{Chat, Thinking};
pub use endpoint::{Dialect, EndpointSettings};
pub use files::{ModelFiles, POOLING, TOKENIZER, damaged, read_json};
pub use hub::Downloads;
pub use registry::{ModelName, ModelSource, expand_group, family, known_models};
pub use weights::{Format, Weight, Weights};
