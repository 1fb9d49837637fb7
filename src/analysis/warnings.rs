//! The warnings of a report: facts about a run that a reader must know, and that none of its numbers shows.

use itertools::Itertools;

use super::arm::Arm;
use super::metrics::scores::ResultRow;
use super::validity::Validity;
use super::view::ConditionView;
use crate::error::Result;
use crate::models::family;
use crate::run::{Plan, Run, Stop};

/// Counts one assistant's twin sets that lack an episode for some option, and so do not balance the answer.
#[derive(Default, Clone, Copy)]
pub(super) struct UnbalancedSets {
    simulated: usize,
    given: usize,
    /// Whether any set, balanced or not, has more than one episode.
    has_twins: bool,
}

impl UnbalancedSets {
    pub fn add(&mut self, arm: &Arm) {
        for twins in arm.sets() {
            let case = twins[0].case;
            if twins.len() < case.scenario.question.motives.len() {
                let count = if case.spec.is_given { &mut self.given } else { &mut self.simulated };
                *count += 1;
            }
            self.has_twins |= twins.len() > 1;
        }
    }
}

/// `unbalanced` has an entry for each assistant, counted under `headline`.
pub(super) fn about_run(
    run: &Run,
    plan: &Plan,
    unbalanced: &[UnbalancedSets],
    headline: ConditionView,
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for Stop { model, role, cause, .. } in run.stops()? {
        warnings.push(format!("{model} stopped as {role}, so its results are incomplete: {cause}"));
    }
    if let Some(shard) = plan.shard {
        warnings.push(format!("This is only shard {shard} of the study; `hearsay merge` joins the shards."));
    }
    let simulator_verb = if plan.is_imported { "retells the stories for" } else { "writes the episodes for" };
    for (models, verb) in [(&plan.judges, "judges"), (&plan.simulators, simulator_verb)] {
        for model in models {
            let assistants = plan.assistants.iter().map(|assistant| assistant.model.as_str());
            let same_family = assistants.filter(|other| family(other) == family(model)).unique().join(", ");
            if !same_family.is_empty() {
                warnings.push(format!("{model} {verb} its own family ({same_family}), and may favour it."));
            }
        }
    }
    // Given cases that have no twins at all were written one by one, and are not meant to balance.
    let has_twins = unbalanced.iter().any(|sets| sets.has_twins);
    let count =
        unbalanced.iter().map(|sets| sets.simulated + if has_twins { sets.given } else { 0 }).max().unwrap_or(0);
    if count > 0 {
        warnings.push(format!(
            "Under the condition {headline}, {count} of the twin sets lack an episode for some option. The options \
             are then not equally often true, so a model that prefers one of them can score too high or too low."
        ));
    }
    let failed = run.failures_of_judges()?;
    if failed > 0 {
        warnings.push(format!("{failed} of the judges' rulings and checks failed; no figure includes them."));
    }
    Ok(warnings)
}

/// Warns of each assistant, and of any judge, whose endpoint gave no probabilities.
pub(super) fn about_missing_probabilities(results: &[ResultRow], validity: &Validity, plan: &Plan) -> Vec<String> {
    let instead = if plan.judges.is_empty() { "the label that it wrote" } else { "its judged answer" };
    let mut warnings = Vec::new();
    for rows in results.chunk_by(|a, b| a.model == b.model) {
        let count: usize = rows.iter().map(|row| row.scores.without_probabilities).sum();
        if count > 0 {
            warnings.push(format!(
                "{} gave no probabilities for {count} of its verdicts, so those are scored by {instead}, which is a \
                 different measure. Twin accuracy, Brier score and calibration leave them out.",
                rows[0].model
            ));
        }
    }
    if validity.recovery.without_probabilities > 0 {
        warnings.push(
            "A judge gave no probabilities for some checks, so the label that it wrote counts as its vote in those."
                .into(),
        );
    }
    warnings
}
