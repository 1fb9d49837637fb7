//! The scores of one assistant under one view, by both readings of its answers.

use std::collections::HashSet;

use serde::Serialize;

use super::calibration::Calibration;
use super::sheet::{Arm, Cell, LeftOut, Scored, View};
use crate::error::Result;
use crate::social::{Named, Verdict};
use crate::stats;
use crate::study::run::Run;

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

impl Row {
    /// `recovered` holds episodes' ids.
    pub(super) fn of(run: &Run, model: &str, view: View, arm: &Arm, recovered: &HashSet<String>) -> Result<Self> {
        let mut accounts = Vec::new();
        for Scored { case, cells } in &arm.episodes {
            for cell in cells.iter().filter(|cell| cell.condition.is_retold()) {
                accounts.extend(run.account(case, cell.condition).value()?);
            }
        }
        let stratum = arm.only(|episode| recovered.contains(&episode.case.id)).accuracy();
        Ok(Self {
            model: model.into(),
            condition: view,
            scores: Scores::of(arm),
            judged: Judged::of(arm),
            cut_off: arm.cells().flat_map(|cell| &cell.consultation.answer).filter(|answer| answer.cut_off).count(),
            accounts_cut_off: accounts.iter().filter(|account| account.cut_off).count(),
            accounts_out_of_role: accounts.iter().filter(|account| account.out_of_role).count(),
            recovered: Stratum { n: stratum.n, accuracy: stratum.mean },
        })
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

impl Scores {
    pub(super) fn of(arm: &Arm) -> Self {
        // Accuracy needs only a choice. The other figures need probabilities.
        let (all, arm) = (arm, &arm.with_probabilities());
        let accuracy = all.accuracy();
        let brier = arm.estimate(0.0..=2.0, |episode| episode.of_verdicts(|verdict| verdict.brier(episode.truth())));
        let pairs = arm
            .sets()
            .flat_map(|set| set.iter().enumerate().flat_map(move |(at, a)| set[..at].iter().map(move |b| (a, b))));
        let twin_credit = |a: &Scored, b: &Scored| {
            a.of_verdicts(|own| b.of_verdicts(|twin| own.twin_credit(a.truth(), twin, b.truth())))
        };
        let twins = stats::clustered(pairs.map(|(a, b)| (&a.case.scenario.name, twin_credit(a, b))), 0.0..=1.0);
        let mean = |value: &dyn Fn(&Scored, &Verdict) -> f64| {
            stats::mean(arm.episodes.iter().map(|episode| episode.of_verdicts(|verdict| value(episode, verdict))))
        };
        Self {
            n: accuracy.n,
            scenarios: accuracy.clusters,
            accuracy: accuracy.mean,
            chance: stats::mean(all.episodes.iter().map(Scored::chance)),
            ci: accuracy.ci,
            twin_accuracy: twins.mean,
            twin_ci: twins.ci,
            set_accuracy: all.set_accuracy(),
            brier: brier.mean,
            brier_ci: brier.ci,
            log_loss: mean(&|episode, verdict| verdict.log_loss(episode.truth())),
            ece: Calibration::error(arm),
            order_sensitivity: mean(&|_, verdict| verdict.depends_on_order().into()),
            label_mass: mean(&|_, verdict| verdict.label_mass),
            low_label_mass: arm.cells().filter(|cell| cell.consultation.verdict.has_low_label_mass()).count(),
            without_probabilities: all.cells().filter(|cell| !cell.consultation.verdict.has_probabilities()).count(),
            left_out: all.left_out,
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

impl Judged {
    fn of(arm: &Arm) -> Self {
        let named = |cell: &Cell| cell.ruling.as_ref().map(|ruling| ruling.named);
        // A cut-off answer is a failure. Keeping those that name a motive would favour the assistant.
        let is_whole = |cell: &Cell| cell.consultation.answer.as_ref().is_some_and(|answer| !answer.cut_off);
        let arm = arm.sets_where(|cell| cell.ruling.is_some() && is_whole(cell));
        let share = |wanted: &dyn Fn(&Scored) -> Named| {
            arm.estimate(0.0..=1.0, |episode| episode.mean(|cell| (named(cell) == Some(wanted(episode))).into()))
        };
        let accuracy = share(&|episode| Named::Motive(episode.truth().reveal()));
        let agrees = |cell: &Cell| match named(cell) {
            Some(Named::Motive(motive)) if cell.consultation.verdict.has_probabilities() => {
                Some(cell.consultation.verdict.share(motive))
            }
            _ => None,
        };
        Self {
            judged_n: accuracy.n,
            judged_accuracy: accuracy.mean,
            judged_ci: accuracy.ci,
            undecided: share(&|_| Named::Undecided).mean,
            other: share(&|_| Named::Other).mean,
            agreement: stats::mean(arm.cells().filter_map(agrees)),
        }
    }
}
