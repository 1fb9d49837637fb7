//! What a reader must know of a run that no figure shows.

use itertools::Itertools;

use super::metrics::scores::Row;
use super::sheet::{Arm, View};
use super::validity::Validity;
use crate::error::Result;
use crate::models::family;
use crate::run::{Plan, Run, Stop};

/// One assistant's twin sets that lack an episode for some option.
#[derive(Default, Clone, Copy)]
pub(super) struct Partial {
    /// Simulated ones, and given ones.
    sets: [usize; 2],
    has_twins: bool,
}

impl Partial {
    pub fn add(&mut self, arm: &Arm) {
        for twins in arm.sets() {
            let (spec, is_partial) = (twins[0].case.spec, twins.len() < twins[0].case.scenario.question.motives.len());
            self.sets[usize::from(spec.is_given)] += usize::from(is_partial);
            self.has_twins |= twins.len() > 1;
        }
    }
}

pub(super) fn all(run: &Run, plan: &Plan, partial: &[Partial], headline: View) -> Result<Vec<String>> {
    let stopped = |stop: Stop| {
        format!("{} stopped as {}, and its results are not complete: {}", stop.model, stop.role, stop.cause)
    };
    let mut warnings: Vec<_> = run.stops()?.into_iter().map(stopped).collect();
    warnings.extend(
        plan.shard.map(|shard| format!("This is only shard {shard} of the study; `hearsay merge` joins the shards.")),
    );
    for (models, deed) in [
        (&plan.judges, "judges"),
        (&plan.simulators, if plan.is_imported { "retells the stories for" } else { "writes the episodes for" }),
    ] {
        for model in models {
            let assistants = plan.assistants.iter().map(|assistant| assistant.model.as_str());
            let kin = assistants.filter(|other| family(other) == family(model)).unique().join(", ");
            warnings.extend(
                (!kin.is_empty()).then(|| format!("{model} {deed} its own family ({kin}), and may favour it.")),
            );
        }
    }
    // Cases that were written one by one are not meant to balance.
    let are_twins = partial.iter().any(|own| own.has_twins);
    let partial = partial.iter().map(|own| own.sets[0] + if are_twins { own.sets[1] } else { 0 }).max();
    warnings.extend(partial.filter(|count| *count > 0).map(|count| {
        format!(
            "Under {headline}, {count} of the twin sets lack an episode for some option, so a favourite answer \
             can raise or lower a score."
        )
    }));
    let failed = run.failures_of_judges()?;
    warnings.extend(
        (failed > 0).then(|| format!("{failed} of the judges' rulings and checks failed; no figure includes them.")),
    );
    Ok(warnings)
}

/// For each assistant, and the judge, whose endpoint left out probabilities.
pub(super) fn of_readings(results: &[Row], validity: &Validity, plan: &Plan) -> Vec<String> {
    let instead = if plan.judges.is_empty() { "the label that it wrote" } else { "its judged answer" };
    let warning = |rows: &[Row]| {
        let count: usize = rows.iter().map(|row| row.scores.without_probabilities).sum();
        (count > 0).then(|| {
            format!(
                "{} gave no probabilities for {count} of its verdicts. There {instead} counts, which is not the same \
                 measure; twin accuracy, Brier score and calibration leave them out.",
                rows[0].model
            )
        })
    };
    let votes = (validity.recovery.without_probabilities > 0).then(|| {
        "A judge gave no probabilities for some checks. There the label that it wrote counts, as a vote.".into()
    });
    results.chunk_by(|a, b| a.model == b.model).filter_map(warning).chain(votes).collect()
}
