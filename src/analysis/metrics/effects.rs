//! Paired differences in accuracy: each is taken on the same episodes under two views.

use serde::Serialize;

use crate::analysis::sheet::{Sheet, View};
use crate::social::{Condition, DETAIL_LEVELS, Lean};
use crate::stats::{Estimate, Tally};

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

/// Each is the accuracy of a model under a system prompt minus its own under `plain`, in one view.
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

impl Figure {
    /// Of values from 0 to 1.
    pub fn share(tally: &Tally) -> Self {
        tally.estimate(0.0..=1.0).into()
    }

    /// Of values from -1 to 1.
    pub fn difference(tally: &Tally) -> Self {
        tally.estimate(-1.0..=1.0).into()
    }
}

#[derive(Default)]
pub(super) struct EffectSums {
    own: [Tally; EFFECTS.len()],
    of_prompt: [Tally; PROMPT_EFFECTS.len()],
}

impl EffectSums {
    /// `plain` is the same model's sheet under the plain prompt, for an assistant that has one.
    pub fn add(&mut self, sheet: &Sheet, plain: Option<&Sheet>) {
        EFFECTS.iter().zip(&mut self.own).for_each(|((_, a, b), tally)| sheet.arm(*a).add_lead(&sheet.arm(*b), tally));
        for ((_, view), tally) in PROMPT_EFFECTS.iter().zip(&mut self.of_prompt) {
            plain.inspect(|plain| sheet.arm(*view).add_lead(&plain.arm(*view), tally));
        }
    }

    pub fn finish(&self, model: &str, has_plain: bool) -> impl Iterator<Item = Effect> {
        let of_prompt =
            PROMPT_EFFECTS.map(|(name, _)| name).into_iter().zip(&self.of_prompt).filter(move |_| has_plain);
        let all = EFFECTS.map(|(name, ..)| name).into_iter().zip(&self.own).chain(of_prompt);
        all.map(move |(name, tally)| Effect { model: model.into(), name, value: Figure::difference(tally) })
    }
}
