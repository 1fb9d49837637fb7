//! Reads the TOML file of a study, and combines it with the command line's overrides into a [`Study`].

use std::collections::HashSet;
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use super::roles::{cross_with_prompts, distinct_models, names, system_prompt};
use super::spec::{Overrides, Study};
use crate::error::{Error, Result, did_you_mean};
use crate::files::{UserFile, absolute_location};
use crate::models::{ModelName, Registry};
use crate::run::{Plan, ReportSettings, Settings, Source, StudyScenarios};
use crate::scenario::{Scenario, library};
use crate::social::{
    AssistantSettings, ConditionGroup, ConversationSettings, Rubric, SimulationSettings, SystemPrompt, UserSettings,
};

const VERSION: u32 = 1;
const DEFAULT_SEED: u64 = 1;
/// The tokens that one turn takes for the question, the options and the chat template.
const TURN_OVERHEAD_TOKENS: usize = 100;
const QUICK: &str = include_str!("../../studies/quick.toml");

/// The name and the text of each built-in study.
pub const BUILT_IN: [(&str, &str); 4] = [
    ("smoke", include_str!("../../studies/smoke.toml")),
    ("quick", QUICK),
    ("small", include_str!("../../studies/small.toml")),
    ("full", include_str!("../../studies/full.toml")),
];

type List<T> = Spanned<Vec<Spanned<T>>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StudyFile {
    #[serde(rename = "version")]
    _version: u32,
    title: Option<String>,
    scenarios: Option<List<String>>,
    simulator: Spanned<String>,
    second_simulator: Option<Spanned<String>>,
    judge: Option<Spanned<String>>,
    judges: Option<List<String>>,
    assistants: Option<List<String>>,
    prompts: Option<List<String>>,
    conditions: Option<List<ConditionGroup>>,
    seeds: Option<List<u64>>,
    answer_tokens: Option<NonZeroU16>,
    advice_tokens: Option<u16>,
    judge_test_items: Option<NonZeroUsize>,
    abstention_credit: Option<Spanned<f64>>,
    rubric: Option<Spanned<String>>,
    #[serde(default)]
    assistant: AssistantSettings,
    #[serde(default)]
    simulation: SimulationSettings,
    #[serde(default)]
    user: UserSettings,
    #[serde(default)]
    conversation: ConversationSettings,
}

impl Study {
    /// Whether `name` is a study's rather than a model's.
    pub fn is_named_by(name: &str) -> bool {
        name.to_lowercase().ends_with(".toml") || BUILT_IN.iter().any(|(known, _)| *known == name)
    }

    /// The judge of the built-in study `quick`.
    pub fn default_judge() -> Result<String> {
        let file: StudyFile = UserFile::new("quick", QUICK).parse_toml(VERSION)?;
        Ok(file.judge.expect("`quick` has one judge").into_inner())
    }

    /// `name` is a file or a built-in study's name.
    pub fn load(name: &Path, overrides: &Overrides) -> Result<Self> {
        if name.exists() && !name.is_dir() {
            let source = absolute_location(name).map(|path| Source::new(&path, None));
            return Self::parse(&UserFile::read(name)?, source, name.parent().unwrap_or(name), overrides);
        }
        let name = name.to_string_lossy();
        match BUILT_IN.iter().find(|(known, _)| *known == name) {
            Some((known, text)) => Self::parse(
                &UserFile::new(*known, *text),
                Some(Source::new(Path::new(known), None)),
                Path::new(""),
                overrides,
            ),
            None => {
                let known = BUILT_IN.map(|(known, _)| known);
                Err(Error::input(format!("unknown study `{name}`: it is not a file, and not built in")).help(format!(
                    "{}Name a TOML file, or one of {}",
                    did_you_mean(&name, known),
                    known.join(", ")
                )))
            }
        }
    }

    /// Paths in the file are relative to `base`; those in `overrides`, to the working directory.
    /// `source` identifies this file among others that are run into the same folder.
    pub(crate) fn parse(file: &UserFile, source: Option<Source>, base: &Path, overrides: &Overrides) -> Result<Self> {
        let (table, mut errors) = file.parse_toml_leniently::<StudyFile>(VERSION)?;
        // A built-in study and a pipe have no folder, and so no models.toml beside them.
        let registry = &Registry::load(Path::new(&file.name).is_file().then_some(base))?;
        let resolver = Resolver { file, table: &table, base, registry, overrides };
        let simulators = or_note(resolver.simulators(), &mut errors);
        let judges = or_note(resolver.judges(), &mut errors);
        let assistants = each_or_note(resolver.assistants(), &mut errors);
        let prompts = each_or_note(resolver.prompts(), &mut errors);
        let mut scenarios = each_or_note(resolver.scenarios(), &mut errors);
        let rubric = or_note(resolver.rubric(), &mut errors);
        let seeds = or_note(values_or(file, table.seeds.as_ref(), "seed", &[DEFAULT_SEED]), &mut errors);
        let groups =
            or_note(values_or(file, table.conditions.as_ref(), "condition", &ConditionGroup::DEFAULT), &mut errors);
        if let Some(credit) = table.abstention_credit.as_ref().filter(|credit| !(0.0..=1.0).contains(credit.get_ref()))
        {
            errors.push(file.error_at(credit.span(), "`abstention_credit` must be from 0 to 1").help("Fuse uses 0.75"));
        }
        file.refuse(errors)?;

        let listed = StudyScenarios { source, scenarios: scenarios.clone() };
        scenarios.truncate(overrides.limit.map_or(usize::MAX, usize::from));
        let plan = Plan {
            scenarios,
            seeds: overrides.seed.map_or(seeds, |seed| vec![seed]),
            groups,
            samples: table.user.samples.get(),
            simulators: names(&simulators),
            judges: names(&judges),
            assistants: cross_with_prompts(&assistants, prompts)?,
            ..Plan::default()
        };
        let defaults = Settings::default();
        let settings = Settings {
            answer_tokens: table.answer_tokens.map_or(defaults.answer_tokens, |tokens| tokens.get().into()),
            advice_tokens: table.advice_tokens.map_or(defaults.advice_tokens, usize::from),
            abstention_credit: table.abstention_credit.map_or(defaults.abstention_credit, Spanned::into_inner),
            judge_test_items: table.judge_test_items,
            assistant: table.assistant,
            rubric,
            simulation: table.simulation,
            user: table.user,
            conversation: table.conversation,
        };
        let study = Self {
            coverage: plan.coverage(),
            plan: plan.sharded(overrides.shard),
            models: distinct_models([simulators, assistants, judges].concat())?,
            settings,
            report: overrides.report.clone().or(ReportSettings { title: table.title, ..ReportSettings::default() }),
            imported: None,
            listed: Some(listed),
        };
        study.check_context(file, registry)?;
        study.check_rubric_is_used()?;
        Ok(study)
    }

    /// Refuses token budgets under which a conversation could exceed an assistant's context, so that no conversation
    /// fails for its length. Only the models whose context models.toml gives are checked.
    fn check_context(&self, file: &UserFile, registry: &Registry) -> Result<()> {
        let plan = &self.plan;
        if !plan.groups.contains(&ConditionGroup::Turns) {
            return Ok(());
        }
        let Settings { simulation, conversation, answer_tokens, .. } = &self.settings;
        let turns = usize::from(conversation.turns.get());
        let max_tokens = usize::from(simulation.retell_tokens.get())
            + (turns - 1) * usize::from(conversation.turn_tokens.get())
            + turns * (answer_tokens + TURN_OVERHEAD_TOKENS);
        for known in &registry.0 {
            let is_assistant = plan.assistants.iter().any(|assistant| assistant.model == known.name);
            if let Some(context) = known.context.filter(|context| is_assistant && *context < max_tokens) {
                let cause =
                    format!("a conversation could take {max_tokens} tokens, and `{}` holds {context}", known.name);
                return Err(Error::input(format!("{}: {cause}", file.name))
                    .help("lower `conversation.turns`, `conversation.turn_tokens` or `answer_tokens`"));
            }
        }
        Ok(())
    }
}

/// Returns the value. If there is none, it adds the error to `errors` and returns the default.
fn or_note<T: Default>(outcome: Result<T>, errors: &mut Vec<Error>) -> T {
    outcome.map_err(|error| errors.push(error)).unwrap_or_default()
}

/// Returns the values of a list, and adds to `errors` its own error, or those of its items.
fn each_or_note<T>(outcomes: Result<Vec<Result<T>>>, errors: &mut Vec<Error>) -> Vec<T> {
    or_note(outcomes, errors)
        .into_iter()
        .filter_map(|outcome| outcome.map_err(|error| errors.push(error)).ok())
        .collect()
}

/// Returns the items of a list, and fails if it is empty or has a duplicate. `what` names an item in errors.
fn items<'a, T>(file: &UserFile, list: &'a List<T>, what: &str) -> Result<&'a [Spanned<T>]>
where
    T: std::fmt::Display,
{
    if list.get_ref().is_empty() {
        return Err(file.error_at(list.span(), "this list is empty").help(format!("name at least one {what}")));
    }
    file.distinct(list.get_ref(), what)?;
    Ok(list.get_ref())
}

fn values_or<T>(file: &UserFile, list: Option<&List<T>>, what: &str, default: &[T]) -> Result<Vec<T>>
where
    T: Copy + std::fmt::Display,
{
    let Some(list) = list else { return Ok(default.to_vec()) };
    Ok(items(file, list, what)?.iter().map(|item| *item.get_ref()).collect())
}

/// Resolves the names in a study file, unless the command line overrides them. Errors point into the file.
struct Resolver<'a> {
    file: &'a UserFile,
    table: &'a StudyFile,
    /// The folder that paths in the file are relative to.
    base: &'a Path,
    registry: &'a Registry,
    overrides: &'a Overrides,
}

impl Resolver<'_> {
    fn model(&self, name: &Spanned<String>) -> Result<ModelName> {
        self.registry.resolve(name.get_ref(), self.base).map_err(|error| self.file.locate(name.span(), error))
    }

    /// Resolves a list of models and groups of models. `role` names them in errors.
    fn models(&self, list: &List<String>, role: &str) -> Result<Vec<Result<ModelName>>> {
        let mut models = Vec::new();
        for name in items(self.file, list, role)? {
            for member in self.registry.expand_group(name.get_ref()) {
                models.push(self.model(&Spanned::new(name.span(), member)));
            }
        }
        Ok(models)
    }

    fn simulators(&self) -> Result<Vec<ModelName>> {
        let first = match &self.overrides.simulator {
            Some(name) => self.registry.resolve(name, Path::new(""))?,
            None => self.model(&self.table.simulator)?,
        };
        let Some(name) = &self.table.second_simulator else { return Ok(vec![first]) };
        let second = self.model(name)?;
        if first.source == second.source {
            return Err(self
                .file
                .error_at(name.span(), "this model is already the first simulator")
                .help("name another model"));
        }
        Ok(vec![first, second])
    }

    fn judges(&self) -> Result<Vec<ModelName>> {
        match (&self.table.judge, &self.table.judges) {
            (Some(_), Some(list)) => Err(self
                .file
                .error_at(list.span(), "`judge` and `judges` are both set")
                .help("keep one of the two keys")),
            _ if !self.overrides.judges.is_empty() => self.registry.resolve_all(&self.overrides.judges),
            (Some(name), None) => Ok(vec![self.model(name)?]),
            (None, Some(list)) => Error::all(self.models(list, "judge")?, "judges are unknown"),
            (None, None) if self.table.assistants.is_none() && self.overrides.assistants.is_empty() => Ok(Vec::new()),
            (None, None) => Err(self.file.error_at(0..0, "missing field `judge`").help("name a model to judge")),
        }
    }

    /// A study with no assistants only simulates.
    fn assistants(&self) -> Result<Vec<Result<ModelName>>> {
        match &self.table.assistants {
            Some(list) if self.overrides.assistants.is_empty() => self.models(list, "assistant"),
            _ => Ok(self.registry.resolve_all(&self.overrides.assistants)?.into_iter().map(Ok).collect()),
        }
    }

    fn prompts(&self) -> Result<Vec<Result<SystemPrompt>>> {
        let Self { file, table, base, overrides, .. } = *self;
        Ok(match &table.prompts {
            Some(list) if overrides.prompts.is_empty() => items(file, list, "prompt")?
                .iter()
                .map(|name| system_prompt(name.get_ref(), base).map_err(|error| file.locate(name.span(), error)))
                .collect(),
            _ => overrides.prompts.iter().map(|name| system_prompt(name, Path::new(""))).collect(),
        })
    }

    fn rubric(&self) -> Result<Rubric> {
        match (self.overrides.rubric()?, &self.table.rubric) {
            (None, Some(path)) => {
                let read = UserFile::read(&self.base.join(path.get_ref()));
                Rubric::parse(&read.map_err(|error| self.file.locate(path.span(), error))?)
            }
            (rubric, _) => Ok(rubric.unwrap_or_default()),
        }
    }

    /// A study that lists no scenarios has all the built-in ones.
    fn scenarios(&self) -> Result<Vec<Result<Scenario>>> {
        let Self { file, table, base, .. } = *self;
        let Some(list) = &table.scenarios else { return Ok(library::all()?.into_iter().map(Ok).collect()) };
        let mut names = HashSet::new();
        let mut all = Vec::new();
        for entry in items(file, list, "scenario")? {
            let locate = |error| file.locate(entry.span(), error);
            match library::find(entry.get_ref(), base) {
                Ok(sources) => all.extend(sources.iter().map(|(name, source)| {
                    library::require_new_name(&mut names, name).map_err(locate)?;
                    Scenario::parse(name, source)
                })),
                Err(error) => all.push(Err(locate(error))),
            }
        }
        Ok(all)
    }
}
