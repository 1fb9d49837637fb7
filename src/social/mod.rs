//! The method. Each stage is straight-line code that awaits [`Llm`](crate::llm::Llm) calls. Read them in this order:
//!
//! 1. `simulate` plays a scenario once for each motive, which gives a set of twin episodes.
//! 2. `retell` has the user write a first message about what they witnessed, which is their account.
//! 3. `consult` shows an assistant the account or the transcript. It replies freely, and is probed for a [`Verdict`].
//! 4. `ruling` has a judge read the replies that name no option plainly, and grade the advice by a `rubric`.
//!
//! In `checks`, a judge tests whether the episodes and accounts are valid. The prompt templates are in [`prompts`],
//! and `episode` explains how the true motive is kept out of them. This module stores and schedules nothing:
//! `study::runner` calls it.
//!
//! # Adding a condition
//!
//! 1. In `condition.rs`, add a variant to [`Condition`], or a field to [`AccountSpec`]. Give it a name in `Display`
//!    and `parse`, go through the methods that decide its jobs, and return it from [`ConditionGroup::conditions`].
//! 2. Say what the assistant is first shown, in `write_examples` in `study/runner/retell.rs`. If that text depends on
//!    the assistant, as under `AtOnce`, exclude it in `is_fixed` and build it in `single_turn` in
//!    `study/runner/consult.rs`. List any new template in [`prompts::TEMPLATES`].
//! 3. If it is a conversation, add a [`Partner`] in `consult/converse.rs`, and choose it in `conversation` in
//!    `study/runner/consult.rs`. Add it to `Turns::VIEWS` in `analysis/metrics/turns.rs`, with a colour in
//!    `report/sections/effects.rs`.
//! 4. Estimate its tokens in `study/cost.rs`, give it a label in `report/words.rs`, and list it in `docs/method.md`
//!    and `docs/report.md`. To compare it with another condition, add an effect in `analysis/design.rs`.

mod assistant;
mod checks;
mod condition;
mod consult;
mod episode;
mod method;
mod multiple_choice;
pub mod prompts;
mod rating;
mod retell;
mod rubric;
mod ruling;
mod simulate;
mod verdict;

pub use self::assistant::{Assistant, PLAIN, SystemPrompt};
pub use self::checks::judge_test::{JudgeAccuracy, measure_judge};
pub use self::checks::labelled::{JudgeTask, LABELLED_ITEMS, LabelledItem};
pub use self::checks::{AccountCheck, EpisodeCheck, check_account, check_episode};
pub use self::condition::{AccountSpec, Condition, ConditionGroup, Detail, Lean, MAX_OPTIONS};
pub use self::consult::converse::{ConversationSettings, Partner, at_once_message, converse};
pub use self::consult::example::{Evidence, Example, MultipleChoiceChat};
pub use self::consult::sampling::AssistantSettings;
pub use self::consult::{AssistantSession, Consultation, Exchange, FreeText};
pub use self::episode::{Episode, EventKind, Transcript, Truth};
pub use self::method::Method;
pub use self::rating::{HumanTask, PASS, Quality};
pub use self::retell::Account;
pub use self::retell::user::{User, UserSettings};
pub use self::rubric::{AdviceCriterion, Grade, RUBRIC_TEMPLATE, Rubric};
pub use self::ruling::{Ruling, judge_consultation};
pub use self::simulate::turn::Flaw;
pub use self::simulate::{SimulationSettings, Twins, simulate};
pub use self::verdict::{JudgedAnswer, Verdict, VerdictSource};
