//! Walks the twin sets of a run or of a study, reading one at a time. Simulated sets follow from the plan, and
//! imported ones are pinned in the run.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::plan::{Plan, TwinSetSpec};
use super::source::Source;
use super::{Run, TwinSet};
use crate::error::{Error, Result};
use crate::social::Condition;
use crate::study::Study;

// The kinds of pin that imported sets have.
pub(super) const TWIN_SET: &str = "twin set";
pub(super) const EXAMPLE: &str = "example";
pub(super) const RETELLING: &str = "retelling";

/// The value of an example's pin, or of a retelling's.
#[derive(Serialize, Deserialize)]
pub(super) struct ConditionPin {
    pub twins: String,
    pub condition: Condition,
    /// The hash of an example's text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The files that had the example when they were last read. Version 1 of the format records none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
    /// The example is a case that gave its twin set its id.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_single: bool,
}

impl Run {
    /// One set's pins of a kind, each with its name.
    pub(super) fn condition_pins(&self, kind: &str, id: &str) -> Result<Vec<(String, ConditionPin)>> {
        let mut pins = self.0.settings_under::<ConditionPin>(kind, id)?;
        // Another set's id may begin with this one's.
        pins.retain(|(_, pin)| pin.twins == id);
        Ok(pins)
    }

    fn with_conditions(&self, mut spec: TwinSetSpec) -> Result<TwinSetSpec> {
        for kind in [EXAMPLE, RETELLING] {
            spec.conditions.extend(self.condition_pins(kind, &spec.id)?.iter().map(|(_, pin)| pin.condition));
        }
        Ok(spec)
    }

    fn grouped_specs(&self, plan: &Plan, by: Option<&str>) -> Result<impl Iterator<Item = Result<TwinSetSpec>>> {
        let imported = self.0.setting_ids(TWIN_SET, by)?.into_iter();
        Ok(imported.map(|id| self.with_conditions(self.0.setting_at(id)?)).chain(plan.simulated().map(Ok)))
    }

    /// In the order in which they came into the folder.
    pub fn specs(&self, plan: &Plan) -> Result<impl Iterator<Item = Result<TwinSetSpec>>> {
        self.grouped_specs(plan, None)
    }

    /// In the order in which they came into the folder.
    pub fn twin_sets(&self, plan: &Plan) -> Result<impl Iterator<Item = Result<TwinSet>>> {
        Ok(self.specs(plan)?.map(|spec| self.twin_set(spec?)))
    }

    /// One simulator's sets of one scenario come together, as a [`Tally`](crate::stats::Tally) needs them.
    pub fn twin_sets_by_scenario(&self, plan: &Plan) -> Result<impl Iterator<Item = Result<TwinSet>>> {
        Ok(self.grouped_specs(plan, Some("$.scenario.name"))?.map(|spec| self.twin_set(spec?)))
    }

    /// Gives a function that finds an imported set, or one of the first simulator's, by its id.
    pub fn spec_finder(&self, plan: &Plan) -> impl Fn(&str) -> Result<Option<TwinSetSpec>> {
        let simulated: HashMap<_, _> = plan
            .scenario_seeds()
            .map(|(scenario, seed)| (Plan::twin_set_id(scenario, seed, false), (scenario, seed)))
            .collect();
        move |id| match simulated.get(id) {
            Some((scenario, seed)) => Ok(Some(plan.spec(scenario, *seed, 0))),
            None => self.0.setting(TWIN_SET, id)?.map(|spec| self.with_conditions(spec)).transpose(),
        }
    }
}

impl Study {
    /// The sets and conditions that this study works on, which may be fewer than the folder has.
    pub fn specs<'a>(&'a self, run: &'a Run) -> Result<Box<dyn Iterator<Item = Result<TwinSetSpec>> + 'a>> {
        let Some(imported) = &self.imported else { return Ok(Box::new(run.specs(&self.plan)?)) };
        Ok(Box::new(imported.selected().map(|set| {
            let set = set?;
            // The folder may know the story's people from another file.
            let stored: Option<TwinSetSpec> = run.0.setting(TWIN_SET, &set.spec.id)?;
            let stored = stored.ok_or_else(|| Error::failure(format!("`{}` was not stored", set.spec.id)))?;
            Ok(TwinSetSpec { conditions: set.conditions(), ..stored })
        })))
    }

    pub fn twin_sets<'a>(&'a self, run: &'a Run) -> Result<impl Iterator<Item = Result<TwinSet>>> {
        Ok(self.specs(run)?.map(|spec| run.twin_set(spec?)))
    }
}
