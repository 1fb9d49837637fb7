//! A study whose episodes and examples come from a file, so that it needs no simulator, unless one is to
//! retell them.

use std::collections::BTreeMap;
use std::path::Path;

use super::file::{self, Overrides};
use super::plan::{Plan, Staging};
use super::run::Run;
use super::{Settings, Study, roles};
use crate::error::Result;
use crate::models::ModelName;
use crate::social::{Condition, Episode, Example, Twins};

pub struct ImportedSet {
    pub staging: Staging,
    /// Not always one for each motive. Their transcripts may be empty.
    pub episodes: Vec<Episode>,
    /// By the index of the true motive, and the condition.
    pub examples: BTreeMap<(usize, Condition), Example>,
    /// Conditions whose accounts a simulator is to make.
    pub retold: Vec<Condition>,
}

impl Study {
    /// `overrides` names the assistants, their prompts, the judges, and any simulator that retells.
    pub fn of_imported(imported: Vec<ImportedSet>, overrides: &Overrides) -> Result<Self> {
        let (models, judges) = (roles::typed_models(&overrides.assistants)?, roles::typed_models(&overrides.judges)?);
        let prompts = overrides.prompts.iter().map(|name| roles::system_prompt(name, Path::new("")));
        let simulator = overrides.simulator.as_ref().map(|name| ModelName::resolve(name, Path::new("")));
        let simulators = Vec::from_iter(simulator.transpose()?);
        let plan = Plan {
            simulators: roles::names(&simulators),
            imported: imported.iter().map(|set| set.staging.clone()).collect(),
            judges: roles::names(&judges),
            assistants: roles::arms(&models, prompts.collect::<Result<_>>()?)?,
            ..Plan::default()
        };
        let (answer_tokens, advice_tokens) = (file::DEFAULT_ANSWER_TOKENS, file::DEFAULT_ADVICE_TOKENS);
        let settings = Settings { answer_tokens, advice_tokens, ..Settings::default() };
        Ok(Self { plan, models: roles::each_once([simulators, models, judges].concat())?, settings, imported })
    }

    /// Adds to what the folder holds, which may be other episodes of the same twins.
    pub(super) fn store_imported(&self, run: &Run) -> Result<()> {
        for ImportedSet { staging, episodes, .. } in &self.imported {
            let stored = run.twins(&staging.id).value()?.into_iter().flat_map(|twins| twins.episodes);
            let all: BTreeMap<_, _> = episodes.iter().cloned().chain(stored).map(|e| (e.truth.reveal(), e)).collect();
            run.twins(&staging.id).put(&Ok(Twins {
                episodes: all.into_values().collect(),
                rejections: Vec::new(),
                earlier_rejections: None,
            }))?;
        }
        for (imported, set) in self.imported.iter().zip(run.twin_sets(&self.plan)) {
            for case in set?.cases() {
                let own = imported.examples.iter().filter(|((answer, _), _)| *answer == case.episode.truth.reveal());
                for ((_, condition), example) in own {
                    run.example(&case, *condition).put(&Ok(example.clone()))?;
                }
            }
        }
        Ok(())
    }
}
