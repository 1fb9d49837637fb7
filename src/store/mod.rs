//! What hearsay keeps on disk, in SQLite: the call cache that runs share, and each run's folder.

mod annotations;
mod cache;
mod cached;
mod database;
mod filesystem;
mod lock;
mod mirror;
mod run;
mod speeds;
mod spool;

pub use annotations::{Annotations, Answer, Assignment};
pub use cache::{Cache, Holding, Selection, Source};
pub use cached::{Cached, Calls, Shelf};
pub use lock::lock;
pub use run::{Archive, Key, Outcome, RunStore, Scope, Setting};
pub use speeds::{Speed, Speeds};
pub use spool::Spool;
