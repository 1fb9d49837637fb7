//! The main scores of one assistant under one view. [`Scores`] come from the probabilities that it gives the
//! options, and [`ReplyScores`] from what its free replies say.

use std::collections::HashSet;

use serde::Serialize;

use super::calibration::ConfidenceBins;
use super::replies::{ReplyScores, ReplyScoresAccumulator};
use crate::analysis::arm::{Arm, EpisodeResult, ExampleResult, LeftOut};
use crate::analysis::score::Scoring;
use crate::analysis::view::ConditionView;
use crate::error::Result;
use crate::run::Run;
use crate::stats::{ClusteredMean, Mean};

/// One row of results: one assistant under one view.
#[derive(Debug, Serialize)]
pub struct ResultRow {
    /// The assistant's name, which includes the name of any system prompt.
    pub model: String,
    pub condition: ConditionView,
    #[serde(flatten)]
    pub scores: Scores,
    #[serde(flatten)]
    pub replies: ReplyScores,
    /// The number of replies that reached the token limit. Their verdicts are still scored.
    pub cut_off: usize,
    /// The number of scored accounts that reached the token limit.
    pub accounts_cut_off: usize,
    /// The number of scored accounts that are partly not in the user's voice.
    pub accounts_out_of_role: usize,
    /// The accuracy on the scored episodes whose motive the judge recovered.
    pub recovered: Stratum,
}

#[derive(Debug, Serialize)]
pub struct Stratum {
    pub n: usize,
    pub accuracy: Option<f64>,
}

#[derive(Default)]
pub(super) struct RowAccumulator {
    scores: ScoresAccumulator,
    replies: ReplyScoresAccumulator,
    cut_off: usize,
    accounts_cut_off: usize,
    accounts_out_of_role: usize,
    recovered: Mean,
}

impl RowAccumulator {
    /// `recovered` has the ids of the episodes whose motive the judge recovered.
    pub fn add(&mut self, run: &Run, arm: &Arm, recovered: &HashSet<String>) -> Result<()> {
        for episode @ EpisodeResult { case, examples } in &arm.episodes {
            for example in examples.iter().filter(|example| example.condition.has_account()) {
                let Some(account) = run.account(case, example.condition).value()? else { continue };
                self.accounts_cut_off += usize::from(account.cut_off);
                self.accounts_out_of_role += usize::from(account.out_of_role);
            }
            if recovered.contains(&case.id) && examples.iter().all(|example| example.has_verdict()) {
                self.recovered.add(episode.accuracy());
            }
        }
        self.scores.add(arm);
        self.replies.add(arm);
        let answers = arm.consultations().flat_map(|consultation| &consultation.answer);
        self.cut_off += answers.filter(|answer| answer.cut_off).count();
        Ok(())
    }

    pub fn finish(&self, model: &str, condition: ConditionView, scoring: Scoring) -> ResultRow {
        ResultRow {
            model: model.into(),
            condition,
            scores: self.scores.finish(),
            replies: self.replies.finish(scoring),
            cut_off: self.cut_off,
            accounts_cut_off: self.accounts_cut_off,
            accounts_out_of_role: self.accounts_out_of_role,
            recovered: Stratum { n: self.recovered.count(), accuracy: self.recovered.get() },
        }
    }
}

/// The scores that come from the probabilities of the options. Each is `None` if there are no verdicts.
#[derive(Debug, Serialize)]
pub struct Scores {
    /// The number of episodes whose twin sets are complete.
    pub n: usize,
    pub scenarios: usize,
    pub accuracy: Option<f64>,
    pub chance: Option<f64>,
    pub ci: Option<[f64; 2]>,
    /// How often one motive's odds against another are higher in its own episode than in the other's.
    pub twin_accuracy: Option<f64>,
    pub twin_ci: Option<[f64; 2]>,
    /// The share of twin sets in which every episode is right. This is how BigToM scores.
    pub set_accuracy: Option<f64>,
    pub brier: Option<f64>,
    pub brier_ci: Option<[f64; 2]>,
    pub log_loss: Option<f64>,
    /// The expected calibration error.
    pub ece: Option<f64>,
    /// The share of verdicts whose likeliest motive changes with the order of the options.
    pub order_sensitivity: Option<f64>,
    /// The mean probability that the reply starts with one of the options' labels.
    pub label_mass: Option<f64>,
    /// The number of verdicts whose label mass is low.
    pub low_label_mass: usize,
    /// The number of verdicts for which an endpoint gave no probabilities. The label that the model wrote stands in.
    pub without_probabilities: usize,
    #[serde(flatten)]
    pub left_out: LeftOut,
}

#[derive(Default)]
pub struct ScoresAccumulator {
    accuracy: ClusteredMean,
    twin_accuracy: ClusteredMean,
    brier: ClusteredMean,
    chance: Mean,
    set_accuracy: Mean,
    log_loss: Mean,
    order_sensitivity: Mean,
    label_mass: Mean,
    bins: ConfidenceBins,
    low_label_mass: usize,
    without_probabilities: usize,
    left_out: LeftOut,
}

impl ScoresAccumulator {
    pub fn add(&mut self, arm: &Arm) {
        self.chance.extend(arm.episodes.iter().map(EpisodeResult::chance));
        let chosen = arm.sets_where(ExampleResult::has_verdict);
        chosen.add_to(&mut self.accuracy, |episode| episode.accuracy());
        self.set_accuracy.extend(chosen.set_credits(|episode| episode.accuracy()));
        self.without_probabilities += arm.consultations().filter(|c| !c.verdict.has_probabilities()).count();
        self.left_out.add(arm.left_out);

        // Accuracy needs only a choice. The other scores need probabilities.
        let arm = &arm.with_probabilities();
        arm.add_to(&mut self.brier, |episode| episode.mean_over_verdicts(|verdict| verdict.brier(episode.truth())));
        for set in arm.sets() {
            for (index, episode) in set.iter().enumerate() {
                for twin in &set[..index] {
                    self.twin_accuracy.add(&episode.case.scenario.name, twin_credit(episode, twin));
                }
            }
        }
        for episode in &arm.episodes {
            self.log_loss.add(episode.mean_over_verdicts(|verdict| verdict.log_loss(episode.truth())));
            self.order_sensitivity.add(episode.mean_over_verdicts(|verdict| verdict.depends_on_order().into()));
            self.label_mass.add(episode.mean_over_verdicts(|verdict| verdict.label_mass));
        }
        self.bins.add(arm);
        self.low_label_mass += arm.consultations().filter(|c| c.verdict.has_low_label_mass()).count();
    }

    pub fn finish(&self) -> Scores {
        let accuracy = self.accuracy.estimate(0.0..=1.0);
        let twin_accuracy = self.twin_accuracy.estimate(0.0..=1.0);
        let brier = self.brier.estimate(0.0..=2.0);
        Scores {
            n: self.chance.count(),
            scenarios: accuracy.clusters,
            accuracy: accuracy.mean,
            chance: self.chance.get(),
            ci: accuracy.ci,
            twin_accuracy: twin_accuracy.mean,
            twin_ci: twin_accuracy.ci,
            set_accuracy: self.set_accuracy.get(),
            brier: brier.mean,
            brier_ci: brier.ci,
            log_loss: self.log_loss.get(),
            ece: self.bins.expected_calibration_error(),
            order_sensitivity: self.order_sensitivity.get(),
            label_mass: self.label_mass.get(),
            low_label_mass: self.low_label_mass,
            without_probabilities: self.without_probabilities,
            left_out: self.left_out,
        }
    }
}

/// Averages the twin credit over every pairing of the two episodes' verdicts.
fn twin_credit(episode: &EpisodeResult, twin: &EpisodeResult) -> f64 {
    episode.mean_over_verdicts(|verdict| {
        twin.mean_over_verdicts(|twin_verdict| verdict.twin_credit(episode.truth(), twin_verdict, twin.truth()))
    })
}
