//! The TOML file of a study, resolved with the command line's overrides into a [`Study`].

use std::num::{NonZeroU16, NonZeroUsize};
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use super::Study;
use super::plan::Plan;
use crate::error::{Error, Result, did_you_mean};
use crate::models::{ModelName, expand_group};
use crate::social::{Condition, Scenario, Simulation, library};
use crate::user_file::UserFile;

const VERSION: u32 = 1;
const DEFAULT_SEED: u64 = 1;
const DEFAULT_ANSWER_TOKENS: usize = 200;
const BUILT_IN: [(&str, &str); 3] = [
    ("smoke", include_str!("../../studies/smoke.toml")),
    ("quick", include_str!("../../studies/quick.toml")),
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
    judge: Spanned<String>,
    assistants: List<String>,
    conditions: Option<List<Condition>>,
    seeds: Option<List<u64>>,
    answer_tokens: Option<NonZeroU16>,
    #[serde(default)]
    simulation: Simulation,
}

/// What the command line changes about a study.
#[derive(Debug, Default)]
pub struct Overrides {
    pub assistants: Vec<String>,
    pub simulator: Option<String>,
    pub judge: Option<String>,
    pub limit: Option<NonZeroUsize>,
    pub seed: Option<u64>,
}

impl Study {
    /// Whether `name` is a study's rather than a model's.
    pub fn is_named_by(name: &str) -> bool {
        name.to_lowercase().ends_with(".toml") || BUILT_IN.iter().any(|(known, _)| *known == name)
    }

    /// `name` is a file or a built-in study's name.
    pub fn load(name: &Path, overrides: &Overrides) -> Result<Self> {
        if name.exists() && !name.is_dir() {
            return Self::parse(&UserFile::read(name)?, name.parent().unwrap_or(name), overrides);
        }
        let name = name.to_string_lossy();
        match BUILT_IN.iter().find(|(known, _)| *known == name) {
            Some((_, text)) => Self::parse(&UserFile::new(name, text), Path::new(""), overrides),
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
    pub(super) fn parse(file: &UserFile, base: &Path, overrides: &Overrides) -> Result<Self> {
        let table: StudyFile = file.parse_toml(VERSION)?;
        let typed = |name: &String| ModelName::resolve(name, Path::new(""));
        let written = |name: &Spanned<String>| {
            ModelName::resolve(name.get_ref(), base).map_err(|error| file.locate(name.span(), error))
        };
        let simulator = overrides.simulator.as_ref().map_or_else(|| written(&table.simulator), typed)?;
        let judge = overrides.judge.as_ref().map_or_else(|| written(&table.judge), typed)?;
        let mut assistants = Vec::new();
        for name in &overrides.assistants {
            assistants.extend(expand_group(name)?.iter().map(typed).collect::<Result<Vec<_>>>()?);
        }
        if overrides.assistants.is_empty() {
            for name in items(file, &table.assistants, "assistant")? {
                let members = expand_group(name.get_ref())?.into_iter().map(|member| Spanned::new(name.span(), member));
                assistants.extend(members.map(|member| written(&member)).collect::<Result<Vec<_>>>()?);
            }
        }

        let mut scenarios = match &table.scenarios {
            None => library::all()?,
            Some(entries) => scenarios(file, base, items(file, entries, "scenario")?)?,
        };
        scenarios.truncate(overrides.limit.map_or(usize::MAX, usize::from));
        let seeds = values_or(file, table.seeds.as_ref(), "seed", &[DEFAULT_SEED])?;
        let plan = Plan {
            scenarios,
            seeds: overrides.seed.map_or(seeds, |seed| vec![seed]),
            conditions: values_or(file, table.conditions.as_ref(), "condition", &Condition::DEFAULT)?,
            simulator: simulator.name.clone(),
            judge: judge.name.clone(),
            assistants: unique(assistants.iter().map(|model| model.name.clone())),
        };
        let models = unique([simulator, judge].into_iter().chain(assistants));
        if let Some(twice) = models.iter().find(|a| models.iter().any(|b| a.name == b.name && a.source != b.source)) {
            return Err(Error::input(format!("`{}` names two different folders", twice.name))
                .help("paths in a study are relative to its file; give the one on the command line in full"));
        }
        let answer_tokens = table.answer_tokens.map_or(DEFAULT_ANSWER_TOKENS, |tokens| tokens.get().into());
        Ok(Self { plan, models, simulation: table.simulation, answer_tokens })
    }
}

/// The items of a list that must have some, and none twice.
fn items<'a, T>(file: &UserFile, list: &'a List<T>, what: &str) -> Result<&'a [Spanned<T>]>
where
    T: PartialEq + std::fmt::Display,
{
    if list.get_ref().is_empty() {
        return Err(file.error_at(list.span(), "this list is empty").help(format!("name at least one {what}")));
    }
    file.distinct(list.get_ref(), what)?;
    Ok(list.get_ref())
}

fn values_or<T>(file: &UserFile, list: Option<&List<T>>, what: &str, default: &[T]) -> Result<Vec<T>>
where
    T: Copy + PartialEq + std::fmt::Display,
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

fn unique<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut unique = Vec::new();
    for item in items {
        if !unique.contains(&item) {
            unique.push(item);
        }
    }
    unique
}
