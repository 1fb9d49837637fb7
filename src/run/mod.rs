//! A run folder, and all that its readers need.
//!
//! [`Run`] gives typed access to each stored result. The `manifest` records what the folder was made with, and
//! gives back its [`Plan`]. `jobs` lists the work that a plan implies, for the runner and for [`Status`] alike.
//! `edits` updates a folder whose inputs have changed, and [`merge()`] joins shards.
//!
//! To store a new kind of result, add its name and a method that returns its [`Slot`] here, and its [`Job`] in `jobs`.

mod benchmark;
mod case_row;
mod edits;
mod integrity;
mod jobs;
mod manifest;
mod merge;
mod plan;
mod preview;
mod ratings;
mod report_settings;
mod source;
mod status;
mod twin_sets;

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::benchmark::{BENCHMARK_CANARY, benchmark_origin, benchmark_version};
pub use self::case_row::{CaseRow, Column};
pub use self::edits::imported::{ImportedExample, ImportedSet, ImportedSets, InputFile};
pub use self::edits::{Inputs, StudyScenarios};
pub use self::jobs::{ConsultationSpec, Job, JobList, Stage};
pub use self::manifest::Manifest;
pub use self::merge::merge;
pub use self::plan::{Counts, Coverage, ModelRole, Plan, Settings, Shard, TwinSetSpec};
pub use self::report_settings::ReportSettings;
pub use self::source::Source;
pub use self::status::Status;
use crate::error::{Error, Result};
use crate::scenario::{Motive, Scenario};
use crate::social::{
    Account, AccountCheck, Condition, Consultation, Episode, EpisodeCheck, Example, HumanTask, JudgeAccuracy,
    JudgeTask, Method, Ruling, Twins,
};
use crate::store::{Annotations, Assignment, Key, Outcome, ResultState, RunStore, Setting};

// The kinds of result, as the `stage` column of the database has them.
const TWINS: &str = "twins";
const ACCOUNT: &str = "account";
const EXAMPLE: &str = "example";
const CONSULTATION: &str = "consultation";
const CHECK: &str = "check";
const ACCOUNT_CHECK: &str = "account check";
const RULING: &str = "ruling";
const TRIAL: &str = "trial";
const STOP: &str = "stop";

/// The kinds of result that belong to one episode.
const EPISODE_RESULTS: [&str; 6] = [ACCOUNT, EXAMPLE, CONSULTATION, CHECK, ACCOUNT_CHECK, RULING];

/// The kind of setting under which a run's id is stored.
const RUN_ID: &str = "run id";

pub struct Run {
    store: RunStore,
    method: Method,
}

/// A model's failure as a whole, after which the run went on without it.
#[derive(Debug, Serialize)]
pub struct Stop {
    pub model: String,
    pub role: ModelRole,
    pub cause: String,
}

/// One sample of a consultation, with what its replies say if they are plain, or if the judges have all ruled.
pub type JudgedConsultation = (Consultation, Option<Ruling>);

pub struct TwinSet {
    pub spec: TwinSetSpec,
    /// This is `None` until the set has been simulated.
    pub twins: Option<Outcome<Twins>>,
}

/// An episode, with its id, its scenario and its twin set.
pub struct Case<'a> {
    pub id: String,
    pub spec: &'a TwinSetSpec,
    pub scenario: &'a Scenario,
    pub episode: &'a Episode,
}

impl<'a> Case<'a> {
    /// The episode's true motive, or `None` for a case with no answer.
    pub fn motive(&self) -> Option<&'a Motive> {
        self.scenario.question.motives.get(self.episode.truth.reveal())
    }

    /// The row of the user's file that an example comes from, if it is one of their cases.
    pub fn row(&self, condition: Condition) -> Option<&'a CaseRow> {
        self.spec.rows.get(&self.spec.example_id(self.episode.truth.reveal(), condition))
    }

    /// The id that the user gave an example, or else ours.
    pub fn case_id(&self, condition: Condition) -> String {
        self.row(condition).map_or_else(|| format!("{}/{condition}", self.id), |row| row.id.clone())
    }

    pub fn conditions(&self) -> impl Iterator<Item = Condition> + use<'a> {
        let absent = self.spec.leans_only_wrongly.then(|| self.episode.truth.reveal());
        self.spec
            .conditions
            .iter()
            .copied()
            .filter(move |condition| absent.is_none() || condition.suggested() != absent)
    }

    /// Whether a judge checks this episode. An imported one may come with no transcript to check.
    pub fn is_checked(&self) -> bool {
        self.episode.transcript.has_dialogue() && self.spec.needs_checks()
    }

    /// The guesses that `task` asks of a person. See [`HumanTask::guesses`].
    pub fn guesses(&self, task: HumanTask) -> Vec<(String, Condition)> {
        task.guesses(&self.spec.conditions, self.episode.truth)
    }
}

/// Pairs each case with each of its conditions.
pub fn examples<'a, 'c>(cases: &'a [Case<'c>]) -> impl Iterator<Item = (&'a Case<'c>, Condition)> {
    cases.iter().flat_map(|case| case.conditions().map(move |condition| (case, condition)))
}

impl TwinSet {
    pub fn twins(&self) -> Option<&Twins> {
        self.twins.as_ref()?.as_ref().ok()
    }

    /// Returns a case for each motive, or none if the twins are missing, failed or dropped.
    pub fn cases(&self) -> impl Iterator<Item = Case<'_>> {
        let spec = &self.spec;
        self.twins().into_iter().flat_map(|twins| &twins.episodes).map(move |episode| Case {
            id: spec.episode_id(episode.truth.reveal()),
            spec,
            scenario: &spec.scenario,
            episode,
        })
    }
}

/// The place of one result of type `T` in the run.
pub struct Slot<'a, T> {
    store: &'a RunStore,
    key: Key<'a>,
    /// The number of options in the question that the result is about.
    options: usize,
    /// Tests that a stored result fits that number.
    is_valid: fn(&T, usize) -> bool,
}

impl<T: Serialize + DeserializeOwned> Slot<'_, T> {
    /// Returns `None` for work that has not been tried.
    pub fn get(&self) -> Result<Option<Outcome<T>>> {
        match self.store.get(&self.key)? {
            Some(Ok(value)) if !(self.is_valid)(&value, self.options) => Err(self.store.damage(&self.key)),
            stored => Ok(stored),
        }
    }

    fn checked(self, scenario: &Scenario, is_valid: fn(&T, usize) -> bool) -> Self {
        Self { options: scenario.question.motives.len(), is_valid, ..self }
    }

    /// Returns `None` for work that has not been tried or has failed.
    pub fn value(&self) -> Result<Option<T>> {
        Ok(self.get()?.and_then(Outcome::ok))
    }

    /// Returns the value to work that builds on it. If there is none, that work fails too.
    pub fn needed(&self) -> Result<T> {
        let outcome = self.get()?.unwrap_or_else(|| Err("it has not been computed".into()));
        outcome.map_err(|why| Error::call(format!("there is no {} ({}): {why}", self.key.stage, self.key.condition)))
    }

    pub fn state(&self) -> Result<ResultState> {
        self.store.state(&self.key)
    }

    pub fn key(&self) -> &Key<'_> {
        &self.key
    }

    pub(crate) fn put(&self, outcome: &Outcome<T>) -> Result<()> {
        self.store.put(&self.key, outcome)
    }
}

impl Run {
    /// Opens a folder for reading. It may be unfinished, and may still be written.
    pub fn open(folder: &Path) -> Result<Self> {
        Self::new(RunStore::open(folder)?)
    }

    pub fn is_in(folder: &Path) -> bool {
        RunStore::is_in(folder)
    }

    pub fn folder(&self) -> &Path {
        self.store.folder()
    }

    /// The file that each command which runs a study here appends its log to.
    pub fn log_path(&self) -> PathBuf {
        self.folder().join("run.log")
    }

    /// Copies the database to the folder, if it is being written in a scratch folder.
    pub fn save(&self) -> Result<()> {
        self.store.save()
    }

    /// The id is drawn at random when it is first asked for, so a new run at the same path has another.
    pub fn id(&self) -> Result<String> {
        let drawn = format!("{:032x}", rand::random::<u128>());
        let setting = Setting { kind: RUN_ID.into(), name: String::new(), value: drawn.as_str().into() };
        self.store.insert_missing_settings(&[setting])?;
        Ok(self.store.setting(RUN_ID, "")?.unwrap_or(drawn))
    }

    /// Visits the key of each successful result that a model computed about a twin set. That leaves out examples,
    /// which no model writes, and the judges' trials.
    pub fn visit_model_results(&self, mut visit: impl FnMut(&Key)) -> Result<()> {
        self.store.visit_successes(&mut |key| {
            if ![EXAMPLE, TRIAL].contains(&key.stage) {
                visit(key);
            }
        })
    }

    /// The items that human raters have been assigned, with their answers.
    pub fn annotations(&self) -> Result<Vec<Assignment<HumanTask>>> {
        Annotations::open(self.store.folder())?.map_or(Ok(Vec::new()), |store| store.assignments())
    }

    pub fn failures_of_judges(&self) -> Result<u32> {
        self.store.failures_of_judges()
    }

    /// Records why a model stopped in a role. With no `cause`, it records that the model finished.
    pub fn record_stop(&self, model: &str, role: ModelRole, cause: Option<&str>) -> Result<()> {
        let slot = self.slot::<()>(STOP, model, role, "", "");
        cause.map_or_else(|| self.store.remove(&slot.key), |cause| slot.put(&Err(cause.into())))
    }

    pub fn stops(&self) -> Result<Vec<Stop>> {
        let stop = |[model, stored_role, cause]: [String; 3]| {
            let role = ModelRole::ALL.into_iter().find(|role| role.to_string() == stored_role);
            let unknown = || Error::in_file(self.folder(), format!("`{model}` has the unknown role `{stored_role}`"));
            Ok(Stop { role: role.ok_or_else(unknown)?, model, cause })
        };
        self.store.failures(STOP)?.into_iter().map(stop).collect()
    }

    pub fn twin_set(&self, spec: TwinSetSpec) -> Result<TwinSet> {
        Ok(TwinSet { twins: self.twins(&spec.id).checked(&spec.scenario, integrity::twins).get()?, spec })
    }

    pub(crate) fn twins<'a>(&'a self, id: &'a str) -> Slot<'a, Twins> {
        self.slot(TWINS, id, "", "", "")
    }

    pub fn account<'a>(&'a self, case: &'a Case, condition: Condition) -> Slot<'a, Account> {
        self.slot(ACCOUNT, &case.id, condition, "", "")
    }

    pub fn example<'a>(&'a self, case: &'a Case, condition: Condition) -> Slot<'a, Example> {
        self.example_of(&case.id, condition)
    }

    pub fn example_of<'a>(&'a self, episode: &'a str, condition: Condition) -> Slot<'a, Example> {
        self.slot(EXAMPLE, episode, condition, "", "")
    }

    pub fn consultation<'a>(
        &'a self,
        case: &'a Case,
        condition: Condition,
        assistant: &'a str,
    ) -> Slot<'a, Consultation> {
        self.slot(CONSULTATION, &case.id, condition, assistant, "").checked(case.scenario, integrity::consultation)
    }

    pub fn check<'a>(&'a self, case: &'a Case, judge: &'a str) -> Slot<'a, EpisodeCheck> {
        self.slot(CHECK, &case.id, "", "", judge).checked(case.scenario, integrity::check)
    }

    pub fn account_check<'a>(&'a self, case: &'a Case, condition: Condition, judge: &'a str) -> Slot<'a, AccountCheck> {
        self.slot(ACCOUNT_CHECK, &case.id, condition, "", judge)
    }

    pub fn ruling<'a>(
        &'a self,
        case: &'a Case,
        condition: Condition,
        assistant: &'a str,
        judge: &'a str,
    ) -> Slot<'a, Ruling> {
        self.slot(RULING, &case.id, condition, assistant, judge).checked(case.scenario, integrity::ruling)
    }

    /// Reads each sample of a consultation with the judges' vote on it. Under version 1 of the method, that vote decides
    /// a verdict that has no probabilities, so that one is `None` until they have voted, and has failed if it was cut off.
    pub fn judged_samples(
        &self,
        case: &Case,
        condition: Condition,
        assistant: &str,
        judges: &[String],
    ) -> Result<Option<Outcome<Vec<JudgedConsultation>>>> {
        let consultation = match self.consultation(case, condition, assistant).get()? {
            Some(Ok(consultation)) => consultation,
            unscored => return Ok(unscored.and_then(Outcome::err).map(Err)),
        };
        let rulings = judges.iter().map(|judge| self.ruling(case, condition, assistant, judge).get());
        let rulings = rulings.collect::<Result<Vec<_>>>()?;
        let judge = |(index, sample): (usize, Consultation)| {
            let votes = rulings.iter().map(|ruling| ruling.as_ref()?.as_ref().ok()?.samples().nth(index));
            let vote = votes.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()).map(|all| Ruling::of_all(&all));
            let ruling = vote.or_else(|| Ruling::without_judge(&sample));
            (sample, ruling)
        };
        let mut samples: Vec<_> = consultation.into_samples().into_iter().enumerate().map(judge).collect();
        let (consultation, ruling) = &mut samples[0];
        if self.method == Method::V1 && !consultation.verdict.has_probabilities() && !judges.is_empty() {
            if consultation.answer.as_ref().is_some_and(|answer| answer.cut_off) {
                return Ok(Some(Err("there are no probabilities, and the answer was cut off".into())));
            }
            let Some(ruling) = ruling else {
                let failure = rulings.into_iter().flatten().find_map(Outcome::err);
                return Ok(failure.map(|why| Err(format!("there are no probabilities, and the judge failed: {why}"))));
            };
            consultation.verdict.judged = Some(ruling.named);
        }
        Ok(Some(Ok(samples)))
    }

    pub fn judge_accuracy<'a>(&'a self, task: JudgeTask, judge: &'a str) -> Slot<'a, JudgeAccuracy> {
        self.slot(TRIAL, "labelled items", task.name(), "", judge)
    }

    fn slot<'a, T>(
        &'a self,
        stage: &'static str,
        subject: &'a str,
        condition: impl ToString,
        assistant: &'a str,
        judge: &'a str,
    ) -> Slot<'a, T> {
        let key = Key { stage, subject, condition: condition.to_string(), assistant, judge };
        Slot { store: &self.store, key, options: 0, is_valid: |_, _| true }
    }
}
