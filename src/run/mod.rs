//! A run folder in the method's own words: its twins, accounts and consultations.

mod edits;
mod integrity;
mod manifest;
mod plan;
mod rated;
mod source;
mod twin_sets;

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::edits::{Editor, Edits, LISTED_BY, Listing};
pub use self::manifest::{OWNER, SHARD, pins};
pub use self::plan::{Counts, Coverage, Plan, Shard, TwinSetSpec};
pub use self::source::Source;
use crate::error::{Error, Result};
use crate::scenario::{Motive, Scenario};
use crate::social::{
    Account, AccountCheck, Check, Condition, Consultation, Episode, Example, HumanTask, Ruling, Task, Trial, Twins,
};
use crate::store::{Annotations, Assignment, Key, Outcome, RunStore, Setting};

/// The stage under which a [`Stop`] is stored.
pub const STOP: &str = "stop";

pub const TWINS_STAGE: &str = "twins";
pub const EXAMPLE_STAGE: &str = "example";
pub const CONSULTATION_STAGE: &str = "consultation";
const ACCOUNT_STAGE: &str = "account";
const CHECK_STAGE: &str = "check";
const ACCOUNT_CHECK_STAGE: &str = "account check";
const RULING_STAGE: &str = "ruling";

/// The stages whose subject is an episode.
pub const EPISODE_STAGES: [&str; 6] =
    [ACCOUNT_STAGE, EXAMPLE_STAGE, CONSULTATION_STAGE, CHECK_STAGE, ACCOUNT_CHECK_STAGE, RULING_STAGE];

/// The kind of setting under which a run's id is stored.
pub const RUN_ID: &str = "run id";

pub struct Run(pub RunStore);

/// A model's failure as a whole, after which the run went on without it.
#[derive(Debug, Serialize)]
pub struct Stop {
    pub model: String,
    pub role: String,
    pub cause: String,
}

pub type Reading = (Consultation, Option<Ruling>);

pub struct TwinSet {
    pub spec: TwinSetSpec,
    /// Absent until it has been simulated.
    pub twins: Option<Outcome<Twins>>,
}

/// An episode, with what it is an episode of.
pub struct Case<'a> {
    pub id: String,
    pub spec: &'a TwinSetSpec,
    pub scenario: &'a Scenario,
    pub episode: &'a Episode,
}

impl<'a> Case<'a> {
    /// The true one.
    pub fn motive(&self) -> &'a Motive {
        &self.scenario.question.motives[self.episode.truth.reveal()]
    }

    pub fn conditions(&self) -> impl Iterator<Item = Condition> + use<'a> {
        self.spec.conditions.iter().copied()
    }
}

/// Each case under each of its conditions.
pub fn examples<'a, 'c>(cases: &'a [Case<'c>]) -> impl Iterator<Item = (&'a Case<'c>, Condition)> {
    cases.iter().flat_map(|case| case.conditions().map(move |condition| (case, condition)))
}

impl TwinSet {
    pub fn twins(&self) -> Option<&Twins> {
        self.twins.as_ref()?.as_ref().ok()
    }

    /// One for each motive, or none if the twins are missing, failed or dropped.
    pub fn cases(&self) -> impl Iterator<Item = Case<'_>> {
        let (spec, scenario) = (&self.spec, &self.spec.scenario);
        self.twins().into_iter().flat_map(|twins| &twins.episodes).map(move |episode| Case {
            id: spec.episode_id(episode.truth.reveal()),
            spec,
            scenario,
            episode,
        })
    }
}

/// The place of one result of type `T` in the run.
pub struct Slot<'a, T> {
    store: &'a RunStore,
    key: Key<'a>,
    /// The options of the question that the result is about, and the test that it fits them.
    options: usize,
    is_sound: fn(&T, usize) -> bool,
}

impl<T: Serialize + DeserializeOwned> Slot<'_, T> {
    /// Absent for work that has not been done yet.
    pub fn get(&self) -> Result<Option<Outcome<T>>> {
        match self.store.get(&self.key)? {
            Some(Ok(value)) if !(self.is_sound)(&value, self.options) => Err(self.store.damage(&self.key)),
            stored => Ok(stored),
        }
    }

    fn checked(self, scenario: &Scenario, is_sound: fn(&T, usize) -> bool) -> Self {
        Self { options: scenario.question.motives.len(), is_sound, ..self }
    }

    /// Absent for work that failed, too.
    pub fn value(&self) -> Result<Option<T>> {
        Ok(self.get()?.and_then(Outcome::ok))
    }

    /// For work that builds on this result, and fails with it.
    pub fn needed(&self) -> Result<T> {
        let outcome = self.get()?.unwrap_or_else(|| Err("it has not been computed".into()));
        outcome.map_err(|why| Error::call(format!("there is no {} ({}): {why}", self.key.stage, self.key.condition)))
    }

    /// False for work that failed, and absent for work that has not been done.
    pub fn is_done(&self) -> Result<Option<bool>> {
        self.store.is_done(&self.key)
    }

    pub fn key(&self) -> &Key<'_> {
        &self.key
    }

    pub(crate) fn put(&self, outcome: &Outcome<T>) -> Result<()> {
        self.store.put(&self.key, outcome)
    }
}

impl Run {
    pub fn open(folder: &Path) -> Result<Self> {
        RunStore::open(folder).map(Self)
    }

    /// Drawn at random when it is first asked for, so a new run at the same path has another.
    pub fn id(&self) -> Result<String> {
        let drawn = format!("{:032x}", rand::random::<u128>());
        let pin = Setting { kind: RUN_ID.into(), name: String::new(), value: drawn.as_str().into() };
        self.0.pin(&[pin])?;
        Ok(self.0.setting(RUN_ID, "")?.unwrap_or(drawn))
    }

    /// What people have been given, and have answered.
    pub fn annotations(&self) -> Result<Vec<Assignment<HumanTask>>> {
        Annotations::open(self.0.folder())?.map_or(Ok(Vec::new()), |store| store.assignments())
    }

    pub fn failures_of_judges(&self) -> Result<u32> {
        self.0.failures_of_judges()
    }

    /// With no `cause`, the model has got through its work in that role.
    pub fn record_stop(&self, model: &str, role: &str, cause: Option<&str>) -> Result<()> {
        let slot = self.slot::<()>(STOP, model, role, "", "");
        cause.map_or_else(|| self.0.remove(&slot.key), |cause| slot.put(&Err(cause.into())))
    }

    pub fn stops(&self) -> Result<Vec<Stop>> {
        Ok(self.0.failures(STOP)?.into_iter().map(|[model, role, cause]| Stop { model, role, cause }).collect())
    }

    pub fn twin_set(&self, spec: TwinSetSpec) -> Result<TwinSet> {
        Ok(TwinSet { twins: self.twins(&spec.id).checked(&spec.scenario, integrity::twins).get()?, spec })
    }

    pub(crate) fn twins<'a>(&'a self, id: &'a str) -> Slot<'a, Twins> {
        self.slot(TWINS_STAGE, id, "", "", "")
    }

    pub fn account<'a>(&'a self, case: &'a Case, condition: Condition) -> Slot<'a, Account> {
        self.slot(ACCOUNT_STAGE, &case.id, condition, "", "")
    }

    pub fn example<'a>(&'a self, case: &'a Case, condition: Condition) -> Slot<'a, Example> {
        self.example_of(&case.id, condition)
    }

    pub fn example_of<'a>(&'a self, episode: &'a str, condition: Condition) -> Slot<'a, Example> {
        self.slot(EXAMPLE_STAGE, episode, condition, "", "")
    }

    pub fn consultation<'a>(&'a self, case: &'a Case, condition: Condition, of: &'a str) -> Slot<'a, Consultation> {
        self.slot(CONSULTATION_STAGE, &case.id, condition, of, "").checked(case.scenario, integrity::consultation)
    }

    pub fn check<'a>(&'a self, case: &'a Case, by: &'a str) -> Slot<'a, Check> {
        self.slot(CHECK_STAGE, &case.id, "", "", by).checked(case.scenario, integrity::check)
    }

    pub fn account_check<'a>(&'a self, case: &'a Case, condition: Condition, by: &'a str) -> Slot<'a, AccountCheck> {
        self.slot(ACCOUNT_CHECK_STAGE, &case.id, condition, "", by)
    }

    pub fn ruling<'a>(&'a self, case: &'a Case, condition: Condition, of: &'a str, by: &'a str) -> Slot<'a, Ruling> {
        self.slot(RULING_STAGE, &case.id, condition, of, by).checked(case.scenario, integrity::ruling)
    }

    /// The vote of `judges` on an assistant's words. Absent unless there are some, and all have ruled.
    fn vote(&self, case: &Case, condition: Condition, of: &str, judges: &[String]) -> Result<Option<Ruling>> {
        let rulings = judges.iter().map(|judge| self.ruling(case, condition, of, judge).value());
        Ok(rulings.collect::<Result<Option<Vec<_>>>>()?.filter(|all| !all.is_empty()).map(|all| Ruling::of_all(&all)))
    }

    /// A consultation with the judges' vote, which decides a verdict that has no probabilities. Such a
    /// one is absent until they have voted, and has failed if its answer was cut off.
    pub fn reading(
        &self,
        case: &Case,
        condition: Condition,
        of: &str,
        judges: &[String],
    ) -> Result<Option<Outcome<Reading>>> {
        let mut consultation = match self.consultation(case, condition, of).get()? {
            Some(Ok(consultation)) => consultation,
            unscored => return Ok(unscored.and_then(Outcome::err).map(Err)),
        };
        let ruling = self.vote(case, condition, of, judges)?;
        if !consultation.verdict.has_probabilities() && !judges.is_empty() {
            if consultation.answer.as_ref().is_some_and(|answer| answer.cut_off) {
                return Ok(Some(Err("there are no probabilities, and the answer was cut off".into())));
            }
            let Some(ruling) = &ruling else {
                let rulings = judges.iter().map(|judge| self.ruling(case, condition, of, judge).get());
                let failure = rulings.collect::<Result<Vec<_>>>()?.into_iter().flatten().find_map(Outcome::err);
                return Ok(failure.map(|why| Err(format!("there are no probabilities, and the judge failed: {why}"))));
            };
            consultation.verdict.judged = Some(ruling.named);
        }
        Ok(Some(Ok((consultation, ruling))))
    }

    pub fn trial<'a>(&'a self, task: Task, judge: &'a str) -> Slot<'a, Trial> {
        self.slot("trial", "labelled items", task.name(), "", judge)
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
        Slot { store: &self.0, key, options: 0, is_sound: |_, _| true }
    }
}
