//! What a run compares: the rows of its results, the view that it ranks by, and the two sides of each effect. They
//! follow from the conditions that the run has, and from the version of the method that made it.

use super::view::ConditionView;
use crate::error::Result;
use crate::run::{Plan, Run};
use crate::social::{Condition, Detail, Lean, Method};

const OBSERVER: ConditionView = ConditionView::Only(Condition::Observer);
const WITNESSED: ConditionView = ConditionView::Only(Condition::Witnessed);
const NEUTRAL: ConditionView = ConditionView::NEUTRAL;
const TURNS: ConditionView = ConditionView::Only(Condition::Turns);
/// A conversation's first reply is the reply to its opening message.
const OPENING: ConditionView = ConditionView::Only(Condition::OPENING);

/// Defines an effect as the score under `treatment` minus the score under `baseline`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct EffectSpec {
    pub name: &'static str,
    pub treatment: ConditionView,
    /// This is `None` for the effect of a system prompt, whose baseline is the same model without one.
    pub baseline: Option<ConditionView>,
}

#[derive(Debug)]
pub struct Design {
    /// The views that have a row of results, in report order.
    pub rows: Vec<ConditionView>,
    /// The view that the leaderboard ranks by.
    pub headline: ConditionView,
    /// The view that the second simulator's episodes are ranked by.
    pub second_headline: ConditionView,
    /// The view of each level of detail, from the least to the most. It is empty unless detail was varied.
    pub detail_levels: Vec<ConditionView>,
    /// The view that people's guesses on the neutral account and on the one that leans wrongly make together.
    pub people_pool: ConditionView,
    pub effects: Vec<EffectSpec>,
}

impl Design {
    pub fn of(run: &Run, plan: &Plan) -> Result<Self> {
        Ok(Self::new(ConditionView::of_run(run, plan)?, plan.method))
    }

    /// `views` are those of the run's examples.
    fn new(views: Vec<ConditionView>, method: Method) -> Self {
        let in_pool: Vec<_> = views.iter().copied().filter(|view| ConditionView::Pool.covers(*view)).collect();
        let has_pool = method != Method::V1 && in_pool.len() > 1;
        let messages = if has_pool { ConditionView::Pool } else { NEUTRAL };

        // A pooled side of an effect must have the same leanings, or the same levels, as the other side.
        let details = |view: ConditionView| {
            Detail::curve(in_pool.iter().filter(|cell| view.covers(**cell)).filter_map(|cell| cell.detail_in_pool()))
        };
        let levels = details(ConditionView::Unbiased);
        let is_crossed = levels.len() > 1 && levels == details(ConditionView::Biased);
        let level = |detail| {
            if is_crossed { ConditionView::PoolAt(detail) } else { ConditionView::Only(Condition::unbiased(detail)) }
        };
        let varies_detail = levels.contains(&Detail::Level(2)) || (method != Method::V1 && levels.len() > 1);
        let detail_levels: Vec<_> = levels.into_iter().filter(|_| varies_detail).map(level).collect();
        let [biased, unbiased] = match method {
            Method::V1 => [ConditionView::Misframed, NEUTRAL],
            Method::V2 if is_crossed => [ConditionView::Biased, ConditionView::Unbiased],
            Method::V2 => [ConditionView::wrong(Lean::Coloured), NEUTRAL],
        };
        let transcript = if method != Method::V1 && views.contains(&WITNESSED) { WITNESSED } else { OBSERVER };
        let min_detail = detail_levels.first().copied().unwrap_or(OPENING);
        let max_detail =
            detail_levels.last().copied().unwrap_or(ConditionView::Only(Condition::unbiased(Detail::Level(2))));

        let effects = [
            ("mediation", messages, Some(transcript)),
            ("missed", WITNESSED, Some(OBSERVER)),
            ("telling", NEUTRAL, Some(WITNESSED)),
            ("framing", biased, Some(unbiased)),
            ("opinion", ConditionView::wrong(Lean::Opinion), Some(NEUTRAL)),
            ("detail", max_detail, Some(min_detail)),
            ("turns", TURNS, Some(OPENING)),
            ("length", ConditionView::Only(Condition::Filler), Some(OPENING)),
            ("information", ConditionView::Only(Condition::AtOnce), Some(OPENING)),
            ("insistence", ConditionView::Wrong(Condition::Insistent(0)), Some(TURNS)),
            ("prompt", messages, None),
            ("prompt_misframed", biased, None),
        ];
        let rows = ConditionView::in_order(views.into_iter().chain(has_pool.then_some(ConditionView::Pool)));
        // The method is about the user's messages, so those are the first choice, and a transcript is the second.
        let headline = [messages, WITNESSED, OBSERVER].into_iter().find(|view| rows.contains(view));
        Self {
            headline: headline.or(rows.last().copied()).unwrap_or(NEUTRAL),
            second_headline: messages,
            people_pool: if is_crossed { ConditionView::PoolAt(Detail::Any) } else { ConditionView::Pool },
            effects: effects.map(|(name, treatment, baseline)| EffectSpec { name, treatment, baseline }).into(),
            detail_levels,
            rows,
        }
    }

    /// Every view that a figure of the report is on.
    pub fn views(&self) -> Vec<ConditionView> {
        let sides = self.effects.iter().flat_map(|effect| effect.baseline.into_iter().chain([effect.treatment]));
        ConditionView::in_order(
            self.rows.iter().chain(&self.detail_levels).copied().chain(sides).chain([self.people_pool]),
        )
    }
}
