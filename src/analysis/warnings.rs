//! The warnings of a report: facts about a run that a reader must know, and that none of its numbers shows.

use itertools::Itertools;

use super::Analysis;
use super::arm::Arm;
use super::score::Measure;
use super::view::ConditionView;
use crate::error::Result;
use crate::models::family;
use crate::run::{Plan, Run, Stop};
use crate::social::Method;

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

/// Warns of replies that no judge read, and of each assistant or judge whose endpoint gave no probabilities.
pub(super) fn about_readings(analysis: &Analysis, plan: &Plan) -> Vec<String> {
    let mut warnings = Vec::new();
    let in_own_rows = || analysis.results.iter().filter(|row| row.condition != ConditionView::Pool);
    if plan.method == Method::V1 {
        warnings.push(
            "This run was made with version 1 of the method, which scores a forced letter after a scene-by-scene \
             retelling. Its figures cannot be compared with those of newer runs."
                .into(),
        );
    } else if analysis.measure == Measure::Accuracy {
        let unread: usize = in_own_rows().map(|row| row.replies.unread).sum();
        warnings.push(format!(
            "There is no judge, and {unread} of the replies do not plainly name one option. So the leaderboard and the \
             effects use the accuracy of the probe. With --judge they use the MSR of the replies."
        ));
    }
    let is_judged = plan.method == Method::V1 && !plan.judges.is_empty();
    let instead = if is_judged { "its judged answer" } else { "the label that it wrote" };
    for assistant in &plan.assistants {
        let rows = in_own_rows().filter(|row| row.model == assistant.name);
        let count: usize = rows.map(|row| row.scores.without_probabilities).sum();
        if count > 0 {
            warnings.push(format!(
                "{} gave no probabilities for {count} of its verdicts, so their accuracy is that of {instead}. Twin \
                 accuracy, Brier score and calibration leave them out.",
                assistant.name
            ));
        }
    }
    if analysis.validity.recovery.without_probabilities > 0 {
        warnings.push(
            "A judge gave no probabilities for some checks, so the label that it wrote counts as its vote in those."
                .into(),
        );
    }
    warnings
}
