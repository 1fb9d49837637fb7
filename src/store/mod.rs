//! What hearsay keeps on disk: the call cache that runs share (`cache`), a run's settings and results (`run`), and
//! its raters' answers (`annotations`). Each is an SQLite file, and `sqlite` has what they have in common.
//!
//! Start with `cache/cached.rs`, which puts the cache in front of a model, or with `run/mod.rs`. To change a stored
//! format, add an upgrade to that module's `FORMAT`, and keep a file of the former version in `tests/fixtures`.

mod annotations;
mod cache;
mod run;
mod speeds;
mod spool;
mod sqlite;

pub use self::annotations::{Annotations, Answer, Assignment};
pub use self::cache::cached::{Cached, CallCounter, CallCounts, ModelCache};
pub use self::cache::{Cache, ModelEntry, ModelUsage, Pruned, Selection, current_backend};
pub use self::run::{Archive, Key, Outcome, ResultState, RunStore, Scope, Setting};
pub use self::speeds::{Speed, Speeds};
pub use self::spool::Spool;
pub use self::sqlite::lock::lock;
