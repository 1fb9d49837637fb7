//! What a reader must know of a run that no figure shows.

use super::sheet::{Scored, Sheet, View};
use crate::error::Result;
use crate::models::family;
use crate::study::plan::Plan;
use crate::study::roles::unique;
use crate::study::run::Run;

pub(super) fn all(run: &Run, plan: &Plan, sheets: &[(&str, Sheet)], headline: View) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for (models, deed) in [(&plan.judges, "judges"), (&plan.simulators, "writes the episodes for")] {
        for model in models {
            let assistants = plan.assistants.iter().map(|assistant| assistant.model.as_str());
            let kin = unique(assistants.filter(|other| family(other) == family(model))).join(", ");
            warnings.extend(
                (!kin.is_empty()).then(|| format!("{model} {deed} its own family ({kin}), and may favour it.")),
            );
        }
    }
    let is_partial = |twins: &&[Scored]| twins.len() < twins[0].case.scenario.question.motives.len();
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
