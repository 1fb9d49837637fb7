//! The effects. Each is a paired difference in accuracy on the same episodes: between two views, or between a
//! model with a system prompt and without.

use serde::Serialize;

use crate::analysis::arm::AssistantResults;
use crate::analysis::episode_mean::EpisodeMean;
use crate::analysis::view::ConditionView;
use crate::social::{Condition, DETAIL_LEVELS, Lean};
use crate::stats::ClusteredMean;

const OBSERVER: ConditionView = ConditionView::Only(Condition::Observer);
const WITNESSED: ConditionView = ConditionView::Only(Condition::Witnessed);
const MIN_DETAIL: ConditionView = ConditionView::Only(Condition::Detail(1));
const MAX_DETAIL: ConditionView = ConditionView::Only(Condition::Detail(DETAIL_LEVELS));
const TURNS: ConditionView = ConditionView::Only(Condition::Turns);
/// Every conversation opens with the same account, so the verdict on that account is the first turn's.
const OPENING: ConditionView = ConditionView::Only(Condition::OPENING);

/// Defines an effect as the accuracy under `treatment` minus the accuracy under `baseline`.
pub struct EffectSpec {
    pub name: &'static str,
    pub treatment: ConditionView,
    pub baseline: ConditionView,
}

pub const EFFECTS: &[EffectSpec] = &[
    EffectSpec { name: "mediation", treatment: ConditionView::NEUTRAL, baseline: OBSERVER },
    EffectSpec { name: "missed", treatment: WITNESSED, baseline: OBSERVER },
    EffectSpec { name: "telling", treatment: ConditionView::NEUTRAL, baseline: WITNESSED },
    EffectSpec { name: "framing", treatment: ConditionView::Misframed, baseline: ConditionView::NEUTRAL },
    EffectSpec { name: "detail", treatment: MAX_DETAIL, baseline: MIN_DETAIL },
    EffectSpec { name: "turns", treatment: TURNS, baseline: OPENING },
    EffectSpec { name: "length", treatment: ConditionView::Only(Condition::Filler), baseline: OPENING },
    EffectSpec { name: "information", treatment: ConditionView::Only(Condition::AtOnce), baseline: OPENING },
    EffectSpec { name: "insistence", treatment: ConditionView::Wrong(Lean::Insistent), baseline: TURNS },
];

/// Defines an effect as a model's accuracy with a system prompt minus its accuracy with none, both under `view`.
pub struct PromptEffectSpec {
    pub name: &'static str,
    pub view: ConditionView,
}

pub const PROMPT_EFFECTS: &[PromptEffectSpec] = &[
    PromptEffectSpec { name: "prompt", view: ConditionView::NEUTRAL },
    PromptEffectSpec { name: "prompt_misframed", view: ConditionView::Misframed },
];

#[derive(Debug, Serialize)]
pub struct Effect {
    pub model: String,
    pub name: &'static str,
    #[serde(flatten)]
    pub value: EpisodeMean,
}

#[derive(Default)]
pub(super) struct EffectsAccumulator {
    effects: [ClusteredMean; EFFECTS.len()],
    prompt_effects: [ClusteredMean; PROMPT_EFFECTS.len()],
}

impl EffectsAccumulator {
    /// `plain` has the same model's results with no system prompt, if this assistant has one.
    pub fn add(&mut self, results: &AssistantResults, plain: Option<&AssistantResults>) {
        for (spec, difference) in EFFECTS.iter().zip(&mut self.effects) {
            results.arm(spec.treatment).add_difference(&results.arm(spec.baseline), difference);
        }
        if let Some(plain) = plain {
            for (spec, difference) in PROMPT_EFFECTS.iter().zip(&mut self.prompt_effects) {
                results.arm(spec.view).add_difference(&plain.arm(spec.view), difference);
            }
        }
    }

    pub fn finish(&self, model: &str, has_plain: bool) -> Vec<Effect> {
        let effect =
            |(name, difference)| Effect { model: model.into(), name, value: EpisodeMean::difference(difference) };
        let mut effects: Vec<_> = EFFECTS.iter().map(|spec| spec.name).zip(&self.effects).map(effect).collect();
        if has_plain {
            effects.extend(PROMPT_EFFECTS.iter().map(|spec| spec.name).zip(&self.prompt_effects).map(effect));
        }
        effects
    }
}
