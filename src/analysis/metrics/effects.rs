//! The effects. Each is a paired difference in the score on the same episodes: between two views, or between a
//! model with a system prompt and without. `design` says which.

use serde::Serialize;

use crate::analysis::arm::AssistantResults;
use crate::analysis::design::EffectSpec;
use crate::analysis::episode_mean::EpisodeMean;
use crate::analysis::score::ScoreMean;
use crate::analysis::view::ConditionView;

#[derive(Debug, Serialize)]
pub struct Effect {
    pub model: String,
    pub name: &'static str,
    pub treatment: ConditionView,
    /// This is `None` for the effect of a system prompt.
    pub baseline: Option<ConditionView>,
    /// For the effect of a system prompt, this is the same model without one.
    #[serde(skip)]
    pub against: Option<String>,
    #[serde(flatten)]
    pub value: EpisodeMean,
}

pub(super) struct EffectsAccumulator(Vec<(EffectSpec, ScoreMean)>);

impl EffectsAccumulator {
    pub fn new(effects: &[EffectSpec]) -> Self {
        Self(effects.iter().map(|spec| (*spec, ScoreMean::default())).collect())
    }

    /// `plain` has the same model's results with no system prompt, if this assistant has one.
    pub fn add(&mut self, results: &AssistantResults, plain: Option<&AssistantResults>) {
        for (EffectSpec { treatment, baseline, .. }, difference) in &mut self.0 {
            let baseline =
                baseline.map(|view| results.baseline(view, *treatment)).or_else(|| Some(plain?.arm(*treatment)));
            if let Some(baseline) = baseline {
                results.arm(*treatment).add_difference(&baseline, difference);
            }
        }
    }

    pub fn finish(&self, model: &str, plain: Option<&str>) -> impl Iterator<Item = Effect> {
        let applicable = self.0.iter().filter(move |(spec, _)| plain.is_some() || spec.baseline.is_some());
        applicable.map(move |&(EffectSpec { name, treatment, baseline }, ref difference)| Effect {
            model: model.into(),
            name,
            treatment,
            baseline,
            against: plain.filter(|_| baseline.is_none()).map(String::from),
            value: difference.difference(),
        })
    }
}
