//! Walks the twin sets of a run or of a study, reading one at a time. Simulated sets follow from the plan, and
//! imported ones are stored among the run's settings.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::case_row::CaseRow;
use super::plan::{Coverage, Plan, TwinSetSpec};
use super::source::Source;
use super::{Run, TwinSet};
use crate::error::Result;
use crate::social::Condition;

// The kinds of entry that imported sets have.
pub(super) const TWIN_SET: &str = "twin set";
pub(super) const IMPORTED_EXAMPLE: &str = "example";
pub(super) const RETELLING: &str = "retelling";

/// Records that an imported twin set has a condition, either as an example from a file or as an account to retell.
#[derive(Serialize, Deserialize)]
pub(super) struct ConditionEntry {
    /// The id of the twin set.
    pub twins: String,
    pub condition: Condition,
    /// The hash of an example's text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The files that had the example when they were last read. Version 1 of the format records none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
    /// Whether the example is a single case, whose id is also its twin set's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_single: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<CaseRow>,
}

impl Run {
    /// One set's entries of a kind, each with its name.
    pub(super) fn condition_entries(&self, kind: &str, id: &str) -> Result<Vec<(String, ConditionEntry)>> {
        let mut entries = self.store.settings_under::<ConditionEntry>(kind, id)?;
        // Another set's id may begin with this one's.
        entries.retain(|(_, entry)| entry.twins == id);
        Ok(entries)
    }

    fn with_conditions(&self, mut spec: TwinSetSpec) -> Result<TwinSetSpec> {
        let examples = self.condition_entries(IMPORTED_EXAMPLE, &spec.id)?;
        let retellings = self.condition_entries(RETELLING, &spec.id)?;
        let leans_rightly = |(name, ConditionEntry { condition, .. }): &(String, ConditionEntry)| {
            condition.suggested().is_some_and(|motive| *name == spec.example_id(motive, *condition))
        };
        spec.leans_only_wrongly = retellings.is_empty() && !examples.iter().any(leans_rightly);
        spec.conditions.extend(examples.iter().chain(&retellings).map(|(_, entry)| entry.condition));
        // Version 1 of the format has no rows, but a single case gave its id to its twin set.
        let single = (spec.is_given && spec.origin.is_none() && examples.len() == 1)
            .then(|| CaseRow { id: spec.id.clone(), columns: Vec::new() });
        spec.rows =
            examples.into_iter().filter_map(|(name, entry)| Some((name, entry.row.or(single.clone())?))).collect();
        Ok(spec)
    }

    fn grouped_specs(&self, plan: &Plan, by: Option<&str>) -> Result<impl Iterator<Item = Result<TwinSetSpec>>> {
        let imported = self.store.setting_ids(TWIN_SET, by)?.into_iter();
        Ok(imported.map(|id| self.with_conditions(self.store.setting_at(id)?)).chain(plan.simulated().map(Ok)))
    }

    /// The twin sets are in the order in which they came into the folder.
    pub fn specs(&self, plan: &Plan) -> Result<impl Iterator<Item = Result<TwinSetSpec>>> {
        self.grouped_specs(plan, None)
    }

    /// The twin sets are in the order in which they came into the folder.
    pub fn twin_sets(&self, plan: &Plan) -> Result<impl Iterator<Item = Result<TwinSet>>> {
        Ok(self.specs(plan)?.map(|spec| self.twin_set(spec?)))
    }

    /// Keeps one simulator's sets of one scenario together, which a [`ClusteredMean`](crate::stats::ClusteredMean)
    /// needs.
    pub fn twin_sets_by_scenario(&self, plan: &Plan) -> Result<impl Iterator<Item = Result<TwinSet>>> {
        Ok(self.grouped_specs(plan, Some("$.scenario.name"))?.map(|spec| self.twin_set(spec?)))
    }

    /// The spec of an imported set, as the folder has it, with no conditions.
    pub fn imported_spec(&self, id: &str) -> Result<Option<TwinSetSpec>> {
        self.store.setting(TWIN_SET, id)
    }

    /// The coverage of all the folder's twin sets, simulated or imported.
    pub fn coverage(&self, plan: &Plan) -> Result<Coverage> {
        let mut coverage = plan.coverage();
        if plan.is_imported {
            for spec in self.specs(plan)? {
                let spec = spec?;
                coverage.add(&spec.scenario, spec.conditions.iter().copied(), spec.needs_checks());
            }
        }
        Ok(coverage)
    }

    /// Returns a function that finds an imported set, or one of the first simulator's, by its id.
    pub fn spec_finder(&self, plan: &Plan) -> impl Fn(&str) -> Result<Option<TwinSetSpec>> {
        let simulated: HashMap<_, _> = plan
            .scenario_seeds()
            .map(|(scenario, seed)| (Plan::twin_set_id(scenario, seed, false), (scenario, seed)))
            .collect();
        move |id| match simulated.get(id) {
            Some((scenario, seed)) => Ok(Some(plan.spec(scenario, *seed, 0))),
            None => self.imported_spec(id)?.map(|spec| self.with_conditions(spec)).transpose(),
        }
    }
}
