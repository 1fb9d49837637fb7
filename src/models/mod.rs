//! From a model's name to its files, and from messages to its tokens.

mod adapter;
pub mod bundle;
mod chat;
mod endpoint;
mod files;
mod gguf;
pub mod hashes;
mod hub;
mod layout;
mod locate;
mod read;
mod registry;
mod tensor;
mod weights;

pub use self::chat::template::Template;
pub use self::chat::{Chat, Thinking};
pub use self::endpoint::{Dialect, EndpointSettings};
pub use self::files::ModelFiles;
pub use self::hub::Downloads;
pub use self::layout::{POOLING, TOKENIZER};
pub use self::read::{damaged, read_json};
pub use self::registry::{ModelName, ModelSource, expand_group, family, known_models};
pub use self::tensor::{Format, Weight};
pub use self::weights::Weights;
