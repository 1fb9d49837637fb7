//! Checks before any work that every model is present, whole and small enough.

use super::spec::Study;
use crate::error::{Error, Result};
use crate::run::Manifest;
use crate::runtime::Models;

/// The outcome of the checks, which a study needs before it can run.
pub struct Readiness {
    /// The study's settings, with the fingerprints of its models.
    pub manifest: Manifest,
    /// The assistants' models that the study goes on without, and why.
    pub skipped: Vec<(String, Error)>,
}

impl Readiness {
    /// Fails with every model that cannot run. With `skip_unfit`, it takes such assistants out of the study
    /// instead, as long as one is left.
    pub fn check(study: &mut Study, models: &dyn Models, skip_unfit: bool) -> Result<Self> {
        let outcomes: Vec<_> = study.models.iter().map(|model| (model.name.clone(), models.prepare(model))).collect();
        let plan = &study.plan;
        let has_assistant = outcomes
            .iter()
            .any(|(name, outcome)| outcome.is_ok() && plan.assistants.iter().any(|assistant| assistant.model == *name));
        let mut needed = Vec::new();
        let mut skipped = Vec::new();
        for (name, outcome) in outcomes {
            let may_skip =
                skip_unfit && has_assistant && !plan.simulators.contains(&name) && !plan.judges.contains(&name);
            match outcome {
                Err(error) if may_skip => skipped.push((name, error)),
                outcome => needed.push(outcome),
            }
        }
        let fingerprints = Error::all(needed, "models cannot run")?;
        let is_kept = |name: &String| skipped.iter().all(|(other, _)| other != name);
        study.plan.assistants.retain(|assistant| is_kept(&assistant.model));
        study.models.retain(|model| is_kept(&model.name));

        let mut manifest = Manifest::new(&study.plan, &study.settings);
        for (model, fingerprint) in study.models.iter().zip(&fingerprints) {
            manifest.add_model(&model.name, fingerprint);
        }
        for assistant in &study.plan.assistants {
            if let Some(text) = models.preview_prompt(study.model(&assistant.model), &assistant.prompt.text) {
                manifest.add_rendered_prompt(assistant, &text);
            }
        }
        skipped.iter().for_each(|(name, _)| manifest.add_skipped(name));
        Ok(Self { manifest, skipped })
    }
}
