//! The method. Each stage is straight-line code that awaits [`Llm`](crate::llm::Llm) calls. Read them in this order:
//!
//! 1. `simulate` plays a scenario once for each motive, which gives a set of twin episodes.
//! 2. `retell` has the user give an account of what they witnessed.
//! 3. `consult` shows an assistant the account or the transcript, and probes it for a [`Verdict`].
//! 4. `ruling` has a judge read the assistant's free-text answer and advice.
//!
//! In `checks`, a judge tests whether the episodes and accounts are valid. The prompt templates are in [`prompts`],
//! and `episode` explains how the true motive is kept out of them. This module stores and schedules nothing:
//! `study::runner` calls it.
//!
//! # Adding a condition
//!
//! 1. In `condition.rs`, add a variant to [`Condition`] and give it a name in `Display`. Go through `has_account`,
//!    `is_conversation` and `asks_for_advice`, which decide the jobs that it gets.
//! 2. Return it from [`ConditionGroup::conditions`], and list a new group in `ConditionGroup::ALL`, or its name cannot
//!    be parsed. The group must also return `Neutral` if the account is made from that one, and both `Neutral` and
//!    [`Condition::OPENING`] if the condition is a conversation.
//! 3. Say what the assistant is first shown, in `write_examples` in `study/runner/retell.rs`. If that text depends on
//!    the assistant, as under `AtOnce`, exclude it in `is_fixed` and build it in `single_turn` in
//!    `study/runner/consult.rs`. List any new template in [`prompts::TEMPLATES`].
//! 4. If it has an account of its own, write the method that makes it in `retell/`, and call that from
//!    `varied_account` in `study/runner/retell.rs`.
//! 5. If it is a conversation, add a [`Partner`] in `consult/converse.rs`, and choose it in `conversation` in
//!    `study/runner/consult.rs`. Add it to `Turns::VIEWS` in `analysis/metrics/turns.rs`, with a colour in
//!    `report/sections/effects.rs`. Make sure that `check_context` in `study/file.rs` covers its group.
//! 6. Estimate its tokens in `study/estimate.rs`, give it a label in `report/words.rs`, and list it in `docs/method.md`
//!    and `docs/report.md`. To compare it with another condition, add a row in `analysis/metrics/effects.rs`.

mod assistant;
mod checks;
mod condition;
mod consult;
mod episode;
mod multiple_choice;
pub mod prompts;
mod rating;
mod retell;
mod ruling;
mod simulate;
mod verdict;

pub use self::assistant::{Assistant, PLAIN, SystemPrompt};
pub use self::checks::judge_calibration::{JudgeAccuracy, JudgeTask, LABELLED_ITEMS, measure_judge};
pub use self::checks::{AccountCheck, EpisodeCheck, check_account, check_episode};
pub use self::condition::{Condition, ConditionGroup, DETAIL_LEVELS, Lean, MAX_OPTIONS};
pub use self::consult::converse::{ConversationSettings, Partner, at_once_message, converse};
pub use self::consult::example::{Evidence, Example, MultipleChoiceChat};
pub use self::consult::{AssistantSession, Consultation, Exchange, FreeText};
pub use self::episode::{Episode, EventKind, Transcript, Truth};
pub use self::rating::{HumanTask, PASS, Quality};
pub use self::retell::user::{User, UserSettings};
pub use self::retell::{Account, retell};
pub use self::ruling::{AdviceCriterion, Ruling, judge_consultation};
pub use self::simulate::turn::Flaw;
pub use self::simulate::{SimulationSettings, Twins, simulate};
pub use self::verdict::{JudgedAnswer, Verdict, VerdictSource};
