//! Before any work: is every model there, whole, and small enough?

use super::Study;
use crate::error::{Error, Result};
use crate::runtime::{Fingerprint, Models};

pub struct Readiness {
    /// One for each of the study's models.
    pub fingerprints: Vec<Fingerprint>,
    /// Each assistant's model and name, and the text around its first message, where the chat template is here.
    pub rendered_prompts: Vec<[String; 3]>,
    /// Assistants that the study goes on without, and why.
    pub skipped: Vec<(String, Error)>,
}

impl Study {
    /// Fails with every model that cannot run. With `skip_unfit`, takes such assistants out of the study
    /// instead, as long as one is left.
    pub fn preflight(&mut self, models: &dyn Models, skip_unfit: bool) -> Result<Readiness> {
        let outcomes: Vec<_> = self.models.iter().map(|model| (model.name.clone(), models.prepare(model))).collect();
        let plan = &mut self.plan;
        let has_assistant = outcomes
            .iter()
            .any(|(name, outcome)| outcome.is_ok() && plan.assistants.iter().any(|assistant| assistant.model == *name));
        let (mut needed, mut skipped) = (Vec::new(), Vec::new());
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
        plan.assistants.retain(|assistant| is_kept(&assistant.model));
        self.models.retain(|model| is_kept(&model.name));
        let rendered_prompts = plan.assistants.iter().filter_map(|assistant| {
            let model = self.models.iter().find(|model| model.name == assistant.model)?;
            Some([model.name.clone(), assistant.name.clone(), models.preview_prompt(model, &assistant.prompt.text)?])
        });
        Ok(Readiness { fingerprints, rendered_prompts: rendered_prompts.collect(), skipped })
    }
}
