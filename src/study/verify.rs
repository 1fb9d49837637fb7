//! Computes a sample of a run's results again, each from its stored inputs, and compares.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use super::Study;
use super::execute::Execution;
use super::pins::pins;
use super::preflight::Readiness;
use super::roles::unique;
use super::run::Run;
use super::stage::Pace;
use crate::error::Result;
use crate::models::ModelName;
use crate::runtime::Models;
use crate::store::Key;

/// No model makes an example, and one trial is hundreds of calls.
const NOT_SAMPLED: [&str; 2] = ["example", "trial"];

/// Characters of a value that a difference quotes.
const QUOTED: usize = 80;

#[derive(Serialize)]
pub struct Verification {
    #[serde(skip)]
    sample: BTreeSet<[u8; 32]>,
    #[serde(skip)]
    seed: u64,
    /// How far a number may be off.
    pub tolerance: f64,
    pub checked: Cell<usize>,
    pub differences: RefCell<Vec<Difference>>,
}

#[derive(Serialize)]
pub struct Difference {
    pub result: String,
    pub difference: String,
}

fn rank(key: &Key, seed: u64) -> [u8; 32] {
    blake3::hash(format!("{seed} {key}").as_bytes()).into()
}

impl Verification {
    /// Takes `each` results of every stage, assistant and judge.
    pub fn of(run: &Run, each: usize, seed: u64, tolerance: f64) -> Result<Self> {
        let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
        run.0.visit_done(&mut |key| {
            if !NOT_SAMPLED.contains(&key.stage) {
                let lowest = groups.entry([key.stage, key.assistant, key.judge].map(String::from)).or_default();
                lowest.insert(rank(key, seed));
                if lowest.len() > each {
                    lowest.pop_last();
                }
            }
        })?;
        let sample = groups.into_values().flatten().collect();
        Ok(Self { sample, seed, tolerance, checked: Cell::new(0), differences: RefCell::default() })
    }

    pub(super) fn wants(&self, key: &Key) -> bool {
        self.sample.contains(&rank(key, self.seed))
    }

    pub(super) fn compare(&self, key: &Key, stored: &Value, new: Result<Value, &String>) {
        let found =
            new.map_or_else(|why| Some(format!("it fails now: {why}")), |new| self.first_difference("", stored, &new));
        self.checked.update(|count| count + 1);
        self.differences
            .borrow_mut()
            .extend(found.map(|difference| Difference { result: key.to_string(), difference }));
    }

    fn first_difference(&self, path: &str, stored: &Value, new: &Value) -> Option<String> {
        match (stored, new) {
            (Value::Array(a), Value::Array(b)) if a.len() == b.len() => a
                .iter()
                .zip(b)
                .enumerate()
                .find_map(|(at, (a, b))| self.first_difference(&format!("{path}[{at}]"), a, b)),
            (Value::Object(a), Value::Object(b)) => {
                let mut keys = a.keys().chain(b.keys());
                keys.find_map(|key| self.first_difference(&format!("{path}.{key}"), &stored[key], &new[key]))
            }
            _ if stored == new => None,
            _ if stored.as_f64().zip(new.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= self.tolerance) => None,
            _ => {
                let [stored, new] = [stored, new].map(Value::to_string);
                let same = stored.chars().zip(new.chars()).take_while(|(a, b)| a == b).count();
                let part =
                    |text: &str| text.chars().skip(same.saturating_sub(QUOTED / 2)).take(QUOTED).collect::<String>();
                Some(format!("`{}` was {}, and is {}", path.trim_start_matches('.'), part(&stored), part(&new)))
            }
        }
    }
}

impl Study {
    /// The study that a folder holds. Paths to its models are relative to the working directory.
    pub fn with_models_of(run: &Run) -> Result<Self> {
        let study = Self::of_run(run)?;
        let plan = &study.plan;
        let names =
            unique(plan.simulators.iter().chain(plan.assistants.iter().map(|own| &own.model)).chain(&plan.judges));
        let models = names.into_iter().map(|name| ModelName::resolve(name, Path::new(""))).collect::<Result<_>>()?;
        Ok(Self { models, ..study })
    }

    /// The models and prompts that are not what the run was made with.
    pub fn changes_since(&self, run: &Run, readiness: &Readiness) -> Result<Vec<String>> {
        let settings = pins(self, readiness).into_iter().filter(|pin| ["model", "prompt"].contains(&pin.kind.as_str()));
        settings.filter_map(|pin| run.conflict(&pin).transpose()).collect()
    }

    /// `models` must not answer from the call cache.
    pub fn verify(&self, run: &Run, verification: &Verification, models: &dyn Models, pace: Pace) -> Result<()> {
        Execution::new(self, run, Some(verification), models, pace).all()
    }
}
