//! From a model's name to its files, and from messages to its tokens.

mod chat;
mod files;
mod hub;
mod registry;
mod tokenizer;
mod weights;

pub use chat::Chat;
pub use files::ModelFiles;
pub use hub::Downloads;
pub use registry::{ModelSource, known_models};
pub use weights::{Weight, Weights};
