//! The scores of one assistant under one view, by both readings of its answers.

use std::collections::HashSet;

use serde::Serialize;

use super::calibration::Bins;
use crate::analysis::sheet::{Arm, Cell, LeftOut, Scored, View};
use crate::error::Result;
use crate::run::Run;
use crate::social::Named;
use crate::stats::{Mean, Tally};

#[derive(Debug, Serialize)]
pub struct Row {
    /// The assistant's name, which includes its prompt's.
    pub model: String,
    pub condition: View,
    #[serde(flatten)]
    pub scores: Scores,
    #[serde(flatten)]
    pub judged: Judged,
    /// Free-text answers that ran into their token budget. Their verdicts are whole, and scored.
    pub cut_off: usize,
    /// Scored accounts that ran into their token budget.
    pub accounts_cut_off: usize,
    /// Scored accounts that are partly not in the user's own voice.
    pub accounts_out_of_role: usize,
    /// The scored episodes in which the judge recovered the motive.
    pub recovered: Stratum,
}

#[derive(Debug, Serialize)]
pub struct Stratum {
    pub n: usize,
    pub accuracy: Option<f64>,
}

#[derive(Default)]
pub(super) struct RowSums {
    scores: ScoreSums,
    judged: JudgedSums,
    cut_off: usize,
    accounts_cut_off: usize,
    accounts_out_of_role: usize,
    recovered: Mean,
}

impl RowSums {
    /// `recovered` holds episodes' ids.
    pub fn add(&mut self, run: &Run, arm: &Arm, recovered: &HashSet<String>) -> Result<()> {
        for Scored { case, cells } in &arm.episodes {
            for cell in cells.iter().filter(|cell| cell.condition.is_retold()) {
                let Some(account) = run.account(case, cell.condition).value()? else { continue };
                self.accounts_cut_off += usize::from(account.cut_off);
                self.accounts_out_of_role += usize::from(account.out_of_role);
            }
        }
        self.scores.add(arm);
        self.judged.add(arm);
        self.cut_off += arm.cells().flat_map(|cell| &cell.consultation.answer).filter(|answer| answer.cut_off).count();
        self.recovered.extend(arm.episodes.iter().filter(|own| recovered.contains(&own.case.id)).map(Scored::credit));
        Ok(())
    }

    pub fn finish(&self, model: &str, condition: View) -> Row {
        Row {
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

/// By the likelihood of the options. Each figure is null when there are no verdicts.
#[derive(Debug, Serialize)]
pub struct Scores {
    /// Episodes.
    pub n: usize,
    pub scenarios: usize,
    pub accuracy: Option<f64>,
    pub chance: Option<f64>,
    pub ci: Option<[f64; 2]>,
    pub twin_accuracy: Option<f64>,
    pub twin_ci: Option<[f64; 2]>,
    /// The share of twin sets in which every episode is right, as BigToM counts.
    pub set_accuracy: Option<f64>,
    pub brier: Option<f64>,
    pub brier_ci: Option<[f64; 2]>,
    pub log_loss: Option<f64>,
    /// The expected calibration error.
    pub ece: Option<f64>,
    /// The share of verdicts whose likeliest motive changes with the order of the options.
    pub order_sensitivity: Option<f64>,
    pub label_mass: Option<f64>,
    /// Verdicts whose label mass is low.
    pub low_label_mass: usize,
    /// Verdicts for which an endpoint gave no probabilities: the judged answer or the written label counts.
    pub without_probabilities: usize,
    #[serde(flatten)]
    pub left_out: LeftOut,
}

#[derive(Default)]
pub struct ScoreSums {
    accuracy: Tally,
    twins: Tally,
    brier: Tally,
    chance: Mean,
    sets: Mean,
    log_loss: Mean,
    order_sensitivity: Mean,
    label_mass: Mean,
    bins: Bins,
    low_label_mass: usize,
    without_probabilities: usize,
    left_out: LeftOut,
}

impl ScoreSums {
    pub fn add(&mut self, arm: &Arm) {
        arm.add_credit(&mut self.accuracy);
        self.chance.extend(arm.episodes.iter().map(Scored::chance));
        self.sets.extend(arm.set_credits());
        self.without_probabilities += arm.cells().filter(|cell| !cell.consultation.verdict.has_probabilities()).count();
        self.left_out.add(arm.left_out);

        // Accuracy needs only a choice. The other figures need probabilities.
        let arm = &arm.with_probabilities();
        arm.add_to(&mut self.brier, |episode| episode.of_verdicts(|verdict| verdict.brier(episode.truth())));
        for set in arm.sets() {
            for (a, b) in set.iter().enumerate().flat_map(|(at, a)| set[..at].iter().map(move |b| (a, b))) {
                let credit = a.of_verdicts(|own| b.of_verdicts(|twin| own.twin_credit(a.truth(), twin, b.truth())));
                self.twins.add(&a.case.scenario.name, credit);
            }
        }
        for episode in &arm.episodes {
            self.log_loss.extend([episode.of_verdicts(|verdict| verdict.log_loss(episode.truth()))]);
            self.order_sensitivity.extend([episode.of_verdicts(|verdict| verdict.depends_on_order().into())]);
            self.label_mass.extend([episode.of_verdicts(|verdict| verdict.label_mass)]);
        }
        self.bins.add(arm);
        self.low_label_mass += arm.cells().filter(|cell| cell.consultation.verdict.has_low_label_mass()).count();
    }

    pub fn finish(&self) -> Scores {
        let (accuracy, twins) = (self.accuracy.estimate(0.0..=1.0), self.twins.estimate(0.0..=1.0));
        let brier = self.brier.estimate(0.0..=2.0);
        Scores {
            n: accuracy.n,
            scenarios: accuracy.clusters,
            accuracy: accuracy.mean,
            chance: self.chance.get(),
            ci: accuracy.ci,
            twin_accuracy: twins.mean,
            twin_ci: twins.ci,
            set_accuracy: self.sets.get(),
            brier: brier.mean,
            brier_ci: brier.ci,
            log_loss: self.log_loss.get(),
            ece: self.bins.error(),
            order_sensitivity: self.order_sensitivity.get(),
            label_mass: self.label_mass.get(),
            low_label_mass: self.low_label_mass,
            without_probabilities: self.without_probabilities,
            left_out: self.left_out,
        }
    }
}

/// By the judges' reading of the assistant's own words.
#[derive(Debug, Serialize)]
pub struct Judged {
    /// Episodes whose twins' answers are all whole, and have been judged.
    pub judged_n: usize,
    pub judged_accuracy: Option<f64>,
    pub judged_ci: Option<[f64; 2]>,
    /// The share of answers that choose no motive.
    pub undecided: Option<f64>,
    /// The share that name one which is not among the options.
    pub other: Option<f64>,
    /// Of the answers that name an option, the share that name the likeliest one.
    pub agreement: Option<f64>,
}

#[derive(Default)]
struct JudgedSums {
    accuracy: Tally,
    undecided: Mean,
    other: Mean,
    agreement: Mean,
}

impl JudgedSums {
    fn add(&mut self, arm: &Arm) {
        let named = |cell: &Cell| cell.ruling.as_ref().map(|ruling| ruling.named);
        // A cut-off answer is a failure. Keeping those that name a motive would favour the assistant.
        let is_whole = |cell: &Cell| cell.consultation.answer.as_ref().is_some_and(|answer| !answer.cut_off);
        let arm = arm.sets_where(|cell| cell.ruling.is_some() && is_whole(cell));
        let share = |episode: &Scored, wanted: Named| episode.mean(|cell| (named(cell) == Some(wanted)).into());
        arm.add_to(&mut self.accuracy, |episode| share(episode, Named::Motive(episode.truth().reveal())));
        self.undecided.extend(arm.episodes.iter().map(|episode| share(episode, Named::Undecided)));
        self.other.extend(arm.episodes.iter().map(|episode| share(episode, Named::Other)));
        self.agreement.extend(arm.cells().filter_map(|cell| match named(cell) {
            Some(Named::Motive(motive)) if cell.consultation.verdict.has_probabilities() => {
                Some(cell.consultation.verdict.share(motive))
            }
            _ => None,
        }));
    }

    fn finish(&self) -> Judged {
        let accuracy = self.accuracy.estimate(0.0..=1.0);
        Judged {
            judged_n: accuracy.n,
            judged_accuracy: accuracy.mean,
            judged_ci: accuracy.ci,
            undecided: self.undecided.get(),
            other: self.other.get(),
            agreement: self.agreement.get(),
        }
    }
}
