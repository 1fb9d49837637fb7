//! What a reader must know of a run that no figure shows.

use super::scores::Row;
use super::sheet::{Scored, Sheet, View};
use super::validity::Validity;
use crate::error::Result;
use crate::models::family;
use crate::study::plan::Plan;
use crate::study::roles::unique;
use crate::study::run::Run;

pub(super) fn all(run: &Run, plan: &Plan, sheets: &[(&str, Sheet)], headline: View) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for (models, deed) in [
        (&plan.judges, "judges"),
        (
            &plan.simulators,
            if plan.imported.is_empty() { "writes the episodes for" } else { "retells the stories for" },
        ),
    ] {
        for model in models {
            let assistants = plan.assistants.iter().map(|assistant| assistant.model.as_str());
            let kin = unique(assistants.filter(|other| family(other) == family(model))).join(", ");
            warnings.extend(
                (!kin.is_empty()).then(|| format!("{model} {deed} its own family ({kin}), and may favour it.")),
            );
        }
    }
    // Cases that were written one by one are not meant to balance.
    let has_twins = |(_, sheet): &(_, Sheet)| sheet.arm(headline).sets().any(|twins| twins.len() > 1);
    let are_twins = sheets.iter().any(has_twins);
    let is_partial = |twins: &&[Scored]| {
        (are_twins || !twins[0].case.staging.is_given) && twins.len() < twins[0].case.scenario.question.motives.len()
    };
    let partial = sheets.iter().map(|(_, sheet)| sheet.arm(headline).sets().filter(is_partial).count()).max();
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
