//! Checks before any work that every model is present, whole and small enough. A dry run makes the same checks, and
//! those of the run folder, without downloading or writing anything.

use std::cell::RefCell;
use std::path::Path;

use super::spec::Study;
use crate::error::{Error, Result};
use crate::models::ModelName;
use crate::run::{Manifest, Run};
use crate::runtime::{Fingerprint, Models, Runtime};

/// The outcome of the checks, which a study needs before it can run.
pub struct Readiness {
    /// The study's settings, with the fingerprints of its models.
    pub manifest: Manifest,
    /// The assistants' models that the study goes on without, and why.
    pub skipped: Vec<(String, Error)>,
}

/// What a dry run foresees.
pub struct Refusals {
    /// The errors of models that are not downloaded, or are too large, which another machine or a download can change.
    pub of_machine: Vec<Error>,
    /// Whatever else the run would be refused for.
    pub other: Option<Error>,
}

impl Refusals {
    /// `folder` is the run folder, if one is named. With `is_elsewhere`, this machine's models are not looked at.
    pub fn of(
        study: &mut Study,
        runtime: &Runtime,
        folder: Option<&Path>,
        skip_unfit: bool,
        is_elsewhere: bool,
    ) -> Self {
        let of_machine = RefCell::new(Vec::new());
        let mut foresee = || {
            let run = folder.map(|folder| Run::preview(folder, study.plan.shard)).transpose()?.flatten();
            let prepare = |model: &ModelName| {
                if is_elsewhere {
                    return Ok(None);
                }
                let is_absent = !model.is_present() && model.may_be_downloaded();
                match runtime.check_without_download(model) {
                    Err(error) if is_absent || runtime.is_too_large(model)? => {
                        of_machine.borrow_mut().push(error);
                        Ok(None)
                    }
                    Err(error) => Err(error),
                    // Hashing weights is slow the first time, so it is done only to compare them with the folder's.
                    Ok(()) if is_absent || runtime.cache.is_none() => Ok(None),
                    Ok(()) => match &run {
                        Some(run) if run.has_model(&model.name)? => runtime.prepare(model).map(Some),
                        _ => Ok(None),
                    },
                }
            };
            let readiness = Readiness::check_with(study, runtime, skip_unfit, prepare)?;
            run.as_ref().map_or(Ok(()), |run| run.check_inputs(&study.inputs(&readiness.manifest)))
        };
        let other = foresee().err();
        Self { of_machine: of_machine.into_inner(), other }
    }
}

impl Readiness {
    /// Fails with every model that cannot run. With `skip_unfit`, it takes such assistants out of the study
    /// instead, as long as one is left.
    pub fn check(study: &mut Study, models: &dyn Models, skip_unfit: bool) -> Result<Self> {
        Self::check_with(study, models, skip_unfit, |model| models.prepare(model).map(Some))
    }

    fn check_with(
        study: &mut Study,
        models: &dyn Models,
        skip_unfit: bool,
        prepare: impl Fn(&ModelName) -> Result<Option<Fingerprint>>,
    ) -> Result<Self> {
        let outcomes: Vec<_> = study.models.iter().map(|model| (model.name.clone(), prepare(model))).collect();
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
            if let Some(fingerprint) = fingerprint {
                manifest.add_model(&model.name, fingerprint);
            }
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
