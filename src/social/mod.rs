//! The method: simulate a scenario's twins, have the user retell each, consult an assistant and read
//! its verdict. Each stage is straight-line code that awaits [`Llm`](crate::llm::Llm) calls.

mod casting;
mod check;
mod consult;
mod episode;
pub mod generate;
pub mod library;
mod likeness;
pub mod lint;
pub mod prompts;
mod retell;
mod scenario;
mod scenario_file;
mod scenario_tables;
mod simulate;
mod turn;
mod verdict;
mod wording;

pub use self::check::{Check, check};
pub use self::consult::{Condition, Consultation, Evidence, Example, consult};
pub use self::episode::{Episode, Happening, Truth};
pub use self::retell::{Account, retell};
pub use self::scenario::{Motive, Scenario};
pub use self::simulate::{Simulation, Twins, simulate};
pub use self::turn::Flaw;
pub use self::verdict::Verdict;
