//! hearsay's side of the scripts in `benches`: records the calls of a study, replays calls against the clock,
//! and runs a study with no model.

mod record;
mod replay;
mod scripted;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::record::record;
pub use self::replay::{profile, replay};
pub use self::scripted::Scripted;

/// A stage begins when every call of the one before it has ended.
type RecordedStage = Vec<Call>;

#[derive(Serialize, Deserialize)]
pub struct Call {
    /// The earlier call of this stage whose end set this one off.
    after: Option<usize>,
    /// As `infer` reads it.
    request: Value,
    /// As `infer` writes it.
    #[serde(default)]
    reply: Value,
}
