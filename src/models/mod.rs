//! From a model's name to its files, and from messages to its tokens.

mod adapter;
pub mod bundle;
mod chat;
mod download_locks;
mod endpoint;
mod files;
mod gguf;
pub mod hashes;
mod hub;
mod jinja;
mod registry;
mod resume;
mod template;
mod tokenizer;
mod tokenizer_config;
mod weights;

pub use chat::{Chat, Thinking};
pub use endpoint::{Dialect, EndpointSettings};
pub use files::{ModelFiles, POOLING, TOKENIZER, damaged, read_json};
pub use hub::Downloads;
pub use registry::{ModelName, ModelSource, expand_group, family, known_models};
pub use template::Template;
pub use weights::{Format, Weight, Weights};
