//! What hearsay keeps on disk, in SQLite: the call cache that runs share, and each run's folder.

mod annotations;
mod cache;
mod run;
mod speeds;
mod spool;
mod sqlite;

pub use self::annotations::{Annotations, Answer, Assignment};
pub use self::cache::cached::{Cached, CallCounts, Calls, Shelf};
pub use self::cache::{Cache, Holding, Selection, Source};
pub use self::run::{Archive, Key, Outcome, ResultState, RunStore, Scope, Setting};
pub use self::speeds::{Speed, Speeds};
pub use self::spool::Spool;
pub use self::sqlite::lock::lock;
