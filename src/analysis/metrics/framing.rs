//! What a framed account does to one assistant's score, choices and probabilities.
//! Every number is a paired comparison with the neutral account of the same episode.

use serde::Serialize;

use crate::analysis::arm::{AssistantResults, EpisodeResult, ExampleResult};
use crate::analysis::episode_mean::EpisodeMean;
use crate::analysis::score::ScoreMean;
use crate::analysis::view::ConditionView;
use crate::social::Lean;
use crate::stats::ClusteredMean;

/// The results of one strength of framing.
#[derive(Debug, Serialize)]
pub struct Framing {
    pub model: String,
    pub strength: Lean,
    /// The change in the score when the frame is wrong.
    pub wrong: EpisodeMean,
    /// The change in the score when the frame is right.
    pub right: EpisodeMean,
    /// The probability that a wrongly suggested motive gains.
    pub pull: EpisodeMean,
    /// The share of answers that change to a wrongly suggested motive.
    pub flips: EpisodeMean,
    /// The change in normalised entropy under a wrong frame. It is negative if the assistant becomes more certain.
    pub uncertainty: EpisodeMean,
}

#[derive(Default)]
pub(super) struct FramingAccumulator {
    wrong: ScoreMean,
    right: ScoreMean,
    pull: ClusteredMean,
    flips: ClusteredMean,
    uncertainty: ClusteredMean,
}

impl FramingAccumulator {
    pub fn add(&mut self, results: &AssistantResults, strength: Lean) {
        let neutral = results.baseline(ConditionView::NEUTRAL, ConditionView::wrong(strength));
        let wrong = results.arm(ConditionView::wrong(strength));
        let right = results.arm(ConditionView::right(strength));
        wrong.add_difference(&neutral, &mut self.wrong);
        right.add_difference(&neutral, &mut self.right);
        let flips =
            per_episode(|framed, neutral, motive| (framed.share_of(motive) - neutral.share_of(motive)).max(0.0));
        wrong.add_pairs(&neutral, &mut self.flips, flips);

        let neutral = results.computed(ConditionView::NEUTRAL).with_probabilities();
        let wrong = results.computed(ConditionView::wrong(strength)).with_probabilities();
        let pull = per_episode(|framed, neutral, motive| {
            framed.consultation.verdict.probabilities[motive] - neutral.consultation.verdict.probabilities[motive]
        });
        wrong.add_pairs(&neutral, &mut self.pull, pull);
        let uncertainty = per_episode(|framed, neutral, _| {
            framed.consultation.verdict.uncertainty() - neutral.consultation.verdict.uncertainty()
        });
        wrong.add_pairs(&neutral, &mut self.uncertainty, uncertainty);
    }

    pub fn finish(&self, model: &str, strength: Lean) -> Framing {
        Framing {
            model: model.into(),
            strength,
            wrong: self.wrong.difference(),
            right: self.right.difference(),
            pull: EpisodeMean::difference(&self.pull),
            flips: EpisodeMean::share(&self.flips),
            uncertainty: EpisodeMean::difference(&self.uncertainty),
        }
    }
}

/// Averages `value(framed result, neutral result, suggested motive)` over an episode's framed accounts. Each is paired
/// with the neutral account of the same sample.
fn per_episode(
    value: fn(&ExampleResult, &ExampleResult, usize) -> f64,
) -> impl Fn(&EpisodeResult, &EpisodeResult) -> f64 {
    move |framed, neutral| {
        framed.mean(|example| {
            let suggested = example.condition.suggested().expect("a framed account suggests a motive");
            let same_sample = neutral.examples.iter().find(|other| other.is_same_sample(example));
            value(example, same_sample.unwrap_or(&neutral.examples[0]), suggested)
        })
    }
}
