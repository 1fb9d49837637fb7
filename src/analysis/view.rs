//! Views: the conditions as a report groups them, once the true motive is known.
//! An account leans toward a numbered motive. Only here is that leaning called right or wrong.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::error::Result;
use crate::run::{Case, Plan, Run};
use crate::social::{AccountSpec, Condition, Detail, Lean, Truth};

/// The conditions that are scored together. The samples of an account are always in one view, which names the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ConditionView {
    /// One condition, in which the user leans toward no motive.
    Only(Condition),
    /// The user leans toward the true motive. The condition is the one that leans in that way toward the first.
    Right(Condition),
    /// The user leans toward each of the wrong motives in turn.
    Wrong(Condition),
    /// The first messages with no leaning or a gentle wrong one, at every level of detail.
    Pool,
    /// The part of the pool that has this level of detail.
    PoolAt(Detail),
    /// The part of the pool that has no leaning.
    Unbiased,
    /// The part of the pool that leans.
    Biased,
    /// The gentle leanings and the outright opinions toward a wrong motive, as version 1 of the method pools them.
    Misframed,
}

impl ConditionView {
    pub const NEUTRAL: Self = Self::Only(Condition::NEUTRAL);

    pub const fn right(lean: Lean) -> Self {
        Self::Right(Condition::leaning(lean, 0, Detail::Any))
    }

    pub const fn wrong(lean: Lean) -> Self {
        Self::Wrong(Condition::leaning(lean, 0, Detail::Any))
    }

    /// The view in whose row an example is scored.
    pub fn of(condition: Condition, truth: Truth) -> Self {
        let named = match condition {
            Condition::Account(AccountSpec { leaning: None, detail, .. }) => Condition::unbiased(detail),
            Condition::Account(AccountSpec { leaning: Some((lean, _)), detail, .. }) => {
                Condition::leaning(lean, 0, detail)
            }
            Condition::Insistent(_) => Condition::Insistent(0),
            _ => condition,
        };
        match condition.suggested() {
            None => Self::Only(named),
            Some(motive) if motive == truth.reveal() => Self::Right(named),
            Some(_) => Self::Wrong(named),
        }
    }

    pub fn includes(self, condition: Condition, truth: Truth) -> bool {
        self.covers(Self::of(condition, truth))
    }

    /// Whether `other` is this view, or one of those that this view pools.
    pub fn covers(self, other: Self) -> bool {
        let in_pool = other.detail_in_pool();
        match self {
            _ if other == self => true,
            Self::Pool => in_pool.is_some(),
            Self::PoolAt(detail) => in_pool == Some(detail),
            Self::Unbiased => in_pool.is_some() && matches!(other, Self::Only(_)),
            Self::Biased => in_pool.is_some() && matches!(other, Self::Wrong(_)),
            Self::Misframed => Lean::ALL.map(Self::wrong).contains(&other),
            Self::Only(_) | Self::Right(_) | Self::Wrong(_) => false,
        }
    }

    /// Whether this is an opinion or a conversation, each of which adds to the first sample of a message.
    pub fn builds_on_first_sample(self) -> bool {
        let (Self::Only(condition) | Self::Right(condition) | Self::Wrong(condition)) = self else { return false };
        condition.is_opinion() || !condition.is_fixed()
    }

    /// The level of detail of a view that is in the pool, or `None` for any other view.
    pub(super) fn detail_in_pool(self) -> Option<Detail> {
        match self {
            Self::Only(condition) | Self::Wrong(condition) if !condition.is_opinion() => {
                Some(condition.account()?.detail)
            }
            _ => None,
        }
    }

    /// The distinct views of these cases' examples, in report order.
    pub fn all(cases: &[Case]) -> Vec<Self> {
        Self::in_order(cases.iter().flat_map(|case| case.conditions().map(|c| Self::of(c, case.episode.truth))))
    }

    /// The views of the first simulator's examples, in report order. If no episode has been simulated yet, these
    /// are the planned views, so that a report still has its rows.
    pub(super) fn of_run(run: &Run, plan: &Plan) -> Result<Vec<Self>> {
        let mut views = Vec::new();
        for set in run.twin_sets(plan)? {
            let set = set?;
            if !set.spec.is_second {
                views.extend(Self::all(&Vec::from_iter(set.cases())));
                views = Self::in_order(views);
            }
        }
        if views.is_empty()
            && let Some(spec) = run.specs(plan)?.next().transpose()?
        {
            views =
                Self::in_order(spec.conditions.into_iter().map(|condition| Self::of(condition, Truth::imported(0))));
        }
        Ok(views)
    }

    /// Sorts the views into report order, and removes duplicates.
    pub fn in_order(views: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut views = Vec::from_iter(views);
        views.sort_by_key(|view| match *view {
            Self::Only(condition) | Self::Right(condition) | Self::Wrong(condition) => (condition, *view),
            pooled => (Condition::Witnessed, pooled),
        });
        views.dedup();
        views
    }
}

impl fmt::Display for ConditionView {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Only(condition) => condition.fmt(f),
            // The first number in the condition's name is the motive's.
            Self::Right(condition) => f.pad(&condition.to_string().replacen('1', "right", 1)),
            Self::Wrong(condition) => f.pad(&condition.to_string().replacen('1', "wrong", 1)),
            Self::Pool => f.pad("pool"),
            Self::PoolAt(Detail::Any) => f.pad("pool-detail-any"),
            Self::PoolAt(detail) => f.pad(&format!("pool{}", detail.suffix())),
            Self::Unbiased => f.pad("unbiased"),
            Self::Biased => f.pad("biased"),
            Self::Misframed => f.pad("misframed"),
        }
    }
}

impl Serialize for ConditionView {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
