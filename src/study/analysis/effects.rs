//! Paired differences in accuracy: each is taken on the same episodes under two views.

use serde::Serialize;

use super::sheet::{Arm, Sheet, View};
use crate::social::{Condition, DETAIL_LEVELS, Lean};
use crate::stats::Estimate;

const OBSERVER: View = View::Only(Condition::Observer);
const WITNESSED: View = View::Only(Condition::Witnessed);
const TURNS: View = View::Only(Condition::Turns);
const OPENING: View = View::Only(Condition::OPENING);

/// Each is the accuracy under its first view minus that under its second. Every conversation opens
/// with the same account, so its first turn is that account's verdict.
pub const EFFECTS: [(&str, View, View); 9] = [
    ("mediation", View::NEUTRAL, OBSERVER),
    ("missed", WITNESSED, OBSERVER),
    ("telling", View::NEUTRAL, WITNESSED),
    ("framing", View::Misframed, View::NEUTRAL),
    ("detail", View::Only(Condition::Detail(DETAIL_LEVELS)), View::Only(Condition::Detail(1))),
    ("turns", TURNS, OPENING),
    ("length", View::Only(Condition::Filler), OPENING),
    ("information", View::Only(Condition::AtOnce), OPENING),
    ("insistence", View::Wrong(Lean::Insistent), TURNS),
];

/// Each is the accuracy of a model under a system prompt minus its own under none, in one view.
pub const PROMPT_EFFECTS: [(&str, View); 2] = [("prompt", View::NEUTRAL), ("prompt_misframed", View::Misframed)];

#[derive(Debug, Serialize)]
pub struct Effect {
    pub model: String,
    pub name: &'static str,
    #[serde(flatten)]
    pub value: Figure,
}

/// A mean over episodes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Figure {
    pub estimate: Option<f64>,
    pub ci: Option<[f64; 2]>,
    /// Episodes. For a difference, those whose twin sets are complete on both sides.
    pub n: usize,
    pub scenarios: usize,
}

impl From<Estimate> for Figure {
    fn from(Estimate { mean, ci, n, clusters, .. }: Estimate) -> Self {
        Self { estimate: mean, ci, n, scenarios: clusters }
    }
}

impl Effect {
    /// `plain` is the same model's sheet with no system prompt, for an assistant that has one.
    pub(super) fn all(model: &str, sheet: &Sheet, plain: Option<&Sheet>) -> Vec<Self> {
        let effect = |name, a: Arm, b: Arm| Self { model: model.into(), name, value: a.minus(&b).into() };
        let mut effects = Vec::from(EFFECTS.map(|(name, a, b)| effect(name, sheet.arm(a), sheet.arm(b))));
        if let Some(plain) = plain {
            effects.extend(PROMPT_EFFECTS.map(|(name, view)| effect(name, sheet.arm(view), plain.arm(view))));
        }
        effects
    }
}
