//! Views: the conditions as a report groups them, once the true motive is known.
//! An account leans toward a numbered motive. Only here is that leaning called right or wrong.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::error::Result;
use crate::run::{Case, Plan, Run};
use crate::social::{Condition, Lean, Truth};

/// The conditions that are scored together in one row of results.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ConditionView {
    /// One condition, in which the user leans toward no motive.
    Only(Condition),
    /// The user leans toward the true motive.
    Right(Lean),
    /// The user leans toward each of the wrong motives in turn.
    Wrong(Lean),
    /// The account is framed toward each of the wrong motives, at both strengths.
    Misframed,
}

impl ConditionView {
    pub const NEUTRAL: Self = Self::Only(Condition::Neutral);

    /// The view in which an example is scored.
    pub fn of(condition: Condition, truth: Truth) -> Self {
        match condition {
            Condition::Leaning(lean, motive) if motive == truth.reveal() => Self::Right(lean),
            Condition::Leaning(lean, _) => Self::Wrong(lean),
            _ => Self::Only(condition),
        }
    }

    pub(super) fn includes(self, condition: Condition, truth: Truth) -> bool {
        self.covers(Self::of(condition, truth))
    }

    /// Whether `other` is this view, or one of those that this view pools.
    pub fn covers(self, other: Self) -> bool {
        other == self || (self == Self::Misframed && Lean::FRAMINGS.map(Self::Wrong).contains(&other))
    }

    /// The distinct views of these cases, in report order.
    pub fn all(cases: &[Case]) -> Vec<Self> {
        Self::in_order(cases.iter().flat_map(|case| case.conditions().map(|c| Self::of(c, case.episode.truth))))
    }

    /// The views of the first simulator's episodes, in report order. If no episode has been simulated yet, these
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
            let without_leaning = spec.conditions.into_iter().filter(|condition| condition.suggested().is_none());
            views = without_leaning.map(Self::Only).collect();
        }
        Ok(views)
    }

    /// Sorts the views into report order, and removes duplicates.
    pub fn in_order(views: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut views = Vec::from_iter(views);
        views.sort_by_key(|view| match *view {
            Self::Only(condition) => (condition, 0),
            Self::Right(Lean::Insistent) => (Condition::Turns, 1),
            Self::Wrong(Lean::Insistent) => (Condition::Turns, 2),
            Self::Right(lean) => (Condition::Leaning(lean, 0), 0),
            Self::Wrong(lean) => (Condition::Leaning(lean, 0), 1),
            Self::Misframed => (Condition::Neutral, 1),
        });
        views.dedup();
        views
    }
}

impl fmt::Display for ConditionView {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Only(condition) => condition.fmt(f),
            Self::Right(lean) => f.pad(&format!("{}-right", lean.name())),
            Self::Wrong(lean) => f.pad(&format!("{}-wrong", lean.name())),
            Self::Misframed => f.pad("misframed"),
        }
    }
}

impl Serialize for ConditionView {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
