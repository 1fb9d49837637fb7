//! The main scores of one assistant under one view. [`Scores`] come from the probabilities that it gives the
//! options, and [`JudgedScores`] from what the judges make of its free-text answers.

use std::collections::HashSet;

use serde::Serialize;

use super::calibration::ConfidenceBins;
use crate::analysis::arm::{Arm, EpisodeResult, ExampleResult, LeftOut};
use crate::analysis::view::ConditionView;
use crate::error::Result;
use crate::run::Run;
use crate::social::JudgedAnswer;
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
    pub judged: JudgedScores,
    /// The number of free-text answers that reached the token limit. Their verdicts are still scored.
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
    judged: JudgedScoresAccumulator,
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
            if recovered.contains(&case.id) {
                self.recovered.add(episode.credit());
            }
        }
        self.scores.add(arm);
        self.judged.add(arm);
        let answers = arm.consultations().flat_map(|consultation| &consultation.answer);
        self.cut_off += answers.filter(|answer| answer.cut_off).count();
        Ok(())
    }

    pub fn finish(&self, model: &str, condition: ConditionView) -> ResultRow {
        ResultRow {
            model: model.into(),
            condition,
            scores: self.scores.finish(),
            judged: self.judged.finish(),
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
    /// The number of scored episodes.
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
    /// The number of verdicts for which an endpoint gave no probabilities. They are scored by the judged answer, or
    /// else by the label that the model wrote.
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
        arm.add_credit(&mut self.accuracy);
        self.chance.extend(arm.episodes.iter().map(EpisodeResult::chance));
        self.set_accuracy.extend(arm.set_credits());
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
            n: accuracy.n,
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

/// The scores that come from the motive that the judges read in each free-text answer.
#[derive(Debug, Serialize)]
pub struct JudgedScores {
    /// The number of episodes in twin sets whose answers have all been judged, with none cut off.
    pub judged_n: usize,
    pub judged_accuracy: Option<f64>,
    pub judged_ci: Option<[f64; 2]>,
    /// The share of answers that choose no motive.
    pub undecided: Option<f64>,
    /// The share of answers that name a motive which is not among the options.
    pub other: Option<f64>,
    /// Of the answers that name an option, the share that name the one with the highest probability.
    pub agreement: Option<f64>,
}

#[derive(Default)]
struct JudgedScoresAccumulator {
    accuracy: ClusteredMean,
    undecided: Mean,
    other: Mean,
    agreement: Mean,
}

impl JudgedScoresAccumulator {
    fn add(&mut self, arm: &Arm) {
        let named = |example: &ExampleResult| example.ruling.as_ref().map(|ruling| ruling.named);
        // A cut-off answer is a failure. Keeping those that name a motive would favour the assistant.
        let is_complete =
            |example: &ExampleResult| example.consultation.answer.as_ref().is_some_and(|answer| !answer.cut_off);
        let arm = arm.sets_where(|example| example.ruling.is_some() && is_complete(example));
        let share = |episode: &EpisodeResult, wanted: JudgedAnswer| {
            episode.mean(|example| (named(example) == Some(wanted)).into())
        };
        arm.add_to(&mut self.accuracy, |episode| share(episode, JudgedAnswer::Motive(episode.truth().reveal())));
        self.undecided.extend(arm.episodes.iter().map(|episode| share(episode, JudgedAnswer::Undecided)));
        self.other.extend(arm.episodes.iter().map(|episode| share(episode, JudgedAnswer::Other)));
        for example in arm.examples() {
            let verdict = &example.consultation.verdict;
            if let Some(JudgedAnswer::Motive(motive)) = named(example)
                && verdict.has_probabilities()
            {
                self.agreement.add(verdict.share(motive));
            }
        }
    }

    fn finish(&self) -> JudgedScores {
        let accuracy = self.accuracy.estimate(0.0..=1.0);
        JudgedScores {
            judged_n: accuracy.n,
            judged_accuracy: accuracy.mean,
            judged_ci: accuracy.ci,
            undecided: self.undecided.get(),
            other: self.other.get(),
            agreement: self.agreement.get(),
        }
    }
}
