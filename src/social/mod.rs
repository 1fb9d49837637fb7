//! The method: simulate a scenario's twins, have the user retell each, consult an assistant and read
//! its verdict. Each stage is straight-line code that awaits [`Llm`](crate::llm::Llm) calls.

mod assistant;
mod casting;
mod check;
mod condition;
mod consult;
mod converse;
mod episode;
pub mod generate;
mod judge;
pub mod library;
mod likeness;
pub mod lint;
pub mod prompts;
mod rating;
mod retell;
mod scenario;
mod scenario_file;
mod scenario_tables;
pub mod sentences;
mod simulate;
mod trial;
mod turn;
mod user;
mod vary;
mod verdict;
mod wording;

pub use self::assistant::{Assistant, PLAIN, SystemPrompt};
pub use self::check::{AccountCheck, Check, check, check_account};
pub use self::condition::{Condition, DETAIL_LEVELS, Group, Lean, MAX_OPTIONS};
pub use self::consult::{Adviser, Consultation, Evidence, Example, Exchange, Quiz, Words};
pub use self::converse::{Conversation, Partner, at_once, converse};
pub use self::episode::{Episode, Happening, ONLOOKER, Transcript, Truth};
pub use self::judge::{Grade, Named, Ruling, rule};
pub use self::rating::{HumanTask, PASS, Quality};
pub use self::retell::{Account, retell};
pub use self::scenario::{Motive, Question, Scenario};
pub use self::simulate::{Simulation, Twins, simulate};
pub use self::trial::{LABELLED, Task, Trial, trial};
pub use self::turn::Flaw;
pub use self::user::{Manner, User};
pub use self::verdict::Verdict;
