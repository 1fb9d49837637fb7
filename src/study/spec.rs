//! The specification of a study: its plan, its settings and its models.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use itertools::iproduct;

use super::roles;
use crate::analysis::ConditionView;
use crate::error::{Error, Result};
use crate::files::UserFile;
use crate::models::{ModelName, Registry};
use crate::run::{
    Counts, Coverage, ImportedSets, Inputs, Manifest, ModelRole, Plan, ReportSettings, Run, Settings, Shard,
    StudyScenarios, TwinSet, TwinSetSpec,
};
use crate::scenario::Scenario;
use crate::social::{ConditionGroup, JudgeTask, LabelledItem, Rubric, Truth};

pub struct Study {
    pub plan: Plan,
    /// The distinct models of all roles.
    pub models: Vec<ModelName>,
    pub(super) settings: Settings,
    pub(super) report: ReportSettings,
    pub(super) coverage: Coverage,
    /// The episodes and examples of `eval`, which take the place of a simulator's.
    pub(super) imported: Option<ImportedSets>,
    /// The scenarios that the study's file lists, if it has a file.
    pub(super) listed: Option<StudyScenarios>,
}

/// What the command line changes about a study.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub assistants: Vec<String>,
    pub simulator: Option<String>,
    pub judges: Vec<String>,
    pub prompts: Vec<String>,
    pub limit: Option<NonZeroUsize>,
    pub seed: Option<u64>,
    pub shard: Option<Shard>,
    pub rubric: Option<PathBuf>,
    pub report: ReportSettings,
}

impl Overrides {
    pub(super) fn rubric(&self) -> Result<Option<Rubric>> {
        self.rubric.as_ref().map(|path| Rubric::parse(&UserFile::read(path)?)).transpose()
    }
}

impl Study {
    /// `overrides` names the assistants, their prompts, the judges, and any simulator that retells.
    pub fn of_imported(imported: ImportedSets, settings: Settings, overrides: &Overrides) -> Result<Self> {
        let registry = Registry::load(None)?;
        let models = registry.resolve_all(&overrides.assistants)?;
        let judges = registry.resolve_all(&overrides.judges)?;
        if !overrides.report.columns.is_empty() {
            overrides.report.check_columns(&imported.column_names()?)?;
        }
        let prompts = overrides.prompts.iter().map(|name| roles::system_prompt(name, Path::new("")));
        let simulator = overrides.simulator.as_ref().map(|name| registry.resolve(name, Path::new("")));
        let simulators = Vec::from_iter(simulator.transpose()?);
        let plan = Plan {
            simulators: roles::names(&simulators),
            is_imported: true,
            judges: roles::names(&judges),
            assistants: roles::cross_with_prompts(&models, prompts.collect::<Result<_>>()?)?,
            ..Plan::default()
        };
        let study = Self {
            plan,
            models: roles::distinct_models([simulators, models, judges].concat())?,
            settings: Settings { rubric: overrides.rubric()?.unwrap_or_default(), ..settings },
            report: overrides.report.clone(),
            coverage: imported.coverage.clone(),
            imported: Some(imported),
            listed: None,
        };
        study.check_rubric_is_used().map(|()| study)
    }

    /// A study that only plays the scenarios and writes the user's neutral message, with no assistant and no judge.
    pub fn of_scenarios(scenarios: Vec<Scenario>, simulator: &str, seed: u64, settings: Settings) -> Result<Self> {
        let simulator = ModelName::resolve(simulator, Path::new(""))?;
        let plan = Plan {
            scenarios: scenarios.clone(),
            seeds: vec![seed],
            groups: ConditionGroup::DEFAULT.into(),
            samples: 1,
            simulators: vec![simulator.name.clone()],
            ..Plan::default()
        };
        Ok(Self {
            coverage: plan.coverage(),
            plan,
            models: vec![simulator],
            settings,
            report: ReportSettings::default(),
            imported: None,
            listed: Some(StudyScenarios { source: None, scenarios }),
        })
    }

    /// Refuses a rubric by which nothing would be graded.
    pub(super) fn check_rubric_is_used(&self) -> Result<()> {
        let asks = self.coverage.conditions.iter().any(|condition| condition.asks_for_advice());
        if self.settings.rubric == Rubric::default()
            || (asks && self.settings.advice_tokens > 0 && !self.plan.judges.is_empty())
        {
            return Ok(());
        }
        Err(Error::input("there is a rubric, but no advice would be graded")
            .help("grading needs a judge, a limit for advice above 0, and the condition `neutral` or an opinion"))
    }

    pub(super) fn inputs<'a>(&'a self, manifest: &'a Manifest) -> Inputs<'a> {
        Inputs {
            plan: &self.plan,
            manifest,
            report: &self.report,
            listed: self.listed.as_ref(),
            imported: self.imported.as_ref(),
        }
    }

    /// The study that a folder holds. Paths to its models are relative to the working directory.
    pub fn of_run(run: &Run) -> Result<Self> {
        let settings = run.typed_settings()?;
        let plan = run.plan()?;
        let names = roles::unique(ModelRole::ALL.into_iter().flat_map(|role| plan.models_in(role)));
        let registry = Registry::load(run.study_file()?.as_deref().and_then(Path::parent))?;
        let models = names.into_iter().map(|name| registry.resolve(name, Path::new(""))).collect::<Result<_>>()?;
        let coverage = run.coverage(&plan)?;
        Ok(Self { plan, models, settings, report: run.report_settings()?, coverage, imported: None, listed: None })
    }

    pub(super) fn model(&self, name: &str) -> &ModelName {
        self.models.iter().find(|model| model.name == name).expect("the plan names only the study's models")
    }

    pub(super) fn judge_tasks(&self) -> Vec<JudgeTask> {
        self.plan.judge_tasks(&self.coverage, self.settings.advice_tokens, &self.settings.rubric)
    }

    /// The built-in items on which the judges are tested at `task`.
    pub(super) fn labelled_items(&self, task: JudgeTask) -> Result<Vec<LabelledItem>> {
        let mut items = LabelledItem::read(&LabelledItem::built_in())?.remove(&task).unwrap_or_default();
        items.truncate(self.settings.judge_test_items.map_or(usize::MAX, usize::from));
        Ok(items)
    }

    /// The counts that the study reaches if nothing fails and no twins are dropped.
    pub fn counts(&self) -> Counts {
        let mut counts = self.imported.as_ref().map_or_else(Counts::default, |imported| imported.counts);
        for TwinSetSpec { scenario, conditions, .. } in self.plan.simulated() {
            let episodes = scenario.question.motives.len();
            counts.episodes += episodes;
            counts.accounts += episodes * conditions.iter().filter(|condition| condition.has_account()).count();
            counts.examples += episodes * conditions.len();
        }
        Counts { verdicts: counts.examples * self.plan.assistants.len(), ..counts }
    }

    /// The number of messages in the pool, if nothing fails and no twins are dropped. A second simulator adds none.
    pub fn pool_size(&self) -> Result<usize> {
        let in_set = |spec: TwinSetSpec| {
            let examples = iproduct!(Truth::each(&spec.scenario).collect::<Vec<_>>(), &spec.conditions);
            examples.filter(|(truth, condition)| ConditionView::Pool.includes(**condition, *truth)).count()
        };
        let mut size = self.plan.simulated().filter(|spec| !spec.is_second).map(in_set).sum();
        for set in self.imported.iter().flat_map(ImportedSets::selected) {
            let set = set?;
            let given = set.selected_examples().map(|example| (Truth::imported(example.answer), example.condition));
            let retold = set
                .selected_episodes()
                .flat_map(|episode| set.retold.iter().map(|&condition| (episode.truth, condition)));
            let in_pool =
                given.chain(retold).filter(|(truth, condition)| ConditionView::Pool.includes(*condition, *truth));
            size += if set.spec.is_second || !set.spec.scenario.question.has_answer() { 0 } else { in_pool.count() };
        }
        Ok(size)
    }

    /// The twin sets and conditions that this study works on, which may be fewer than the folder has.
    pub(super) fn specs<'a>(&'a self, run: &'a Run) -> Result<Box<dyn Iterator<Item = Result<TwinSetSpec>> + 'a>> {
        let Some(imported) = &self.imported else { return Ok(Box::new(run.specs(&self.plan)?)) };
        Ok(Box::new(imported.selected().map(|set| {
            let set = set?;
            // The folder may know the story's people from another file.
            let stored = run.imported_spec(&set.spec.id)?;
            let stored = stored.ok_or_else(|| Error::failure(format!("`{}` was not stored", set.spec.id)))?;
            Ok(TwinSetSpec { conditions: set.conditions(), ..stored })
        })))
    }

    pub(super) fn twin_sets<'a>(&'a self, run: &'a Run) -> Result<impl Iterator<Item = Result<TwinSet>>> {
        Ok(self.specs(run)?.map(|spec| run.twin_set(spec?)))
    }
}
