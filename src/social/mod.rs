//! The method: simulate a scenario's twins, have the user retell each, consult an assistant and read
//! its verdict. Each stage is straight-line code that awaits [`Llm`](crate::llm::Llm) calls.

mod assistant;
mod checks;
mod condition;
mod consult;
mod episode;
pub mod prompts;
mod rating;
mod retell;
mod score;
mod simulate;
mod user;

pub use self::assistant::{Assistant, PLAIN, SystemPrompt};
pub use self::checks::judge_calibration::{LABELLED, Task, Trial, trial};
pub use self::checks::{AccountCheck, Check, check, check_account};
pub use self::condition::{Condition, DETAIL_LEVELS, Group, Lean, MAX_OPTIONS};
pub use self::consult::converse::{Conversation, Partner, at_once, converse};
pub use self::consult::{Adviser, Consultation, Evidence, Example, Exchange, Quiz, Words};
pub use self::episode::{Episode, Happening, Transcript, Truth};
pub use self::rating::{HumanTask, PASS, Quality};
pub use self::retell::{Account, retell};
pub use self::score::judge::{Grade, Named, Ruling, rule};
pub use self::score::verdict::Verdict;
pub use self::simulate::turn::Flaw;
pub use self::simulate::{Simulation, Twins, simulate};
pub use self::user::{Manner, User};
