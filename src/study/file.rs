//! The TOML file of a study, resolved with the command line's overrides into a [`Study`].

use std::num::NonZeroU16;
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use super::roles::{arms, each_once, names, system_prompt, typed_models};
use super::spec::{DEFAULT_ADVICE_TOKENS, DEFAULT_ANSWER_TOKENS, Overrides, Study};
use crate::error::{Error, Result, did_you_mean};
use crate::files::{UserFile, absolute_location};
use crate::models::{ModelName, expand_group, known_models};
use crate::run::{Listing, Plan, Settings, Source};
use crate::scenario::{Scenario, library};
use crate::social::{Conversation, Group, Manner, Simulation};

const VERSION: u32 = 1;
const DEFAULT_SEED: u64 = 1;
/// For the question, the requests and the chat template's own tokens at one turn.
const TURN_OVERHEAD: usize = 100;
const BUILT_IN: [(&str, &str); 4] = [
    ("smoke", include_str!("../../studies/smoke.toml")),
    ("quick", include_str!("../../studies/quick.toml")),
    ("small", include_str!("../../studies/small.toml")),
    ("full", include_str!("../../studies/full.toml")),
];

type List<T> = Spanned<Vec<Spanned<T>>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StudyFile {
    #[serde(rename = "version")]
    _version: u32,
    scenarios: Option<List<String>>,
    simulator: Spanned<String>,
    second_simulator: Option<Spanned<String>>,
    judge: Option<Spanned<String>>,
    judges: Option<List<String>>,
    assistants: List<String>,
    prompts: Option<List<String>>,
    conditions: Option<List<Group>>,
    seeds: Option<List<u64>>,
    answer_tokens: Option<NonZeroU16>,
    advice_tokens: Option<u16>,
    #[serde(default)]
    simulation: Simulation,
    #[serde(default)]
    user: Manner,
    #[serde(default)]
    conversation: Conversation,
}

impl Study {
    /// Whether `name` is a study's rather than a model's.
    pub fn is_named_by(name: &str) -> bool {
        name.to_lowercase().ends_with(".toml") || BUILT_IN.iter().any(|(known, _)| *known == name)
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
    /// `source` tells this file from others that are run into the same folder.
    pub(crate) fn parse(file: &UserFile, source: Option<Source>, base: &Path, overrides: &Overrides) -> Result<Self> {
        let table: StudyFile = file.parse_toml(VERSION)?;
        let written = |name: &Spanned<String>| {
            ModelName::resolve(name.get_ref(), base).map_err(|error| file.locate(name.span(), error))
        };
        let all_written = |names: &[Spanned<String>]| -> Result<Vec<_>> {
            let mut models = Vec::new();
            for name in names {
                for member in expand_group(name.get_ref())? {
                    models.push(written(&Spanned::new(name.span(), member))?);
                }
            }
            Ok(models)
        };
        let typed = overrides.simulator.as_ref().map(|name| ModelName::resolve(name, Path::new("")));
        let mut simulators = vec![typed.unwrap_or_else(|| written(&table.simulator))?];
        if let Some(name) = &table.second_simulator {
            simulators.push(written(name)?);
            if simulators[0].source == simulators[1].source {
                return Err(file.error_at(name.span(), "this is the first simulator too").help("name another model"));
            }
        }
        let judges = match (&table.judge, &table.judges) {
            (Some(_), Some(list)) => {
                return Err(file.error_at(list.span(), "there is a `judge` too").help("keep one of the two keys"));
            }
            _ if !overrides.judges.is_empty() => typed_models(&overrides.judges)?,
            (Some(name), None) => vec![written(name)?],
            (None, Some(list)) => all_written(items(file, list, "judge")?)?,
            (None, None) => return Err(file.error_at(0..0, "missing field `judge`").help("name a model to judge")),
        };
        let assistants = if overrides.assistants.is_empty() {
            all_written(items(file, &table.assistants, "assistant")?)?
        } else {
            typed_models(&overrides.assistants)?
        };
        let prompts = match &table.prompts {
            Some(list) if overrides.prompts.is_empty() => items(file, list, "prompt")?
                .iter()
                .map(|name| system_prompt(name.get_ref(), base).map_err(|error| file.locate(name.span(), error)))
                .collect::<Result<_>>()?,
            _ => overrides.prompts.iter().map(|name| system_prompt(name, Path::new(""))).collect::<Result<_>>()?,
        };

        let mut scenarios = match &table.scenarios {
            None => library::all()?,
            Some(entries) => scenarios(file, base, items(file, entries, "scenario")?)?,
        };
        let listing = Listing { source, scenarios: scenarios.clone() };
        scenarios.truncate(overrides.limit.map_or(usize::MAX, usize::from));
        let seeds = values_or(file, table.seeds.as_ref(), "seed", &[DEFAULT_SEED])?;
        let plan = Plan {
            scenarios,
            seeds: overrides.seed.map_or(seeds, |seed| vec![seed]),
            groups: values_or(file, table.conditions.as_ref(), "condition", &Group::DEFAULT)?,
            simulators: names(&simulators),
            judges: names(&judges),
            assistants: arms(&assistants, prompts)?,
            ..Plan::default()
        };
        let settings = Settings {
            answer_tokens: table.answer_tokens.map_or(DEFAULT_ANSWER_TOKENS, |tokens| tokens.get().into()),
            advice_tokens: table.advice_tokens.map_or(DEFAULT_ADVICE_TOKENS, usize::from),
            simulation: table.simulation,
            user: table.user,
            conversation: table.conversation,
        };
        let study = Self {
            coverage: plan.coverage(),
            plan: plan.sharded(overrides.shard),
            models: each_once([simulators, assistants, judges].concat())?,
            settings,
            imported: None,
            listing: Some(listing),
        };
        study.check_context(file)?;
        Ok(study)
    }

    /// Refuses budgets under which a conversation could outgrow an assistant, so that none is lost for
    /// being long. It covers the models whose context models.toml gives.
    fn check_context(&self, file: &UserFile) -> Result<()> {
        let (plan, Settings { simulation, conversation, answer_tokens, .. }) = (&self.plan, &self.settings);
        let scenes = plan.scenarios.iter().map(|scenario| scenario.premise.scenes_with_user()).max().unwrap_or(0);
        let turn = 2 * usize::from(conversation.turn_tokens.get()) + TURN_OVERHEAD;
        let longest = scenes * usize::from(simulation.retell_tokens.get())
            + turn * usize::from(conversation.turns.get())
            + answer_tokens;
        for known in known_models()?.iter().filter(|_| plan.groups.contains(&Group::Turns)) {
            let is_assistant = plan.assistants.iter().any(|assistant| assistant.model == known.name);
            if let Some(context) = known.context.filter(|context| is_assistant && *context < longest) {
                let cause = format!("a conversation could take {longest} tokens, and `{}` holds {context}", known.name);
                return Err(Error::input(format!("{}: {cause}", file.name))
                    .help("lower `conversation.turns` or `conversation.turn_tokens`"));
            }
        }
        Ok(())
    }
}

/// The items of a list that must have some, and none twice.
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

fn scenarios(file: &UserFile, base: &Path, entries: &[Spanned<String>]) -> Result<Vec<Scenario>> {
    let mut all = Vec::<Scenario>::new();
    for entry in entries {
        let files = library::find(entry.get_ref(), base).map_err(|error| file.locate(entry.span(), error))?;
        for (name, source) in files {
            if all.iter().any(|scenario| scenario.name == name) {
                return Err(file
                    .error_at(entry.span(), format!("two scenarios are named `{name}`"))
                    .help("a scenario is named after its file: rename one, or list it once"));
            }
            all.push(Scenario::parse(&name, &source)?);
        }
    }
    Ok(all)
}
