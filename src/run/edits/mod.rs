//! Brings a run folder up to date with inputs that have been edited. The results that depended on the former
//! input move to the archive, and the study then computes what is missing, as it does when it resumes.

mod cases;
pub mod imported;
mod stored;
mod versions;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use serde_json::{Value, json};

pub(super) use self::cases::check_versions;
use self::imported::ImportedSets;
use super::manifest::{ASSISTANT, LISTED_BY, Manifest, OWNER, RENDERED_PROMPT, RUBRIC, SCENARIO};
use super::plan::Plan;
use super::report_settings::ReportSettings;
use super::source::Source;
use super::{CONSULTATION, EPISODE_RESULTS, RULING, Run, TWINS};
use crate::error::{Error, Result};
use crate::scenario::Scenario;
use crate::social::Assistant;
use crate::store::{Archive, Scope, Setting};

/// A note names at most this many of the things that it counts.
const MAX_NAMED: usize = 3;

/// All the scenarios of a study file, including those that `--limit` leaves out.
pub struct StudyScenarios {
    /// The study file, or `None` if it was a pipe.
    pub source: Option<Source>,
    pub scenarios: Vec<Scenario>,
}

/// What one command brings to a folder.
pub struct Inputs<'a> {
    pub plan: &'a Plan,
    pub manifest: &'a Manifest,
    pub report: &'a ReportSettings,
    /// The scenarios of its study file, for `run`.
    pub listed: Option<&'a StudyScenarios>,
    /// The examples of its files, for `eval`.
    pub imported: Option<&'a ImportedSets>,
}

impl Run {
    /// Stores a command's inputs, and archives the results of those that have changed, in one transaction.
    pub fn store_inputs(&self, inputs: &Inputs, check_interrupt: &dyn Fn() -> Result<()>) -> Result<Edits> {
        self.store.transaction(|| {
            let mut editor = Editor::new(self)?;
            if let Some(listed) = inputs.listed {
                editor.update_scenarios(listed)?;
            }
            editor.update_owners(inputs.plan)?;
            editor.update_prompts(&inputs.plan.assistants)?;
            editor.update_rubric(&inputs.manifest.0)?;
            self.pin(&inputs.manifest.0)?;
            self.update_report_settings(inputs.report)?;
            if let Some(imported) = inputs.imported {
                editor.update_cases(imported, check_interrupt)?;
            }
            editor.finish(&inputs.plan.assistants)
        })
    }
}

fn absolute_folder(run: &Run) -> Result<PathBuf> {
    run.folder().canonicalize().map_err(|error| Error::in_file(run.folder(), error))
}

/// A count of things of one kind, with the names of the first few for a note to the user.
#[derive(Default)]
struct NamedCount {
    count: usize,
    names: Vec<String>,
}

impl NamedCount {
    fn add(&mut self, name: &str, count: usize) {
        self.count += count;
        if count > 0 && self.names.len() <= MAX_NAMED {
            self.names.push(format!("`{name}`"));
        }
    }

    /// Returns a phrase such as "2 examples changed (`t1`, `t7`)", or `None` if the count is 0.
    fn describe(&self, noun: &str, verb: &str) -> Option<String> {
        let named = self.names.get(..MAX_NAMED).unwrap_or(&self.names).join(", ");
        let more = if self.names.len() > MAX_NAMED { " and more" } else { "" };
        (self.count > 0).then(|| format!("{} {verb} ({named}{more})", counted(self.count, noun)))
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[derive(Default)]
struct Changes {
    changed: NamedCount,
    removed: NamedCount,
}

/// One command's edits to a run. It must be used inside a transaction.
pub struct Editor<'a> {
    run: &'a Run,
    /// The run's folder, as an absolute path.
    folder: PathBuf,
    archive: Archive<'a>,
    scenarios: Changes,
    /// Scenarios that another shard has now.
    moved: NamedCount,
    prompts: Changes,
    examples: Changes,
    /// The number of changed examples that the command does not score.
    unselected: usize,
    /// How many examples stay from each file that the command does not name.
    other_files: BTreeMap<Option<Source>, usize>,
    notes: Vec<String>,
}

/// The outcome of a command's edits.
pub struct Edits {
    pub superseded_verdicts: u32,
    /// Sentences for the user.
    pub notes: Vec<String>,
}

impl<'a> Editor<'a> {
    pub fn new(run: &'a Run) -> Result<Self> {
        Ok(Self {
            run,
            folder: absolute_folder(run)?,
            archive: run.store.archive()?,
            scenarios: Changes::default(),
            moved: NamedCount::default(),
            prompts: Changes::default(),
            examples: Changes::default(),
            unselected: 0,
            other_files: BTreeMap::new(),
            notes: Vec::new(),
        })
    }

    /// Updates the folder's scenarios that have changed, and takes out those that their study no longer lists.
    pub fn update_scenarios(&mut self, listed: &StudyScenarios) -> Result<()> {
        let store = &self.run.store;
        let names: HashSet<_> = listed.scenarios.iter().map(|scenario| &scenario.name).collect();
        let source = listed.source.as_ref().map(|source| source.relative_to(&self.folder));
        for (name, listed_by) in store.settings::<(String, Source)>(LISTED_BY)? {
            if source.as_ref().is_some_and(|source| source.is_same(&listed_by)) && !names.contains(&name) {
                let was_run = store.setting::<Value>(SCENARIO, &name)?.is_some();
                self.scenarios.removed.add(&name, was_run.into());
                self.archive_scenario(&name)?;
                for kind in [SCENARIO, OWNER, LISTED_BY] {
                    self.archive.move_setting(kind, &name)?;
                }
            }
        }
        for scenario in &listed.scenarios {
            let name = &scenario.name;
            if store.setting::<Value>(SCENARIO, name)?.is_some_and(|stored| stored != json!(scenario)) {
                self.scenarios.changed.add(name, 1);
                self.archive_scenario(name)?;
                self.archive.copy_setting(SCENARIO, name)?;
                store.set(SCENARIO, name, scenario)?;
            }
            if let Some(source) = &source {
                store.set(LISTED_BY, name, &(name, source))?;
            }
        }
        let mut others = NamedCount::default();
        for scenario in store.settings::<Scenario>(SCENARIO)? {
            others.add(&scenario.name, (!names.contains(&scenario.name)).into());
        }
        if let Some(others) = others.describe("scenario", "that this study does not list") {
            self.notes.push(format!("the scores also cover {others}"));
        }
        Ok(())
    }

    /// Archives the scenarios whose shard has changed. Adding or removing a scenario moves all those after it.
    pub fn update_owners(&mut self, plan: &Plan) -> Result<()> {
        let Some(shard) = plan.shard else { return Ok(()) };
        for (position, Scenario { name, .. }) in plan.scenarios.iter().enumerate() {
            let stored = self.run.store.setting::<(String, usize)>(OWNER, name)?;
            if let Some((_, former)) = stored.filter(|(_, former)| *former != shard.owner(position)) {
                self.moved.add(name, (former == shard.index).into());
                self.archive_scenario(name)?;
                self.archive.move_setting(OWNER, name)?;
            }
        }
        Ok(())
    }

    fn archive_scenario(&self, name: &str) -> Result<()> {
        self.archive.move_results(&[TWINS], Scope::Under(name))?;
        self.archive.move_results(&EPISODE_RESULTS, Scope::Under(name))
    }

    /// A prompt's name stands for one text, so an edit reaches every model that was run under it.
    pub fn update_prompts(&mut self, assistants: &[Assistant]) -> Result<()> {
        let mut changed = HashSet::new();
        for stored in self.run.store.settings::<Assistant>(ASSISTANT)? {
            let mut prompts = assistants.iter().map(|assistant| &assistant.prompt);
            let Some(prompt) = prompts.find(|new| new.name == stored.prompt.name && **new != stored.prompt) else {
                continue;
            };
            if changed.insert(&prompt.name) {
                self.prompts.changed.add(&prompt.name, 1);
            }
            self.archive.move_results(&EPISODE_RESULTS, Scope::Assistant(&stored.name))?;
            self.archive.move_setting(RENDERED_PROMPT, &stored.name)?;
            self.archive.copy_setting(ASSISTANT, &stored.name)?;
            self.run.store.set(ASSISTANT, &stored.name, &Assistant::new(&stored.model, prompt))?;
        }
        Ok(())
    }

    /// Archives all rulings if the rubric among `settings` is another than the folder's.
    pub fn update_rubric(&mut self, settings: &[Setting]) -> Result<()> {
        let Some(new) = settings.iter().find(|setting| setting.kind == RUBRIC) else { return Ok(()) };
        if self.run.conflict(new)?.is_some() {
            self.archive.move_results(&[RULING], Scope::All)?;
            self.archive.move_setting(RUBRIC, "")?;
            let note = "the rubric changed, so the judge rules again; what this command leaves out has no rulings until you run it";
            self.notes.push(note.into());
        }
        Ok(())
    }

    /// Describes the edits for the user. `assistants` are those that the command goes on to run.
    pub fn finish(self, assistants: &[Assistant]) -> Result<Edits> {
        let Self { archive, scenarios, moved, prompts, examples, unselected, other_files, mut notes, .. } = self;
        for (source, count) in other_files {
            let unknown = "a pipe or an earlier release; a new folder would leave them out";
            let source = source.map_or(unknown.into(), |source| source.to_string());
            notes.push(format!("the scores also cover {} from {source}", counted(count, "example")));
        }
        let kinds = [("scenario", scenarios), ("prompt", prompts), ("example", examples)];
        let mut edits = Vec::from_iter(moved.describe("scenario", "moved to another shard"));
        for (noun, Changes { changed, removed }) in &kinds {
            edits.extend(changed.describe(noun, "changed and will be recomputed"));
            edits.extend(removed.describe(noun, "left the input and will not be scored"));
        }
        if edits.is_empty() {
            return Ok(Edits { superseded_verdicts: 0, notes });
        }
        let verdicts = archive.counts_by_assistant(CONSULTATION)?;
        let superseded_verdicts = verdicts.iter().map(|(_, count)| count).sum();
        edits.push(format!("set aside {}", counted(superseded_verdicts as usize, "earlier verdict")));
        notes.push(edits.join("; "));
        if unselected > 0 {
            let examples = counted(unselected, "changed example");
            notes.push(format!("--limit or --condition leaves out {examples}, for a later command to score"));
        }
        let has_changes = kinds.iter().any(|(_, changes)| changes.changed.count > 0);
        for (name, _) in verdicts {
            if has_changes && assistants.iter().all(|assistant| assistant.name != name) {
                notes.push(format!("`{name}` has no verdicts on what changed until you run it again"));
            }
        }
        Ok(Edits { superseded_verdicts, notes })
    }
}
