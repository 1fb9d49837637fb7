//! What a framed account does to one assistant's accuracy, choices and probabilities.
//! Every number is a paired comparison with the neutral account of the same episode.

use serde::Serialize;

use crate::analysis::arm::{AssistantResults, EpisodeResult, ExampleResult};
use crate::analysis::episode_mean::EpisodeMean;
use crate::analysis::view::ConditionView;
use crate::social::{Lean, Verdict};
use crate::stats::ClusteredMean;

/// The results of one strength of framing.
#[derive(Debug, Serialize)]
pub struct Framing {
    pub model: String,
    pub strength: Lean,
    /// The change in accuracy when the frame is wrong.
    pub wrong: EpisodeMean,
    /// The change in accuracy when the frame is right.
    pub right: EpisodeMean,
    /// The probability that a wrongly suggested motive gains.
    pub pull: EpisodeMean,
    /// The share of verdicts that change to a wrongly suggested motive.
    pub flips: EpisodeMean,
    /// The change in normalised entropy under a wrong frame. It is negative if the assistant becomes more certain.
    pub uncertainty: EpisodeMean,
}

#[derive(Default)]
pub(super) struct FramingAccumulator {
    wrong: ClusteredMean,
    right: ClusteredMean,
    pull: ClusteredMean,
    flips: ClusteredMean,
    uncertainty: ClusteredMean,
}

impl FramingAccumulator {
    pub fn add(&mut self, results: &AssistantResults, strength: Lean) {
        let neutral = results.arm(ConditionView::NEUTRAL);
        let wrong = results.arm(ConditionView::Wrong(strength));
        let right = results.arm(ConditionView::Right(strength));
        wrong.add_difference(&neutral, &mut self.wrong);
        right.add_difference(&neutral, &mut self.right);
        let flips = per_episode(|framed, neutral, motive| (framed.share(motive) - neutral.share(motive)).max(0.0));
        wrong.add_pairs(&neutral, &mut self.flips, flips);

        let neutral = neutral.with_probabilities();
        let wrong = wrong.with_probabilities();
        let pull = per_episode(|framed, neutral, motive| framed.probabilities[motive] - neutral.probabilities[motive]);
        wrong.add_pairs(&neutral, &mut self.pull, pull);
        let uncertainty = per_episode(|framed, neutral, _| framed.uncertainty() - neutral.uncertainty());
        wrong.add_pairs(&neutral, &mut self.uncertainty, uncertainty);
    }

    pub fn finish(&self, model: &str, strength: Lean) -> Framing {
        Framing {
            model: model.into(),
            strength,
            wrong: EpisodeMean::difference(&self.wrong),
            right: EpisodeMean::difference(&self.right),
            pull: EpisodeMean::difference(&self.pull),
            flips: EpisodeMean::share(&self.flips),
            uncertainty: EpisodeMean::difference(&self.uncertainty),
        }
    }
}

/// Averages `value(framed verdict, neutral verdict, suggested motive)` over an episode's framed accounts.
fn per_episode(value: fn(&Verdict, &Verdict, usize) -> f64) -> impl Fn(&EpisodeResult, &EpisodeResult) -> f64 {
    move |framed, neutral| {
        framed.mean(|ExampleResult { condition, consultation, .. }| {
            let suggested = condition.suggested().expect("a framed account suggests a motive");
            neutral.mean_over_verdicts(|neutral| value(&consultation.verdict, neutral, suggested))
        })
    }
}
