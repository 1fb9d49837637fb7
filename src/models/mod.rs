//! Turns a model's name into its files, its weights, and the tokens of a prompt. Nothing here runs a model.
//!
//! Read in this order:
//! - `registry` resolves a name, using models.toml. `endpoint` is that file's table for a model behind a server.
//! - `locate` finds the named model on disk, or has `hub` download it. The result is a `ModelFiles`, from `files`.
//! - `weights` opens the tensors of those files, and `adapter` merges a LoRA adapter into them. `gguf` makes a GGUF
//!   file look like a transformers folder.
//! - `chat` renders the model's chat template and tokenises the result.
//! - `hashes` checks downloaded files, and `bundle` carries them to a machine with no network.
//!
//! `layout` (file names), `read` (small files) and `tensor` (single tensors) lie below all of these.
//!
//! To add a model of a supported architecture, add a table to models.toml. Architectures are defined in
//! `engine::model`. To read one from GGUF files too, add it to the tables in `gguf/config.rs` and `gguf/tensors.rs`.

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
pub use self::layout::{POOLING, TOKENIZER, is_outside_text_model};
pub use self::read::{damaged_file_error, read_json};
pub use self::registry::{HubRepo, ModelName, ModelSource, Registry, family, known_models};
pub use self::tensor::{Format, MAX_EXPERTS, Weight};
pub use self::weights::Weights;
